"""nuScenes as a `Benchmark` of `dawn evaluate`. Scoring takes too little time to be worth workers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dawn_agent.analysis.failures import scene_table
from dawn_agent.data.dataset import Clip
from dawn_agent.data.nuscenes import NuScenes, Sample, check_images
from dawn_agent.data.nuscenes_status import POSES
from dawn_agent.data.plans import INTERVAL, MAX_COORDINATE, Plans, read_arrays
from dawn_agent.errors import DawnError, listed
from dawn_agent.nuscenes.metrics import METRICS, PROTOCOL, Futures, Measures, horizons
from dawn_agent.nuscenes.tables import failing_steps, failure_table, sample_table
from dawn_agent.nuscenes.text import BASELINE
from dawn_agent.runs.agents import Agent, ConstantVelocity
from dawn_agent.runs.folder import FAILURES, RunFolder
from dawn_agent.runs.options import Options
from dawn_agent.runs.outcome import write_outcome
from dawn_agent.runs.progress import Progress
from dawn_agent.runs.shard import ALTERNATIVES
from dawn_agent.tables import write_csv

_FOR_NAVSIM = ("traffic_agents", "metric_cache_path")
_UNUSABLE = f"holds NaN, infinity or a value beyond {MAX_COORDINATE:g}"


class NuScenesBenchmark:
    def __init__(self, options: Options) -> None:
        config = options.config
        if config["protocol"] not in (None, PROTOCOL, [PROTOCOL]):
            raise DawnError(f"A nuScenes infos file has only protocol={PROTOCOL}, not {config['protocol']}.")
        if given := [name for name in _FOR_NAVSIM if config[name]]:
            raise DawnError(f"{given[0]} is for NAVSIM's splits, not for a nuScenes infos file.")
        self.dataset = dataset = NuScenes.open(config["train_test_split"], options.split_overrides, **config)
        self.clips = dataset.clips
        labels = ["commands derived from the future path"]
        labels += ["the release's windows"] * (dataset.split.windows == "release")
        labels += [f"{len(self.clips)} of its {dataset.unfiltered} samples"] * (len(self.clips) < dataset.unfiltered)
        self.about = {"protocols": [PROTOCOL], "labels": labels, "official_metric_cache": None}

    def resume(self, protocols: Sequence[str]) -> None:
        """There is one protocol, and a folder with others holds other scenes."""

    def read_plans(self, file: Path) -> Plans:
        if file.suffix != ".npz":
            raise DawnError(f"Plans for nuScenes come as a plans.npz, not as {file}.")
        plans = read_arrays(file)
        poses = plans.arrays["plans"]
        shaped = poses.ndim == 3 and poses.shape[1] >= POSES and poses.shape[2] == 3
        if not shaped or poses.dtype.kind not in "iuf" or plans.interval != INTERVAL:
            raise DawnError(
                f"Plans for nuScenes are numbers of the shape (N, {POSES}, 3): x, y and heading every {INTERVAL} s, "
                f"without the present pose. {file} has {poses.dtype} {poses.shape}, every {plans.interval:g} s."
            )
        if bad := [token for token, usable in zip(plans.tokens, _usable(poses)) if not usable]:
            raise DawnError(f"In {file}, the plan of each of these samples {_UNUSABLE}: {listed(bad)}.")
        return plans

    def check_files(self, agent: Agent, clips: Sequence[Clip]) -> None:
        if clips and agent.files(clips[0]):
            check_images(clips)

    def score(self, shards: Iterable[list[Clip]], folder: RunFolder, interval: float, progress: Progress) -> list[str]:
        """Gives the tokens of the usable plans, which are measured all at once when the last has come."""
        tokens = []
        for shard in shards:
            tokens += [clip.token for clip in shard if _usable(folder.rows[clip.token]["plans"])]
            progress.advance("scored", len(shard))
        return tokens

    def write_results(self, folder: RunFolder, scored: list[str], unplanned: dict[str, str]) -> dict[str, Any]:
        samples, scenes = [self.dataset.by_token[token] for token in scored], scene_table(self.clips)
        futures, arrays = Futures.of(self.dataset.keyframes, samples), folder.plans(scored).arrays
        measures = futures.measure(arrays["plans"] if scored else futures.poses)
        cruising = futures.measure(cruise(samples))
        table = sample_table(scored, measures).reindex(scenes.index)
        table.insert(0, "valid", table.index.isin(scored))
        write_csv(folder.path / f"{PROTOCOL}.csv", table.reset_index())

        answers: dict[str, Any] = {f"{BASELINE}_fails": failing_steps(cruising).any(2)}
        for name, column in ALTERNATIVES.items():
            if (
                name in arrays
                and arrays[name].shape[2:] == arrays["plans"].shape[1:]
                and arrays[name].dtype.kind == "f"
            ):
                answers[column] = _one_passes(futures, arrays[name])
        kinds = self.dataset.keyframes.kinds
        write_csv(folder.path / FAILURES, failure_table(scenes.loc[scored], measures, kinds, answers))

        result: dict[str, Any] = {"scenes": len(self.clips), "scored": len(scored)}
        if len(scored) == len(self.clips):
            result |= _figures(measures) | {BASELINE: _figures(cruising)}
            result["excused_steps"] = dict(zip(METRICS[1:], measures.excused.sum((0, 1)).tolist()))
            result["samples_without_can"] = sum(not sample.from_bus for sample in samples)
        crashes = dict.fromkeys(table.index[~table["valid"]], ("scoring", f"The plan {_UNUSABLE}."))
        crashes |= {token: ("planning", error) for token, error in unplanned.items()}
        return write_outcome(folder, self.dataset.split.name, {PROTOCOL: result}, scenes["log"], crashes)


def cruise(samples: Sequence[Sample]) -> np.ndarray:
    """(N, 6, 3) the plans of constant_velocity_agent."""
    agent = ConstantVelocity()
    agent.set_horizon(POSES)
    return np.array([agent.plan(sample)["plans"] for sample in samples]).reshape(len(samples), POSES, 3)


def _usable(plans: np.ndarray) -> np.ndarray:
    return (np.abs(plans) <= MAX_COORDINATE).all((-2, -1))


def _one_passes(futures: Futures, alternatives: np.ndarray) -> np.ndarray:
    """(N, 3) by metric, of plans (N, M, P, 3)."""
    passes = np.zeros((len(alternatives), len(METRICS)), bool)
    for plans in alternatives.swapaxes(0, 1):
        usable = _usable(plans)[:, None]
        passes |= usable & ~failing_steps(futures.measure(np.where(usable[..., None], plans, 0))).any(2)
    return passes


def _figures(measures: Measures) -> dict[str, Any]:
    return {metric: horizons(values) for metric, values in measures.by_metric().items()}
