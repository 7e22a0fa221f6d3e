"""Wall time and memory of `dawn evaluate` at benchmark scale, from the command to its finished files.

    python benchmarks/scale.py DATA_ROOT SPLIT SCRATCH --scenes 12000

The split's logs are copied until there are enough scenes. Each copy has its own tokens, and its ego car and objects
are moved a little, so no two scenes are the same. SCRATCH keeps the data and the cache for another run.
"""

from __future__ import annotations

import argparse
import contextlib
import hashlib
import pickle
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil

from dawn_agent.data.dataset import Dataset


def write_copies(dataset: Dataset, root: Path, scenes: int) -> None:
    logs = root / "navsim_logs" / "copies"
    logs.mkdir(parents=True, exist_ok=True)
    for source in {clip.source for clip in dataset.clips}:
        stored = source.path.read_bytes()
        for copy in range(-(-scenes // len(dataset.clips))):
            name, rng = f"{copy:05}_{source.path.stem}", np.random.default_rng(copy)
            if (logs / f"{name}.pkl").exists():
                continue
            frames, shift = pickle.loads(stored), np.append(rng.normal(0, 0.1, 2), 0)
            for frame in frames:
                frame["token"] = hashlib.sha256(f"{copy} {frame['token']}".encode()).hexdigest()[:16]
                frame["log_name"], frame["ego2global_translation"] = name, frame["ego2global_translation"] + shift
                frame["anns"]["gt_boxes"][:, :2] += rng.normal(0, 0.02, (len(frame["anns"]["gt_boxes"]), 2))
            (logs / f"{name}.pkl").write_bytes(pickle.dumps(frames))
    (root / "copies.yaml").write_text("data_split: copies\nscene_filter:\n  frame_interval: 1\n")


def timed(command: list[str]) -> str:
    start, process = time.monotonic(), psutil.Popen(command, stdout=subprocess.DEVNULL)
    driver = worker = 0
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            driver = max(driver, process.memory_info().rss)
            sizes = [child.memory_info().rss for child in process.children(True) if child.name().startswith("ray::")]
            worker = max([worker, *sizes])
        time.sleep(0.25)
    if process.returncode:
        sys.exit(process.returncode)
    return f"{time.monotonic() - start:.1f} s; peak memory {driver / 1e9:.2f} GB driver, {worker / 1e9:.2f} GB a worker"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_root", type=Path)
    parser.add_argument("split")
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--scenes", type=int, default=12_000)
    parser.add_argument("--workers", nargs="*", default=["auto", "ray_distributed", "sequential"])
    args = parser.parse_args()
    cache, run = args.scratch / "cache", args.scratch / "run"
    cold = not cache.exists()
    dataset = Dataset.open(args.split, data_root=args.data_root, cache_dir=cache)
    write_copies(dataset, args.scratch, args.scenes)
    command = [sys.executable, "-m", "dawn_agent", "evaluate", f"data_root={args.scratch}", f"cache_dir={cache}"]
    command += [f"maps_root={dataset.locations.maps_root}", f"train_test_split={args.scratch / 'copies.yaml'}"]
    command += [f"train_test_split.scene_filter.max_scenes={args.scenes}", "protocol=[v1,v2]", f"output_dir={run}"]
    for state, worker in [("cold", "auto")] * cold + [("warm", worker) for worker in args.workers]:
        shutil.rmtree(run, ignore_errors=True)
        print(
            f"{args.scenes} scenes, {state} cache, worker={worker}: {timed([*command, f'worker={worker}'])}", flush=True
        )


if __name__ == "__main__":
    main()
