"""The samples that a nuScenes infos file selects from a nuScenes data root."""

from __future__ import annotations

import hashlib
import json
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dawn_agent.data.cache import Cache, file_digest
from dawn_agent.data.dataset import HISTORY, Clip, Source
from dawn_agent.data.locations import Locations
from dawn_agent.data.logs import Log, expecting
from dawn_agent.data.nuscenes_infos import Keyframes, read_infos
from dawn_agent.data.nuscenes_split import InfosSplit, load_infos_split
from dawn_agent.data.nuscenes_status import POSES, WITHOUT_CAN, future_commands, past_dynamics, read_can
from dawn_agent.data.pickles import check_size
from dawn_agent.data.poses import to_local
from dawn_agent.errors import DawnError, listed

RELEASE_STRIDE = 6  # keyframes between the DAWN release's windows
_MOST_NAMED = 100  # samples in a message


@dataclass(frozen=True)
class Sample(Clip):
    """A keyframe with a full future. Where its scene has too little history, the first keyframe repeats."""

    rows: tuple[int, ...]  # in the dataset's `keyframes`: its own, then its future's
    from_bus: bool  # its speed and acceleration are a CAN reading

    def image(self, offset: int = 0) -> Path:
        return super().image(max(offset, -self.frame))

    def poses(self, first: int, last: int) -> np.ndarray:
        frames = np.arange(self.frame + first, self.frame + last + 1).clip(0)
        return to_local(self.log.poses[frames], self.log.poses[self.frame])


class _Run(NamedTuple):
    """Consecutive keyframes of a scene: all of them, unless the file leaves some out."""

    scene: str
    city: str
    rows: list[int]


class NuScenes:
    """A split's samples by scene name and time. A scene is what NAVSIM calls a log."""

    poses = POSES  # of a plan

    def __init__(self, split: InfosSplit, locations: Locations) -> None:
        self.split, self.locations = split, locations
        check_size(split.path)
        self._digest = file_digest(split.path)
        self.keyframes = Cache(locations.cache_dir).get(Keyframes, self._digest, partial(read_infos, split.path))
        runs = self._runs()
        self.scenes = {run.scene for run in runs}  # of the whole file
        self._check_named("log_names", split.log_names, self.scenes)
        self.unfiltered = sum(len(self._windows(run)) for run in runs)  # samples before the scene filter
        scenes = self.scenes if split.log_names is None else set(split.log_names)
        tokens = set(self.keyframes.tokens if split.tokens is None else split.tokens)
        kept = [(r, [f for f in self._windows(r) if self.keyframes.tokens[r.rows[f]] in tokens]) for r in runs]
        wanted = [(run, frames) for run, frames in kept if frames and run.scene in scenes]
        bus = self._can_files({run.scene for run, _ in wanted})
        samples = [sample for run, frames in wanted for sample in self._samples(run, frames, bus.get(run.scene))]
        if split.log_names is None:
            self._check_named("tokens", split.tokens, {sample.token for sample in samples})
        self.clips = (_with_images(samples) if split.has_images else samples)[: split.max_scenes]
        if not self.clips:
            raise DawnError(f"{split.path}, with its filters, has no sample that {POSES} more keyframes follow.")
        if unknown := [s.token for s in self.clips if not np.isfinite(s.log.dynamics[s.frame]).all()]:
            raise DawnError(f"Neither the CAN bus nor {split.path} has a past speed for {listed(unknown)}.")

    @classmethod
    def open(cls, split: str | Path, overrides: Sequence[str] = (), **folders: Any) -> NuScenes:
        """By an infos file's path, or its name in the data root. `folders` are the fields of `Locations`."""
        root = data_root_of(split, folders.get("data_root"))
        return cls(load_infos_split(split, root, overrides), Locations.of(folders | {"data_root": root}))

    @cached_property
    def by_token(self) -> dict[str, Sample]:
        return {sample.token: sample for sample in self.clips}

    def _check_named(self, option: str, names: Sequence[str] | None, known: set[str]) -> None:
        if absent := [name for name in names or () if name not in known]:
            raise DawnError(f"{self.split.path} has no sample to evaluate for these {option}: {listed(absent)}.")

    def _table(self, name: str, *keys: str) -> dict[str, list[Any]]:
        """Some columns of one of nuScenes' tables, by token."""
        path = self.locations.data_root / self.keyframes.version / f"{name}.json"
        if not path.is_file():
            raise DawnError(f"{path} does not exist. Give data_root: the folder with nuScenes' tables and samples.")
        with expecting(f"nuScenes' {name} table", path):
            return {record["token"]: [record[key] for key in keys] for record in json.loads(path.read_bytes())}

    def _runs(self) -> list[_Run]:
        tokens, tables = self.keyframes.tokens, self.locations.data_root / self.keyframes.version
        samples, scenes = self._table("sample", "scene_token", "prev"), self._table("scene", "name", "log_token")
        cities = self._table("log", "location") if (tables / "log.json").is_file() else {}
        if absent := [token for token in tokens if token not in samples or samples[token][0] not in scenes]:
            raise DawnError(
                f"The tables in {tables} lack {len(absent)} samples of {self.split.path}: {listed(absent)}."
            )
        runs: list[_Run] = []
        names = [str(scenes[samples[token][0]][0]) for token in tokens]
        for row in np.lexsort((self.keyframes.times, np.array(names))).tolist():
            scene, previous = samples[tokens[row]]
            if not runs or tokens[runs[-1].rows[-1]] != previous:
                runs.append(_Run(names[row], str(cities.get(scenes[scene][1], ["unknown"])[0]), []))
            runs[-1].rows.append(row)
        return runs

    def _windows(self, run: _Run) -> range:
        first, stride = (HISTORY - 1, RELEASE_STRIDE) if self.split.windows == "release" else (0, 1)
        return range(first, len(run.rows) - POSES, stride)

    def _can_files(self, scenes: set[str]) -> dict[str, Path]:
        """Of those scenes that have one. The expansion is commonly unpacked in the data root, or beside it."""
        root = self.locations.data_root
        places = [self.split.can_bus_path] if self.split.can_bus_path else [root / "can_bus", root.parent / "can_bus"]
        folder = next((place for place in places if place.is_dir()), places[0])
        files = {scene: file for scene in scenes if (file := folder / f"{scene}_pose.json").is_file()}
        if absent := sorted(scenes - WITHOUT_CAN - set(files)):
            raise DawnError(
                f"{folder} has no CAN poses for {len(absent)} scenes: {listed(absent)}. Unpack nuScenes' CAN bus "
                "expansion there, or give train_test_split.can_bus_path=FOLDER."
            )
        return files

    def _samples(self, run: _Run, frames: list[int], can: Path | None) -> Iterator[Sample]:
        keyframes, rows = self.keyframes, run.rows
        readings = read_can(can, keyframes.times[rows]) if can else np.full((len(rows), 4), np.nan)
        dynamics = past_dynamics(keyframes.times[rows], keyframes.speeds[rows], readings)
        from_bus = np.isfinite(readings[:, 0])
        log = Log(
            name=run.scene,
            tokens=[keyframes.tokens[row] for row in rows],
            cities=[run.city] * len(rows),
            images=[f"samples/CAM_FRONT/{keyframes.images[row]}" for row in rows],
            calibration={  # OpenScene's keys, whose lidar frame is the ego frame
                "sensor2lidar_rotation": keyframes.camera_to_ego[rows[0], :3, :3].tolist(),
                "sensor2lidar_translation": keyframes.camera_to_ego[rows[0], :3, 3].tolist(),
                "cam_intrinsic": keyframes.intrinsics[rows[0]].tolist(),
            },
            times=keyframes.times[rows],
            poses=keyframes.poses[rows],
            dynamics=dynamics,
            commands=future_commands(keyframes.poses[rows]),
            has_route=np.zeros(len(rows), bool),
        )
        sensors = self.locations.original_sensor_path or self.locations.data_root
        source = Source(self.split.path, self._digest + hashlib.sha256(dynamics.tobytes()).hexdigest(), sensors, log)
        for frame in frames:
            yield Sample(source, frame, POSES, tuple(rows[frame : frame + POSES + 1]), bool(from_bus[frame]))


def data_root_of(split: str | Path, given: str | Path | None) -> Path:
    """The environment's root is most often NAVSIM's, so a file that lies in a nuScenes root goes with that."""
    file, named = Path(split).expanduser(), os.environ.get("OPENSCENE_DATA_ROOT")
    beside = not named or (file.is_file() and any(file.parent.glob("v1.0-*")))
    return Path(given or (file.parent if beside else str(named))).expanduser()


def without_images(samples: Sequence[Clip]) -> dict[str, Path]:
    """By token, the first missing image of each sample that lacks one of its four."""
    needed = {sample.token: [sample.image(offset) for offset in range(1 - HISTORY, 1)] for sample in samples}
    missing = {file for file in {file for files in needed.values() for file in files} if not file.is_file()}
    lacking = {token: [file for file in files if file in missing] for token, files in needed.items()}
    return {token: files[0] for token, files in lacking.items() if files}


def check_images(samples: Sequence[Clip]) -> None:
    if lacking := without_images(samples):
        raise DawnError(
            f"{len(lacking)} of the {len(samples)} samples lack images, such as {next(iter(lacking.values()))}: "
            f"{listed(lacking, _MOST_NAMED)}. Check the download and data_root, or leave them out with "
            "train_test_split.scene_filter.has_images=true."
        )


def _with_images(samples: list[Sample]) -> list[Sample]:
    if lacking := without_images(samples):
        print(f"Left out, since they lack images: {listed(lacking, _MOST_NAMED)}.", file=sys.stderr)
    return [sample for sample in samples if sample.token not in lacking]
