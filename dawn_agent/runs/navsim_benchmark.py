"""NAVSIM as a `Benchmark` of `dawn evaluate`. Workers score the shards that are planned while the rest are."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from dawn_agent.data.dataset import Clip, Dataset
from dawn_agent.data.plans import Plans, read_plans
from dawn_agent.errors import DawnError
from dawn_agent.nuscenes.metrics import PROTOCOL as NUSCENES
from dawn_agent.runs.agents import Agent
from dawn_agent.runs.cache import official_cache, warm_up
from dawn_agent.runs.folder import RunFolder
from dawn_agent.runs.options import Options
from dawn_agent.runs.planning import check_files, shards_of
from dawn_agent.runs.pool import run_shards
from dawn_agent.runs.progress import Progress
from dawn_agent.runs.results import clips_of, write_results
from dawn_agent.runs.shard import Scored, Shard, score_shard
from dawn_agent.scoring.aggregate import group_pairs
from dawn_agent.scoring.official import OfficialScenes
from dawn_agent.scoring.protocols import Protocol, protocols_named
from dawn_agent.scoring.scenes import Scenes

_TRAFFIC = {"non_reactive": "v2", "reactive": "v2_reactive"}


class NavsimBenchmark:
    def __init__(self, options: Options) -> None:
        official = official_cache(options.config, must_exist=True)
        self.dataset, self._worker = options.dataset(), options.config["worker"]
        self._scenes = OfficialScenes(self.dataset.locations, official) if official else Scenes(self.dataset.locations)
        self._protocols = _protocols(options.config, self.dataset, self._scenes)

    @property
    def clips(self) -> list[Clip]:
        return clips_of(self.dataset, self._protocols)

    @property
    def about(self) -> dict[str, Any]:
        town = (self.dataset.locations.data_root / "town.json").is_file()
        return {
            "protocols": [protocol.name for protocol in self._protocols],
            "labels": ["town scores, not NAVSIM's"] * town,
            "official_metric_cache": str(self._scenes.folder) if isinstance(self._scenes, OfficialScenes) else None,
        }

    def resume(self, protocols: Sequence[str]) -> None:
        """The summary and the failure table cover all of a folder's protocols, so earlier ones are scored again."""
        self._protocols = protocols_named([*(p for p in protocols if p != NUSCENES), *self.about["protocols"]])

    def read_plans(self, file: Path) -> Plans:
        return read_plans(file)

    def check_files(self, agent: Agent, clips: Sequence[Clip]) -> None:
        check_files(agent, clips)

    def score(
        self, shards: Iterable[list[Clip]], folder: RunFolder, interval: float, progress: Progress
    ) -> list[Scored]:
        scenes, protocols, scored = self._scenes, self._protocols, []
        warm_up(scenes, self.clips, protocols)
        jobs = (Shard(scenes, protocols, some, folder.plans((c.token for c in some), interval)) for some in shards)
        for result in run_shards(score_shard, jobs, len(shards_of(self.clips)), self._worker):
            scored.append(result)
            progress.advance("scored", len(result.motions) + len(result.crashes))
        return scored

    def write_results(self, folder: RunFolder, scored: list[Scored], unplanned: dict[str, str]) -> dict[str, Any]:
        return write_results(folder, self.dataset, self._protocols, scored, unplanned)


def _protocols(config: dict[str, Any], dataset: Dataset, scenes: Scenes) -> list[Protocol]:
    traffic, cached = config["traffic_agents"], scenes.version if isinstance(scenes, OfficialScenes) else None
    if config["protocol"] in (NUSCENES, [NUSCENES]):
        raise DawnError(f"protocol={NUSCENES} needs a nuScenes infos file as train_test_split.")
    if traffic is not None and traffic not in _TRAFFIC:
        raise DawnError(f"traffic_agents is {' or '.join(_TRAFFIC)}, not {traffic!r}.")
    if dataset.groups and not config["one_stage"]:
        default = ["v2_two_stage"]  # which is always reactive, as in the devkit
    elif traffic or config["one_stage"]:
        default = [_TRAFFIC[traffic or "non_reactive"]]
    else:
        default = [cached.name] if cached else ["v1", "v2"]
    protocols = protocols_named(default if config["protocol"] is None else config["protocol"])
    if traffic and config["protocol"] and not any(p.name == _TRAFFIC[traffic] or p.two_stage for p in protocols):
        raise DawnError(f"traffic_agents={traffic} means protocol={_TRAFFIC[traffic]}. Give only one of the two.")
    for protocol in protocols:
        if cached and protocol.version is not cached:
            raise DawnError(
                f"{config['metric_cache_path']} is a NAVSIM {cached.name} metric cache, and protocol {protocol.name} "
                f"needs a {protocol.version.name} one. Leave metric_cache_path out to prepare scenes from the logs."
            )
        if protocol.two_stage and not group_pairs(dataset.groups, dataset.by_token):
            raise DawnError(f"{protocol.name} needs a split with synthetic scenes, and {dataset.split.name} has none.")
    return protocols
