"""The private challenge's scenes: clips of five frames with no future, map or annotations. Each gives two scenes."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from dawn_agent.data.cache import file_digest
from dawn_agent.data.dataset import HISTORY, Clip, Dataset, Source, Watch
from dawn_agent.data.locations import Locations
from dawn_agent.data.logs import expecting, log_of_frames
from dawn_agent.data.pickles import load_pickle
from dawn_agent.data.splits import Split
from dawn_agent.errors import DawnError, listed

CLIP = HISTORY + 1  # frames
# Planning needs none of these, so the organisers may withhold them.
_WITHHELD = {"log_name": "private", "map_location": "", "timestamp": 0, "roadblock_ids": ()}


def open_dataset(split: Split, locations: Locations, watch: Watch = iter) -> Dataset:
    """Any split's scenes, for planning alone."""
    return (PrivateDataset if split.private else Dataset)(split, locations, watch)


def whole_clips(frames: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The first stage's frames, which share one file in any order, clip after clip. NAVSIM drops other lengths."""
    clips = defaultdict(list)
    for frame in frames:
        clips[frame["scene_token"]].append(frame)
    return [f for clip in clips.values() if len(clip) == CLIP for f in sorted(clip, key=lambda f: f["frame_idx"])]


class PrivateDataset(Dataset):
    """The first stage, then the second. It has no groups: only the leaderboard knows which scenes belong together."""

    def __init__(self, split: Split, locations: Locations, watch: Watch = iter) -> None:
        if split.num_history_frames != HISTORY:
            raise DawnError(f"The split {split.name} must give {HISTORY} history frames.")
        self.split, self.locations, self.groups = split, locations, []
        root, part = locations.data_root, str(split.data_split)
        logs = locations.navsim_log_path or root / "navsim_logs" / part
        sensors = locations.original_sensor_path or root / "sensor_blobs" / part
        self.clips = self._stage(logs, sensors, split.tokens, False, watch)
        if split.include_synthetic_scenes:
            scenes = locations.synthetic_scenes_path or root / split.name / "openscene_meta_datas"
            sensors = locations.synthetic_sensor_path or scenes.parent / "sensor_blobs"
            self.clips += self._stage(scenes, sensors, split.reactive_synthetic_initial_tokens, True, watch)

    def _stage(self, folder: Path, sensors: Path, tokens: list[str] | None, second: bool, watch: Watch) -> list[Clip]:
        found = {
            clip.token: clip
            for path in watch(sorted(folder.glob("[!.]*.pkl")))
            for clip in _clips(path, sensors, second)
        }
        wanted = set(found if tokens is None else tokens)
        if (absent := sorted(wanted - set(found))) or not wanted:
            raise DawnError(
                f"The split {self.split.path} lacks {len(absent)} of its {len(wanted)} "
                f"{'second' if second else 'first'}-stage scenes ({listed(absent)}) in {folder}. "
                f"Check the download, or give {'synthetic_scenes_path' if second else 'navsim_log_path'}."
            )
        return [clip for token, clip in found.items() if token in wanted]


def _clips(path: Path, sensors: Path, second: bool) -> list[Clip]:
    frames = load_pickle(path)
    with expecting(f"a file of the private challenge, with clips of {CLIP} frames", path):
        if second and len(frames) != CLIP:
            raise ValueError(f"it has {len(frames)}")
        log = log_of_frames([frame | _WITHHELD for frame in (frames if second else whole_clips(frames))])
    source = Source(path, file_digest(path), sensors, replace(log, follows="" if second else None))
    return [Clip(source, frame, 0) for frame in range(len(log.tokens)) if frame % CLIP >= HISTORY - 1]
