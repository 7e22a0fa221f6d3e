"""The scenes that a split selects from a data root."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from dawn_agent.data.cache import Cache, file_digest
from dawn_agent.data.locations import Locations
from dawn_agent.data.logs import Log, read_log
from dawn_agent.data.observation import Observation
from dawn_agent.data.pickles import check_size
from dawn_agent.data.poses import to_local
from dawn_agent.data.splits import Group, Split, load_split
from dawn_agent.errors import DawnError, listed

HISTORY = 4  # frames that a planner sees, the current one included
Watch = Callable[[Sequence[Path]], Iterable[Path]]


@dataclass(frozen=True, eq=False)
class Source:
    """A log or synthetic scene on disk."""

    path: Path
    digest: str
    sensors: Path
    log: Log


@dataclass(frozen=True)
class Clip:
    """One scene: a current frame of a log, with the number of future frames that the split gives it."""

    source: Source
    frame: int
    future: int

    @property
    def log(self) -> Log:
        return self.source.log

    @property
    def token(self) -> str:
        return self.log.tokens[self.frame]

    @property
    def city(self) -> str:
        return self.log.cities[self.frame]

    @property
    def synthetic(self) -> bool:
        return self.log.follows is not None

    def image(self, offset: int = 0) -> Path:
        """The front camera's file, `offset` frames from now. Future ones may not exist."""
        return self.source.sensors / self.log.images[self.frame + offset]

    def poses(self, first: int, last: int) -> np.ndarray:
        """(last - first + 1, 3) logged poses at these offsets from now, in the current ego frame."""
        return to_local(self.log.poses[self.frame + first : self.frame + last + 1], self.log.poses[self.frame])

    def observation(self) -> Observation:
        dynamics = self.log.dynamics[self.frame]
        frames = [self.image(offset) for offset in range(1 - HISTORY, 1)]
        history = self.poses(1 - HISTORY, 0).astype(np.float32)
        return Observation(frames, history, dynamics[:2], dynamics[2:], self.log.commands[self.frame])


class Dataset:
    """A split's scenes in a fixed order: by log name and time, then the synthetic ones by file name.

    Raises if the data lacks any of them. `watch` wraps the lists of files to read, to show progress.
    """

    def __init__(self, split: Split, locations: Locations, watch: Watch = iter) -> None:
        if split.private:
            raise DawnError(f"The split {split.name} has no annotations or maps. It is for `dawn submit` only.")
        if split.num_history_frames < HISTORY:
            raise DawnError(f"The split {split.name} must give {HISTORY} history frames.")
        self.split, self.locations = split, locations
        self.clips = self._logged_clips(watch)
        self.groups: list[Group] = []
        if split.include_synthetic_scenes:
            self._add_second_stage(watch)

    @classmethod
    def open(cls, split: str | Path, overrides: Sequence[str] = (), **folders: Any) -> Dataset:
        """By a split's name or path; `folders` are the fields of `Locations`."""
        locations = Locations.of(folders)
        return cls(load_split(split, locations.data_root, overrides), locations)

    @cached_property
    def by_token(self) -> dict[str, Clip]:
        return {clip.token: clip for clip in self.clips}

    def _source(self, path: Path, sensors: Path) -> Source:
        check_size(path)
        digest = file_digest(path)
        return Source(path, digest, sensors, Cache(self.locations.cache_dir).get(Log, digest, partial(read_log, path)))

    def _log_folder(self) -> Path:
        split, parent = self.split, self.locations.data_root / "navsim_logs"
        if self.locations.navsim_log_path or split.data_split:
            return self.locations.navsim_log_path or parent / str(split.data_split)
        wanted = None if split.log_names is None else set(split.log_names)
        holders = sorted({p.parent for p in parent.glob("*/*.pkl") if wanted is None or p.stem in wanted})
        if len(holders) != 1:
            raise DawnError(
                f"{split.path} names no data_split, and {len(holders)} folders of {parent} hold its logs. "
                "Give train_test_split.data_split=FOLDER."
            )
        return holders[0]

    def _logged_clips(self, watch: Watch) -> list[Clip]:
        split, folder = self.split, self._log_folder()
        sensors = self.locations.original_sensor_path or self.locations.data_root / "sensor_blobs" / folder.name
        present = {path.stem: path for path in _pickles(folder)}
        names = sorted(present if split.log_names is None else split.log_names)
        absent_logs = [name for name in names if name not in present]
        wanted = None if split.tokens is None else set(split.tokens)
        clips: dict[str, Clip] = {}
        found: set[str] = set()
        for path in watch([present[name] for name in names if name in present]):
            source = self._source(path, sensors)
            for clip, kept in self._windows(source, wanted):
                found.add(clip.token)
                if kept and clips.setdefault(clip.token, clip) is not clip:
                    raise DawnError(f"The token {clip.token} is in both {clips[clip.token].source.path} and {path}.")
                if len(clips) == split.max_scenes:
                    return list(clips.values())
        absent = [] if split.logs_overridden else [token for token in split.tokens or () if token not in found]
        lacks = [f"{len(absent)} of its {len(split.tokens or ())} tokens ({listed(absent)})"] if absent else []
        if absent_logs and (absent or wanted is None or split.logs_overridden):
            lacks.append(f"{len(absent_logs)} of its {len(names)} logs ({listed(absent_logs)})")
        if lacks or not clips:
            problem = f"lacks {' and '.join(lacks)}" if lacks else "matches no scene"
            raise DawnError(f"The split {split.path} {problem} in {folder}. Check the download and the data root.")
        return list(clips.values())

    def _windows(self, source: Source, wanted: set[str] | None) -> Iterator[tuple[Clip, bool]]:
        """Each whole window of a wanted token, and whether the stride and the route filter keep it."""
        split, log = self.split, source.log
        past, future = split.num_history_frames - 1, split.num_future_frames
        stride = split.frame_interval or past + 1 + future
        for frame in range(past, len(log.tokens) - future):
            if wanted is None or log.tokens[frame] in wanted:
                routed = bool(log.has_route[frame]) or not split.has_route
                yield Clip(source, frame, future), routed and (frame - past) % stride == 0

    def _add_second_stage(self, watch: Watch) -> None:
        split, root = self.split, self.locations.data_root
        home = root / split.name if (root / split.name).is_dir() else root / "navhard_two_stage"
        folder = self.locations.synthetic_scenes_path or home / "synthetic_scene_pickles"
        sensors = self.locations.synthetic_sensor_path or folder.parent / "sensor_blobs"
        sources = [self._source(path, sensors) for path in watch(_pickles(folder))]
        synthetic = [Clip(source, HISTORY - 1, len(source.log.tokens) - HISTORY) for source in sources]
        first = {clip.token for clip in self.clips}
        # A group is scored whole or not at all, so a cut between its two scenes drops both.
        self.groups = [group for group in split.groups if group.now in first and group.previous in first]
        grouped = {token for group in self.groups for token in (group.now, group.previous)}
        if not self.groups or (first - grouped and split.max_scenes is None):
            raise DawnError(
                f"A two-stage split needs both scenes of each group in its reactive_all_mapping. In {split.path} "
                f"these have no partner: {listed(sorted(first - grouped))}."
            )
        wanted = {token for group in self.groups for pair in group.pairs for token in pair}
        second = {clip.token: clip for clip in synthetic if clip.future >= 0 and clip.token in wanted}
        if absent := sorted(wanted - set(second)):
            raise DawnError(
                f"The split {split.path} lacks {len(absent)} of its {len(wanted)} synthetic scenes "
                f"({listed(absent)}) in {folder}. Check the download, or give synthetic_scenes_path."
            )
        self.clips = [clip for clip in self.clips if clip.token in grouped] + list(second.values())


def _pickles(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.pkl") if not path.name.startswith("."))
