"""Time the planner on a first scene and on the scenes that follow it, from JPEG files that all differ.

On a CPU, the time of the matrix products alone is given beside it, and that of the authors' modules if
--release names a checkout of COOWAI/DAWN, which needs einops, prettytable and OpenCV installed. On a GPU it gives
latency and throughput. With --drift it measures how far bf16 moves plans, and times nothing.
"""

from __future__ import annotations

import argparse
import importlib
import logging
import math
import sys
import tempfile
import time
import timeit
import types
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from PIL import Image
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from dawn_agent.data.observation import Observation
from dawn_agent.devices import PRECISIONS
from dawn_agent.model.config import FRAMES, ModelConfig
from dawn_agent.planner import Planner


def drive(folder: Path, scenes: int) -> list[Observation]:
    """Consecutive scenes of one log, with 1920x1080 frames of smooth random colour."""
    random = np.random.default_rng(0)
    files = [folder / f"{index}.jpg" for index in range(scenes + FRAMES - 1)]
    for file in files:
        Image.fromarray(random.integers(0, 256, (54, 96, 3), dtype=np.uint8)).resize((1920, 1080)).save(file)
    history = np.outer(np.arange(1 - FRAMES, 1), [4.0, 0, 0])
    ego = (history, np.array([8.0, 0]), np.zeros(2), np.array([0, 1, 0, 0]))
    return [Observation(files[start : start + FRAMES], *ego) for start in range(scenes)]


def cpu_seconds(job: Callable[[], object]) -> float:
    return timeit.timeit(job, number=1, timer=time.process_time)


class Products(TorchFunctionMode):
    """Counts the matrix products that run inside it, by (batch, rows, inner, columns)."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[tuple[int, int, int, int]] = Counter()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.linear:
            self.counts[1, math.prod(args[0].shape[:-1]), args[1].shape[1], args[1].shape[0]] += 1
        elif func is F.scaled_dot_product_attention:
            (batch, heads, queries, width), keys = args[0].shape, args[1].shape[2]
            self.counts.update([(batch * heads, queries, width, keys), (batch * heads, queries, keys, width)])
        return func(*args, **(kwargs or {}))

    def gigaflop(self) -> float:
        return sum(2e-9 * math.prod(shape) * count for shape, count in self.counts.items())

    def floor(self, dtype: torch.dtype) -> float:
        """CPU seconds for the bare products: each shape's best time, with its operands already in the cache."""
        total = 0.0
        for (batch, rows, inner, columns), count in self.counts.items():
            left, right = torch.randn(batch, rows, inner, dtype=dtype), torch.randn(batch, columns, inner, dtype=dtype)
            product = partial(torch.bmm, left, right.mT, out=torch.empty(batch, rows, columns, dtype=dtype))
            total += count * min(cpu_seconds(product) for _ in range(5))
        return total


def import_release(folder: Path) -> list[Any]:
    """The release imports timm for stochastic depth alone, which planning never uses."""
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True
    absent = {name: types.ModuleType(name) for name in ("timm", "timm.models", "timm.models.layers")}
    vars(absent["timm.models.layers"])["drop_path"] = None
    sys.modules.update(absent)
    encoders = importlib.import_module("src.models.vision_transformer")
    for name in absent:
        del sys.modules[name]
    parts = ["models.token_ae", "models.refinement_decoder_factory"]
    parts += ["training.config", "training.models", "training.lewm_stage_runtime"]
    return [encoders, *(importlib.import_module(f"app.vjepa_cowa_world_model.{part}") for part in parts)]


def release_planner(folder: Path, ours: ModelConfig, precision: str) -> Callable[[], object]:
    """One plan by the release's modules, which it never joins itself, with random weights and no image decoding."""
    encoders, token_ae, refiners, configs, builders, runtime = import_release(folder)
    (latents, width), steps, cpu = ours.latent_shape, FRAMES + ours.future_steps, torch.device("cpu")
    size, passes = (ours.image_height, ours.image_width), 1 + ours.rounds  # its rounds include the proposal
    settings = yaml.safe_load((folder / "configs" / "nuscenes_inference_base.yaml").read_text(encoding="utf-8"))
    settings["data"] |= {"crop_size": list(size), "num_target_frames": steps, "dataset_fpcs": [steps]}
    settings["planner"] |= {"diff_inference_steps": ours.sampler_steps, "refinement_core_type": "diffusion"}
    theirs = configs.parse_training_config(settings | {"stage3": {"num_rounds": passes}})

    options = dict.fromkeys(("uniform_power", "use_sdpa", "use_rope"), True)
    encoder = encoders.vit_large(img_size=size, patch_size=ours.patch, num_frames=512, tubelet_size=2, **options)
    grids = {"input_grid_size": ours.token_grid, "latent_grid_size": ours.latent_grid}
    resampler = token_ae.TokenAE(width, math.prod(ours.token_grid), latents, encoder_mode="query", **grids)
    predictor = builders.init_predictor_for_ae(theirs, cpu, width, latents, latent_grid_size=ours.latent_grid)
    proposer = builders.init_planner(theirs, width, cpu, ours.poses, latents)
    refiner = refiners.build_refinement_decoder(theirs, width, latents, ours.poses, status_dim=8, command_dim=4)
    torch.nn.ModuleList([encoder, resampler, predictor, proposer, refiner]).eval()

    video, status = torch.randn(1, 3, FRAMES, *size), torch.tensor([[0, 1, 0, 0, 8.0, 0, 0, 0]])
    commands, dynamics = status[:, None].expand(-1, steps, -1).chunk(2, -1)
    log = (torch.randn(1, steps - 1, 3), torch.randn(1, steps, 7), commands, dynamics)

    @torch.no_grad()
    @torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16")
    def plan() -> object:
        tokens, _ = runtime.encode_context_tokens(lambda clips: list(map(encoder, clips)), video, True)
        seen = F.layer_norm(resampler.encode(tokens, FRAMES), [width])
        proposal = proposer(seen, status)

        def imagine(modes: torch.Tensor) -> torch.Tensor:
            return runtime.rollout_predictor_modes(predictor, seen, modes, *log, theirs, latents, True, dt=0.5)

        modes, logits = proposal["trajectories"], proposal["confidences"].log()
        return refiner.forward_iterative(seen, status, modes, logits, None, imagine, passes)

    return plan


def on_cpu(planner: Planner, scenes: Sequence[Observation], release: Path | None, repeats: int) -> None:
    baseline = release_planner(release, planner.config, planner.precision) if release else None
    jobs = {name: partial(planner.plan, **vars(scene)) for name, scene in zip(("cold", "consecutive"), scenes)}
    products = {name: Products() for name in jobs}
    for name, job in jobs.items():
        with products[name]:
            job()
    dtype = torch.bfloat16 if planner.precision == "bf16" else torch.float32
    trials = []
    for _ in range(repeats):  # in turn, so that a busy spell slows all alike
        planner.frames.clear()
        ours = [cpu_seconds(job) for job in jobs.values()]
        floors = [counted.floor(dtype) for counted in products.values()]
        trials.append([ours, floors, [cpu_seconds(baseline) if baseline else math.nan] * len(jobs)])
    print(f"CPU seconds a scene, best of {repeats}\nscene          ours  GFLOP  floor  ours/floor  release  speed-up")
    for name, (seconds, floor, theirs) in zip(jobs, np.min(trials, 0).T):
        row = f"{name:<12} {seconds:6.3f} {products[name].gigaflop():6.1f} {floor:6.3f} {seconds / floor:11.2f}"
        print(row + (f" {theirs:8.2f} {theirs / seconds:9.2f}" if baseline else ""))


def on_gpu(planner: Planner, scenes: Sequence[Observation], batch: int) -> None:
    """Wall time, since the work is not the CPU's. Plans end as NumPy arrays, so the device has finished."""

    def latency(scene: Observation, cold: bool) -> float:
        if cold:
            planner.frames.clear()
        return timeit.timeit(partial(planner.plan, **vars(scene)), number=1)

    batches = [scenes[start : start + batch] for start in range(0, len(scenes), batch)]
    latency(scenes[0], cold=True)  # captures the graphs
    list(planner.plan_batches(batches[:1]))
    for name, cold in (("cold", True), ("consecutive", False)):
        print(f"one plan, {name}: {1e3 * np.median([latency(scene, cold) for scene in scenes[:20]]):.1f} ms")
    planner.frames.clear()
    seconds = timeit.timeit(lambda: list(planner.plan_batches(batches)), number=1)
    print(f"batches of {batch}: {len(scenes) / seconds:.0f} consecutive scenes a second")


def drift(planner: Planner, scenes: Sequence[Observation]) -> None:
    full, low = (
        [other.plan(**vars(scene)) for scene in scenes]
        for other in (Planner(planner.model, planner.device, precision) for precision in PRECISIONS)
    )
    moved = np.array([np.linalg.norm((a.modes - b.modes)[..., :2], axis=-1) for a, b in zip(full, low)])
    reach = np.mean([np.linalg.norm(plan.modes[..., :2], axis=-1) for plan in full])
    changed = sum(a.confidences.argmax() != b.confidences.argmax() for a, b in zip(full, low))
    print(f"bf16 moves poses by {1e3 * moved.mean():.1f} mm on average and {1e3 * moved.max():.1f} mm at most")
    print(f"they lie {reach:.1f} m away on average; another mode wins in {changed} of {len(scenes)} scenes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, help="the authors' repository; needs the paper preset")
    parser.add_argument("--preset", default="paper")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", help="fp32 or bf16, for both sides; by default the planner's choice")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--batch", type=int, default=32, help="scenes in a batch on a GPU")
    parser.add_argument("--drift", type=int, metavar="SCENES", help="compare bf16 with fp32 on so many scenes")
    options = parser.parse_args()
    if options.release and options.preset != "paper":
        parser.error("the release can only be compared with the paper preset")
    if options.device != "cpu" and not torch.cuda.is_available():
        print("Skipped: there is no CUDA device.")
        return
    warnings.simplefilter("ignore", FutureWarning)
    logging.disable(logging.INFO)
    torch.set_num_threads(options.threads)
    planner = Planner.untrained(options.preset, options.device, options.precision)
    print(options.preset, planner.precision, planner.device, f"threads={options.threads} torch={torch.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        if options.drift:
            drift(planner, drive(Path(folder), options.drift))
        elif planner.device.type == "cpu":
            on_cpu(planner, drive(Path(folder), 2), options.release, options.repeats)
        else:
            on_gpu(planner, drive(Path(folder), 16 * options.batch), options.batch)


if __name__ == "__main__":
    main()
