"""The ego status of nuScenes keyframes: speed and acceleration from the past, and the customary command."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dawn_agent.data.logs import expecting
from dawn_agent.data.poses import to_local

POSES = 6  # of a plan: 3 s
TURN = 2.0  # m to one side at the plan's end that make a turn, as in UniAD and VAD
OLDEST_READING = 250_000  # µs; the bus gives one every 20 ms
# The CAN bus expansion has nothing for these scenes, by nuscenes-devkit's own list.
WITHOUT_CAN = {f"scene-{number:04}" for number in (*range(161, 169), *range(170, 177), *range(309, 315))}


@dataclass(frozen=True)
class Readings:
    """One scene's R messages of the CAN bus, in order of time."""

    times: np.ndarray  # (R,) int64 µs
    dynamics: np.ndarray  # (R, 4) vx, vy, ax, ay in the ego frame


NO_READINGS = Readings(np.empty(0, np.int64), np.empty((0, 4)))


def read_can(path: Path) -> Readings:
    with expecting("a pose file of the CAN bus expansion", path):
        messages = sorted(json.loads(path.read_bytes()), key=lambda message: message["utime"])
        dynamics = np.array([message["vel"][:2] + message["accel"][:2] for message in messages], np.float64)
        if not np.isfinite(dynamics).all():
            raise ValueError("a velocity or acceleration is not finite")
        times = np.array([message["utime"] for message in messages], np.int64)
        return Readings(times, dynamics.reshape(len(times), 4))


def past_dynamics(times: np.ndarray, speeds: np.ndarray, readings: Readings) -> tuple[np.ndarray, np.ndarray]:
    """For consecutive keyframes: (F, 4) float32 vx, vy, ax, ay, and (F,) whether the bus gave them.

    Each takes the last reading that is not after it. The bus usually starts just after a scene's first keyframe. A
    keyframe without a recent reading has its entry of `speeds`, and the change in that since the keyframe before.
    """
    dynamics = np.zeros((len(times), 4), np.float32)
    dynamics[:, 0], dynamics[1:, 2] = speeds, np.diff(speeds) / (np.diff(times) / 1e6)
    last = readings.times.searchsorted(times, "right") - 1
    from_bus = last >= readings.times.searchsorted(times - OLDEST_READING)
    dynamics[from_bus] = readings.dynamics[last[from_bus]]
    return dynamics, from_bus


def future_commands(poses: np.ndarray) -> np.ndarray:
    """(F, 4) one-hot left, straight, right, unknown, from where the car is 3 s later. nuScenes has no routes."""
    left = to_local(poses[POSES:], poses[:-POSES])[:, 1]
    choice = np.full(len(poses), 3)
    choice[:-POSES] = np.where(left >= TURN, 0, np.where(left <= -TURN, 2, 1))
    return np.eye(4, dtype=np.float32)[choice]
