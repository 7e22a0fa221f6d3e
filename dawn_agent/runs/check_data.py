"""Checks of a split's data. Each returns what it found in order, or raises with what to do."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from dawn_agent.data.annotations import Annotations
from dawn_agent.data.cache import Cache, file_digest
from dawn_agent.data.cameras import read_image
from dawn_agent.data.dataset import HISTORY, Dataset
from dawn_agent.data.maps import RoadMap, map_file
from dawn_agent.errors import DawnError, listed
from dawn_agent.runs.agents import Agent
from dawn_agent.runs.progress import Progress
from dawn_agent.runs.resources import worker_count

T = TypeVar("T")
_ANNOTATED = 4  # scenes whose annotations are read; each means unpickling a whole log


def spread(items: Sequence[T], most: int | None) -> Sequence[T]:
    """At most so many, evenly spaced. None means all."""
    return items if most is None else items[:: -(-len(items) // most) or 1]


def describe_logs(dataset: Dataset) -> str:
    synthetic = sum(clip.synthetic for clip in dataset.clips)
    text = f"{dataset.split.name} has all its {len(dataset.clips)} scenes" + f", {synthetic} synthetic" * bool(
        synthetic
    )
    return text + ". It has no annotations or maps, and is for `dawn submit` only" * dataset.split.private


def check_annotations(dataset: Dataset) -> str:
    sample = spread(dataset.clips, _ANNOTATED)
    try:
        for clip in sample:
            notes = Annotations(clip.source.path, clip.log)
            notes.route(clip.frame)
            notes.red_lights(clip.frame)
            notes.objects(clip.frame)
    except DawnError as error:
        raise DawnError(f"{error} Download the logs again to score or train; `dawn submit` does without.") from error
    return f"{len(sample)} sampled scenes have a readable route, lights and objects"


def check_maps(dataset: Dataset) -> str:
    cities, faults = sorted({clip.city for clip in dataset.clips}), []
    for city in cities:
        try:
            path = map_file(dataset.locations.maps_root, city)
            RoadMap(path, file_digest(path), Cache(dataset.locations.cache_dir))
        except DawnError as error:
            faults.append(str(error))
    if faults:
        raise DawnError(f"{' '.join(dict.fromkeys(faults))} Scoring needs nuPlan's maps; `dawn submit` does not.")
    return f"readable: {listed(cities)}"


def check_sensors(dataset: Dataset, agent: Agent | None, decoded: int | None) -> str:
    """The agent's files, or else the front camera's history. All must exist, and `decoded` of the images decode."""
    files: dict[Path, None] = {}
    for clip in dataset.clips:
        files |= dict.fromkeys(agent.files(clip) if agent else map(clip.image, range(1 - HISTORY, 1)))
    if missing := [file for file in files if not file.is_file() or not file.stat().st_size]:
        raise DawnError(
            f"{len(missing)} of {len(files)} sensor files are missing or empty: {listed(missing, 3)}. Download them "
            "again, or give their folder as original_sensor_path or synthetic_sensor_path."
        )
    images = spread([file for file in files if file.suffix.lower() in (".jpg", ".jpeg", ".png")], decoded)
    damaged = []
    with Progress(decoded=len(images)) as progress, ThreadPoolExecutor(worker_count()) as threads:
        for image, readable in zip(images, threads.map(_readable, images)):
            damaged += [] if readable else [image]
            progress.advance("decoded")
    if damaged:
        raise DawnError(
            f"{len(damaged)} of {len(images)} decoded images are damaged: {listed(damaged, 3)}. Download them again."
        )
    return f"all {len(files)} files exist, and {len(images)} were decoded"


def _readable(image: Path) -> bool:
    try:
        read_image(image)
    except DawnError:
        return False
    return True


def check_official_cache(dataset: Dataset, folder: Path) -> str:
    from dawn_agent.scoring.official import OfficialScenes, is_official  # no other check needs numba

    if not is_official(folder):
        raise DawnError(f"{folder} holds no official metric cache. Correct metric_cache_path, or leave it out.")
    scenes = OfficialScenes(dataset.locations, folder)
    scenes.verify(dataset.clips)
    return f"a NAVSIM {scenes.version.name} cache with every scene, whose sampled reference plans agree with ours"
