"""Writes a town: each split is one city's roads, with one drive on each."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from dawn_agent.files import write_text
from dawn_agent.town.drive import FUTURE, HISTORY, PLAN, drive, expert_scenes
from dawn_agent.town.folder import FORMAT, MANIFEST, replacing_town
from dawn_agent.town.logs import Recording
from dawn_agent.town.maps import CITIES, CityMap, plot_centre
from dawn_agent.town.scenarios import new_world
from dawn_agent.town.second_stage import write_group


@dataclass(frozen=True)
class Design:
    """How a split is made."""

    city: str
    data_split: str
    period: int  # it takes two adjacent scenes in every so many frames: extended comfort needs pairs
    lapses: bool = False
    two_stage: bool = False


_CITIES = list(CITIES)
DESIGNS = {
    "train": Design(_CITIES[0], "trainval", period=2, lapses=True),
    "val": Design(_CITIES[1], "trainval", period=6),
    "test": Design(_CITIES[2], "test", period=6),
    "two_stage": Design(_CITIES[3], "test", period=24, two_stage=True),
}


def write_town(
    root: Path,
    seed: int,
    scenes: Mapping[str, int],
    map_roads: int = 0,
    advance: Callable[[int], object] = lambda scenes: None,
) -> dict[str, Any]:
    """Write a NAVSIM data root, and return its manifest.

    `scenes` gives the size of each split in DESIGNS, counting first-stage scenes; one with none is left out. The test
    split's map is padded to `map_roads` roads. `advance` is told of finished scenes.
    """
    manifest: dict[str, Any] = {"format": FORMAT, "seed": seed, "scenes": {}, "kinds": {}}
    with replacing_town(root) as folder:
        for split, design in DESIGNS.items():
            city, count = CityMap(design.city), scenes.get(split, 0)
            roads = 0
            if count:
                manifest["scenes"][f"town_{split}"] = count
                roads = _write_split(folder, split, count, _recordings(seed, split, city), manifest["kinds"], advance)
            for number in range(roads, max(map_roads if split == "test" else 0, 1)):  # the devkit opens every city
                city.add(new_world(_rng(seed, split, number), plot_centre(number), number).road)
            city.write(folder / "maps")
        write_text(folder / MANIFEST, json.dumps(manifest, indent=1))
    return manifest


def _rng(seed: int, split: str, number: int) -> np.random.Generator:
    return np.random.default_rng([number, list(DESIGNS).index(split), seed])


def _recordings(seed: int, split: str, city: CityMap) -> Iterator[Recording]:
    for number in itertools.count():
        rng = _rng(seed, split, number)
        world = new_world(rng, plot_centre(number), number)
        frames = drive(world, rng, DESIGNS[split].lapses)
        yield Recording(f"town{seed}_{split}_{number:04}", city.city, world, city.add(world.road), frames)


def _write_split(
    root: Path,
    split: str,
    count: int,
    recordings: Iterator[Recording],
    kinds: dict[str, str],
    advance: Callable[[int], object],
) -> int:
    """Write drives until there are `count` scenes, note their `kinds`, and return the number of drives."""
    design, name = DESIGNS[split], f"town_{split}"
    future = 2 * PLAN if design.two_stage else FUTURE
    logs: list[str] = []
    tokens: list[str] = []
    groups: list[list[Any]] = []
    while len(tokens) < count:
        recording = next(recordings)
        scenes, whole = expert_scenes(recording.frames), len(recording.frames) - future
        offset = 0 if design.lapses else 2 * (len(logs) % (design.period // 2)) + HISTORY
        chosen = [now for now in scenes if offset <= now < whole and (now - offset) % design.period < 2]
        if design.two_stage:
            chosen = chosen[: len(chosen) // 2 * 2]
        chosen = chosen[: count - len(tokens)]
        recording = replace(recording, frames=recording.frames[: max(chosen, default=0) + future + 1])
        recording.write(root / "navsim_logs" / design.data_split, root / "sensor_blobs" / design.data_split)
        logs.append(recording.name)
        tokens += [recording.token(now) for now in chosen]
        kinds.update({recording.token(now): scenes[now] for now in chosen})
        for now in chosen[1::2] if design.two_stage else []:
            pairs = write_group(recording, now, root / name)
            groups.append([recording.token(now), recording.token(now - 1), pairs])
            kinds.update({token: "second_stage" for pair in pairs for token in pair})
        advance(len(chosen))
    write_text(root / "splits" / f"{name}.yaml", _split_file(design, logs, tokens, groups))
    return len(logs)


def _split_file(design: Design, logs: list[str], tokens: list[str], groups: list[list[Any]]) -> str:
    scene_filter = {
        "_target_": "navsim.common.dataclasses.SceneFilter",
        "_convert_": "all",
        "num_history_frames": HISTORY,
        "num_future_frames": PLAN if design.two_stage else FUTURE,
        "frame_interval": 1,
        "has_route": True,
        "max_scenes": None,
        "log_names": logs,
        "tokens": tokens,
    }
    split: dict[str, Any] = {"data_split": design.data_split, "scene_filter": scene_filter}
    if design.two_stage:
        synthetic = [token for _, _, pairs in groups for pair in pairs for token in pair]
        scene_filter.update(include_synthetic_scenes=True, reactive_synthetic_initial_tokens=synthetic)
        split["reactive_all_mapping"] = groups
    return yaml.dump(split, Dumper=yaml.CSafeDumper, sort_keys=False)
