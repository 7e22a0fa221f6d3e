"""The NAVSIM devkit on the import path, v1.1 or v2, as the peer of the scoring benchmark and the tests' oracle.

As a script: devkit_peer.py DATA_ROOT SPLIT JOB.npz prints the devkit's CPU milliseconds as JSON.
"""

from __future__ import annotations

import dataclasses
import json
import lzma
import pickle
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import navsim
import numpy as np
from hydra import compose, initialize_config_dir
from hydra.utils import instantiate
from navsim.common import dataclasses as navsim_data
from navsim.evaluate import pdm_score as official
from navsim.planning.metric_caching.metric_cache_processor import MetricCacheProcessor
from navsim.planning.scenario_builder.navsim_scenario import NavSimScenario

from dawn_agent.data.dataset import Clip, Dataset
from dawn_agent.data.maps import MAP_VERSION
from dawn_agent.scoring.protocols import EC, EP, V1, V2

SCRIPTS = Path(navsim.__path__[0], "planning", "script")
VERSION = V2 if (SCRIPTS / "run_pdm_score_one_stage.py").exists() else V1
METRICS = [metric for metric in VERSION.metrics if metric != EC]


class Peer:
    """Works in `scratch`, on a copy of the maps, since the devkit writes locks beside them."""

    def __init__(self, maps_root: Path, scratch: Path) -> None:
        self.scratch, self.maps = scratch, str(scratch / "maps")
        shutil.copytree(maps_root, self.maps, copy_function=shutil.copyfile)
        for folder in [Path(self.maps), *Path(self.maps).rglob("*/")]:
            folder.chmod(0o755)
        navsim_data.NUPLAN_MAPS_ROOT = self.maps
        with initialize_config_dir(str(SCRIPTS / "config" / "pdm_scoring"), version_base=None):
            self.config = compose("default_run_pdm_score", ["train_test_split=navmini"])
        self.simulator, self.scorer = instantiate(self.config.simulator), instantiate(self.config.scorer)
        self.sampling = self.simulator.proposal_sampling

    def scenario(self, clip: Clip) -> Any:
        sensors = navsim_data.SensorConfig.build_no_sensors()
        if clip.synthetic:
            scene = navsim_data.Scene.load_from_disk(clip.source.path, None, None)
        else:
            frames = pickle.loads(clip.source.path.read_bytes())[clip.frame - 3 : clip.frame + clip.future + 1]
            scene = navsim_data.Scene.from_scene_dict_list(frames, None, 4, clip.future, sensors)
        return NavSimScenario(scene, self.maps, MAP_VERSION)

    def prepare(self, scenario: Any) -> Path:
        """With a fresh planner, which remembers nothing of other scenes."""
        folder = str(self.scratch / "metric_cache")
        if VERSION is V1:
            return Path(MetricCacheProcessor(folder, True).compute_metric_cache(scenario).file_name)
        return Path(MetricCacheProcessor(folder, True, self.sampling).compute_and_save_metric_cache(scenario).file_name)

    def load(self, file: Path) -> Any:
        with lzma.open(file) as stream:
            return pickle.load(stream)

    def _policy(self, reactive: bool) -> Any:
        return instantiate(self.config.traffic_agents_policy["reactive" if reactive else "non_reactive"], self.sampling)

    def alone(self, file: Path, plan: np.ndarray, reactive: bool = False) -> dict[str, float]:
        """One plan's sub-scores from the devkit's own `pdm_score`."""
        parts = [self.load(file), navsim_data.Trajectory(plan), self.sampling, self.simulator, self.scorer]
        if VERSION is V1:
            row = dataclasses.asdict(official.pdm_score(*parts))
        else:
            row = official.pdm_score(*parts, self._policy(reactive))[0].iloc[0]
        return {metric: row[metric] for metric in METRICS}

    def reacting(self, file: Path, states: np.ndarray) -> dict[tuple[str, int], tuple[float, float]]:
        """By track and step, the centres of the objects in the IDM traffic around a rollout (41, 11)."""
        frames = self._policy(True).simulate_environment(states, self.load(file))
        return {
            (other.track_token, step): (other.center.x, other.center.y)
            for step, frame in enumerate(frames)
            for other in frame.tracked_objects
        }

    def _run(self, entry: Any, plans: np.ndarray, more: Sequence[Any] = (), **traffic: Any) -> Any:
        ego = entry.ego_state
        paths = [*(official.transform_trajectory(navsim_data.Trajectory(plan), ego) for plan in plans), *more]
        poses = np.array([official.get_trajectory_as_array(path, self.sampling, ego.time_point) for path in paths])
        past = {} if VERSION is V1 else {"human_past_trajectory": entry.past_human_trajectory}
        stage = entry.observation, entry.centerline, entry.route_lane_ids, entry.drivable_area_map
        return self.scorer.score_proposals(self.simulator.simulate_proposals(poses, ego), *stage, **past, **traffic)

    def batch(self, file: Path, plans: np.ndarray) -> None:
        """The least that the devkit can do for many plans: no reference, traffic policy or human filter."""
        self._run(self.load(file), plans)

    def each_alone(self, file: Path, plans: np.ndarray) -> dict[str, np.ndarray]:
        """What `alone` gives under log replay, ten times sooner.

        All plans go through the batched scorer, whose own aggregation is then run on each with the reference.
        """
        entry, scorer, count = self.load(file), self.scorer, len(plans)
        if VERSION is V1:
            self._run(entry, plans, [entry.trajectory])
            weighted = scorer._weighted_metrics
            columns = dict(zip(METRICS, [*scorer._multi_metrics, *weighted]))
        else:
            more = (
                [official.transform_trajectory(entry.human_trajectory, entry.ego_state)]
                if entry.human_trajectory
                else []
            )
            tracks = self._policy(False).simulate_environment(None, entry)
            rows = self._run(entry, plans, [entry.trajectory, *more], simulated_agent_detections_tracks=tracks)
            columns = {metric: np.array([row[metric].iloc[0] for row in rows]) for metric in METRICS}
            columns |= {m: np.ones(count) for m in VERSION.forgivable if more and columns[m][-1] == 0}
        multipliers, weighted, metres = scorer._multi_metrics, scorer._weighted_metrics, scorer._progress_raw
        columns[EP] = np.empty(count)
        for row in range(count):
            pair = [row, count]
            scorer._multi_metrics, scorer._weighted_metrics = multipliers[:, pair], weighted[:, pair]
            scorer._progress_raw = metres[pair]
            scorer._aggregate_scores() if VERSION is V1 else scorer._aggregate_pdm_scores()
            columns[EP][row] = scorer._weighted_metrics[0, 0]
        return {metric: column[:count] for metric, column in columns.items()}


def _milliseconds(work: Callable[[int], object], count: int) -> float:
    start = time.process_time()
    for index in range(count):
        work(index)
    return (time.process_time() - start) * 1000 / count


def main(data_root: str, split: str, job_file: str) -> None:
    job = np.load(job_file)
    plans, count = job["plans"], len(job["tokens"])
    with tempfile.TemporaryDirectory() as scratch:
        dataset = Dataset.open(split, data_root=data_root, cache_dir=scratch)
        peer = Peer(dataset.locations.maps_root, Path(scratch))
        scenarios = [peer.scenario(dataset.by_token[token]) for token in job["tokens"]]
        files = [peer.prepare(scenario) for scenario in scenarios]  # opens the maps, which is not timed
        peer.alone(files[0], plans[0, 0])
        name = VERSION.name
        times = {
            f"prepare {name}": _milliseconds(lambda i: peer.prepare(scenarios[i]), count),
            f"1 {name}": _milliseconds(lambda i: peer.alone(files[i], plans[i, 0]), count),
            f"256 {name}": _milliseconds(lambda i: peer.batch(files[i], plans[i, :256]), int(job["batches"])),
            f"8192 {name}": _milliseconds(lambda i: peer.batch(files[i], plans[i]), 1),
        }
        if VERSION is V2:
            times["1 v2_reactive"] = _milliseconds(lambda i: peer.alone(files[i], plans[i, 0], True), count)
    print(json.dumps(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
