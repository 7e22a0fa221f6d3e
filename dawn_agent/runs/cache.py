"""`dawn cache`: prepares a split's scenes ahead of scoring."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dawn_agent.data.dataset import Clip
from dawn_agent.data.plans import POSES, Plans
from dawn_agent.errors import DawnError
from dawn_agent.runs.options import Options
from dawn_agent.runs.planning import shards_of
from dawn_agent.runs.pool import run_shards
from dawn_agent.runs.progress import Progress
from dawn_agent.runs.shard import Shard, cause_of, score_shard
from dawn_agent.runs.summary import check_complete
from dawn_agent.scoring.official import OfficialScenes, is_official
from dawn_agent.scoring.protocols import Protocol
from dawn_agent.scoring.scenes import Scenes


def main(arguments: Sequence[str]) -> None:
    options = Options.parse("cache", arguments)
    options.config["metric_cache_path"] = options.config["metric_cache_path"] or options.config["cache"]["cache_path"]
    if official := official_cache(options.config, must_exist=False):
        print(f"{official} holds an official metric cache, which is left as it is.")
    dataset = options.dataset()
    scenes, shards, crashes = Scenes(dataset.locations), shards_of(dataset.clips), {}
    with Progress(prepared=len(dataset.clips)) as progress:
        warm_up(scenes, dataset.clips, [])
        for count, failed in run_shards(_prepare, ((scenes, s) for s in shards), len(shards), options.config["worker"]):
            crashes.update(failed)
            progress.advance("prepared", count)
    check_complete(crashes)
    print(f"{len(dataset.clips)} scenes are ready in {dataset.locations.cache_dir}")


def _prepare(job: tuple[Scenes, list[Clip]]) -> tuple[int, dict[str, str]]:
    scenes, clips, crashes = *job, {}
    for clip in clips:
        try:
            scenes.prepared(clip)
        except OSError:
            raise
        except Exception as error:
            crashes[clip.token] = cause_of(error)
    return len(clips), crashes


def official_cache(config: dict[str, Any], must_exist: bool) -> Path | None:
    """`metric_cache_path`, if it holds an official cache. Else it is NAVSIM's name for `cache_dir`, and sets it."""
    if not config["metric_cache_path"]:
        return None
    path = Path(config["metric_cache_path"]).expanduser().absolute()
    if is_official(path):
        if config["cache_dir"] and Path(config["cache_dir"]).expanduser().resolve().is_relative_to(path.resolve()):
            raise DawnError(f"cache_dir lies in the official metric cache {path}, which is never written to.")
        return path
    if must_exist and not any(path.glob("v*/prepared")):
        raise DawnError(f"{path} holds no metric cache. Leave metric_cache_path out to prepare scenes from the logs.")
    config["cache_dir"] = config["cache_dir"] or str(path)
    return None


def warm_up(scenes: Scenes, clips: list[Clip], protocols: list[Protocol]) -> None:
    """Does once what every worker would otherwise do: reads the maps and compiles. A bad map or cache stops here."""
    for city in dict.fromkeys(clip.city for clip in clips):
        scenes.city(city)
    if isinstance(scenes, OfficialScenes):
        scenes.verify(clips)
    else:
        _prepare((scenes, clips[:1]))
    if protocols:
        score_shard(Shard(scenes, protocols, clips[:1], Plans([], {"plans": np.zeros((1, POSES, 3))})))
