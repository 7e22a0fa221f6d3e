"""The ego status of nuScenes keyframes: speed and acceleration from the past, and the customary command."""

from __future__ import annotations

import json
import re
from pathlib import Path

import numpy as np

from dawn_agent.data.logs import expecting
from dawn_agent.data.poses import to_local

POSES = 6  # of a plan: 3 s
TURN = 2.0  # m to one side at the plan's end that make a turn, as in UniAD and VAD
OLDEST_READING = 250_000  # µs; the bus gives one every 20 ms
# The CAN bus expansion has nothing for these scenes, by nuscenes-devkit's own list.
WITHOUT_CAN = {f"scene-{number:04}" for number in (*range(161, 169), *range(170, 177), *range(309, 315))}
_TIME = re.compile(rb'"utime"\s*:\s*(\d+)')


def read_can(path: Path, times: np.ndarray) -> np.ndarray:
    """(F, 4) vx, vy, ax, ay in the ego frame: the last reading at or before each time. NaN where none is recent.

    Keyframes use 4% of the messages, and parsing the rest would take longer than scoring. No message nests another.
    """
    with expecting("a pose file of the CAN bus expansion", path):
        text = path.read_bytes()
        *messages, end = text.split(b"}")
        stamps = np.array([int(stamp) for stamp in _TIME.findall(text)], np.int64)
        if len(stamps) != len(messages) or not end.rstrip().endswith(b"]"):
            raise ValueError("it is truncated, or not a list of messages that each have a utime")
        order, readings = stamps.argsort(kind="stable"), np.full((len(times), 4), np.nan)
        first, stop = stamps[order].searchsorted([times - OLDEST_READING, times + 1])
        for frame in np.flatnonzero(stop > first):
            message = json.loads(b"{" + messages[order[stop[frame] - 1]].partition(b"{")[2] + b"}")
            readings[frame] = message["vel"][:2] + message["accel"][:2]
        if not np.isfinite(readings[stop > first]).all():
            raise ValueError("a velocity or acceleration is not finite")
        return readings


def past_dynamics(times: np.ndarray, speeds: np.ndarray, readings: np.ndarray) -> np.ndarray:
    """(F, 4) float32 for consecutive keyframes. The bus usually starts just after a scene's first.

    A keyframe without a reading has its entry of `speeds`, and the change in that since the keyframe before.
    """
    from_poses = np.zeros((len(times), 4))
    from_poses[:, 0], from_poses[1:, 2] = speeds, np.diff(speeds) / (np.diff(times) / 1e6)
    return np.where(np.isnan(readings), from_poses, readings).astype(np.float32)


def future_commands(poses: np.ndarray) -> np.ndarray:
    """(F, 4) one-hot left, straight, right, unknown, from where the car is 3 s later. nuScenes has no routes."""
    left = to_local(poses[POSES:], poses[:-POSES])[:, 1]
    choice = np.full(len(poses), 3)
    choice[:-POSES] = np.where(left >= TURN, 0, np.where(left <= -TURN, 2, 1))
    return np.eye(4, dtype=np.float32)[choice]
