"""L2 error and collisions of N samples' plans, step by step, and the two ways in which papers average them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dawn_agent.data.nuscenes import Sample
from dawn_agent.data.nuscenes_infos import Keyframes
from dawn_agent.data.nuscenes_status import POSES
from dawn_agent.data.plans import INTERVAL
from dawn_agent.data.poses import to_local
from dawn_agent.nuscenes.collisions import NONE, obstacles_met

PROTOCOL = "nuscenes"
L2, COLLISION, BOX_COLLISION = METRICS = ("l2", "collision", "box_collision")
TIMES = INTERVAL * np.arange(1, POSES + 1)  # s
MEAN_UP_TO, AT_TIME = "mean_up_to", "at_time"
HORIZONS = ("1s", "2s", "3s", "average")
# m. The logged position lies on the corner of four cells, where rounding alone would choose among them.
_ON_THE_LOG = 1e-5


class Measures(NamedTuple):
    """Of N plans. The last axis of three is the grid, then exact boxes."""

    l2: np.ndarray  # (N, 6) m
    obstacles: np.ndarray  # (N, 6, 2) the row of `Keyframes.boxes` that the plan meets, or NONE
    excused: np.ndarray  # (N, 6, 2) the logged path meets one too; the step then counts as free

    def by_metric(self) -> dict[str, np.ndarray]:
        """(N, 6) each."""
        collides = ((self.obstacles != NONE) & ~self.excused).astype(np.int8)
        return {L2: self.l2, COLLISION: collides[..., 0], BOX_COLLISION: collides[..., 1]}


@dataclass(frozen=True)
class Futures:
    """What N samples' plans are measured against."""

    keyframes: Keyframes
    frames: np.ndarray  # (N, 6) rows of `keyframes`
    poses: np.ndarray  # (N, 6, 3) logged, in each sample's ego frame

    @classmethod
    def of(cls, keyframes: Keyframes, samples: Sequence[Sample]) -> Futures:
        rows = np.array([sample.rows for sample in samples], np.int64).reshape(len(samples), POSES + 1)
        return cls(keyframes, rows[:, 1:], to_local(keyframes.poses[rows[:, 1:]], keyframes.poses[rows[:, :1]]))

    def l2(self, plans: np.ndarray) -> np.ndarray:
        """(N, 6) m, of plans (N, 6, 3)."""
        return np.hypot(*np.moveaxis(plans[..., :2] - self.poses[..., :2], -1, 0))

    def measure(self, plans: np.ndarray) -> Measures:
        """Plans (N, 6 or more, 3) are the rear axle's x forward, y left and heading in each sample's ego frame."""
        plans = plans[:, :POSES]
        seen = to_local(plans.astype(np.float64), self.poses)  # from the logged pose of the same step
        seen[np.abs(seen) < _ON_THE_LOG] = 0
        return Measures(self.l2(plans), self._met(seen), self._excused)

    @cached_property
    def _excused(self) -> np.ndarray:
        return self._met(np.zeros_like(self.poses)) != NONE

    def _met(self, poses: np.ndarray) -> np.ndarray:
        starts, boxes = self.keyframes.starts, self.keyframes.boxes
        return obstacles_met(poses.reshape(-1, 3), self.frames.flatten(), starts, boxes).reshape(-1, POSES, 2)


def by_horizon(values: np.ndarray) -> dict[str, np.ndarray]:
    """From steps (..., 6): under each convention, (..., 4) for 1, 2 and 3 s and their average."""
    conventions = {MEAN_UP_TO: values.cumsum(-1) / np.arange(1, POSES + 1), AT_TIME: values}
    seconds = {name: steps[..., 1::2] for name, steps in conventions.items()}
    return {name: np.concatenate([x, x.mean(-1, keepdims=True)], -1) for name, x in seconds.items()}


def horizons(values: np.ndarray) -> dict[str, dict[str, float]]:
    """The published figures of N samples' steps (N, 6), by convention and horizon."""
    return {name: dict(zip(HORIZONS, row.tolist())) for name, row in by_horizon(values.mean(0)).items()}
