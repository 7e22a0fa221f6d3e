"""The other road users, as boxes at 10 Hz."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dawn_agent.data.annotations import MOVES, Objects
from dawn_agent.scoring.boxes import NOWHERE, Box, box_of, enclosing, store, touch
from dawn_agent.scoring.jit import inner, kernel
from dawn_agent.scoring.polylines import between
from dawn_agent.scoring.vehicle import STEP


@dataclass(frozen=True)
class Tracks:
    """T tracks over F frames, in the order of first sighting, which also gives their kind, size and speed."""

    names: list[str]
    kinds: np.ndarray  # (T,) int8 into KINDS
    sizes: np.ndarray  # (T, 2) length and width, m
    speeds: np.ndarray  # (T,) m/s; zero for the classes that stand still
    seen: np.ndarray  # (T, F) bool
    sightings: np.ndarray  # (seen.sum(), 3) world poses of the centres, track after track


class Traffic(NamedTuple):
    boxes: np.ndarray  # (T, steps, 6); x is NaN while a track is absent
    bounds: np.ndarray  # (T, 4) of all of a track's boxes
    speeds: np.ndarray  # (T,) at first sighting: by this the devkit calls a track stopped, whatever it does later
    moves: np.ndarray  # (T,) bool: a vehicle, pedestrian or bicycle


def tracks_of(frames: Sequence[Objects]) -> Tracks:
    row_of: dict[str, int] = {}
    rows = np.array([row_of.setdefault(name, len(row_of)) for frame in frames for name in frame.names], np.int64)
    columns = np.repeat(np.arange(len(frames)), [len(frame.names) for frame in frames])
    kinds, sizes, velocities, poses = (
        np.concatenate([getattr(frame, field) for frame in frames])
        for field in ("kinds", "sizes", "velocities", "poses")
    )
    first = np.unique(rows, return_index=True)[1]
    table = np.full((len(row_of), len(frames)), -1)
    table[rows, columns] = np.arange(len(rows))
    speeds = np.where(MOVES[kinds[first]], np.hypot(*velocities[first].T), 0.0)
    return Tracks(list(row_of), kinds[first], sizes[first], speeds, table >= 0, poses[table[table >= 0]])


def traffic_of(boxes: np.ndarray, speeds: np.ndarray, kinds: np.ndarray) -> Traffic:
    return Traffic(boxes, _bounds(boxes), speeds, MOVES[kinds])


def replayed(tracks: Tracks, steps: int, stride: int) -> Traffic:
    """The log's own traffic for `steps` steps, from frames that are `stride` steps apart whatever their timestamps."""
    boxes = _interpolate(tracks.seen, tracks.sightings, tracks.sizes, steps, stride)
    return traffic_of(boxes, tracks.speeds, tracks.kinds)


def without_touching(traffic: Traffic, box: Box) -> Traffic:
    """Leaves out for good the tracks that touch a box in the first step."""
    touching = _touching(traffic.boxes, box)
    if not touching.any():
        return traffic
    boxes, bounds = traffic.boxes.copy(), traffic.bounds.copy()
    boxes[touching, :, 0], bounds[touching] = np.nan, NOWHERE
    return traffic._replace(boxes=boxes, bounds=bounds)


@inner
def speed_at(traffic: Traffic, track: int, step: int) -> float:
    """For evidence: from the track's movement into a step, or its first speed where it has just appeared."""
    before, box = traffic.boxes[track, max(step - 1, 0)], traffic.boxes[track, step]
    if step == 0 or math.isnan(before[0]):
        return traffic.speeds[track]
    return math.sqrt((box[0] - before[0]) ** 2 + (box[1] - before[1]) ** 2) / STEP


@kernel
def _interpolate(seen: np.ndarray, sightings: np.ndarray, sizes: np.ndarray, steps: int, stride: int) -> np.ndarray:
    """A track exists from its first sighting to its last, gaps bridged. One seen only once exists throughout."""
    boxes = np.full((len(seen), steps, 6), np.nan)
    row = -1
    for track in range(len(seen)):
        half_length, half_width = sizes[track, 0] / 2, sizes[track, 1] / 2
        first = last = -1  # steps of sightings
        for frame in range(seen.shape[1]):
            row += seen[track, frame]
            step = frame * stride
            if not seen[track, frame] or step >= steps:
                continue
            for at in range(step if last < 0 else last + 1, step + 1):
                before = sightings[row if last < 0 else row - 1]
                x, y, heading = between(before, sightings[row], float(at - last), float(step - last))
                store(boxes[track, at], (x, y, math.cos(heading), math.sin(heading), half_length, half_width))
            first, last = step if first < 0 else first, step
        if first == last >= 0:
            for at in range(steps):
                store(boxes[track, at], box_of(boxes[track, first]))
    return boxes


@kernel
def _bounds(boxes: np.ndarray) -> np.ndarray:
    bounds = np.empty((len(boxes), 4))
    for track in range(len(boxes)):
        reach = NOWHERE
        for step in range(boxes.shape[1]):
            if not math.isnan(boxes[track, step, 0]):
                reach = enclosing(reach, box_of(boxes[track, step]))
        store(bounds[track], reach)
    return bounds


@kernel
def _touching(boxes: np.ndarray, box: Box) -> np.ndarray:
    touching = np.empty(len(boxes), np.bool_)
    for track in range(len(boxes)):
        touching[track] = touch(box, box_of(boxes[track, 0]))
    return touching
