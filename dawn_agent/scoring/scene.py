"""A scene as the metrics read it, whether it came from logs and a map or from an official cache."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dawn_agent.data.maps import RoadMap
from dawn_agent.errors import DawnError
from dawn_agent.scoring.boxes import Box
from dawn_agent.scoring.polylines import Polyline
from dawn_agent.scoring.protocols import Version
from dawn_agent.scoring.rails import Rails, rails_of
from dawn_agent.scoring.roads import Lights, Roads
from dawn_agent.scoring.simulation import resampled
from dawn_agent.scoring.traffic import Tracks, Traffic, replayed, without_touching
from dawn_agent.scoring.vehicle import HEADING, STATE, VX, X, Y, car_box

STEPS_A_FRAME = 5


@dataclass(frozen=True)
class Stage:
    """All but the traffic. Everything is in the world frame."""

    ego: np.ndarray  # (7,) the first columns of the present state
    past: np.ndarray  # (P, STATE) the logged states that history comfort puts first
    roads: Roads
    centreline: Polyline
    lights: Lights

    @property
    def car(self) -> Box:
        return box_at(self.ego)


@dataclass(frozen=True)
class Scene(Stage):
    time: int  # µs
    tracks: Tracks
    stride: int  # steps between the frames of `tracks`
    present: np.ndarray  # (T,) bool: the tracks that are really there at the start
    light_ids: np.ndarray  # (L,) the lane connectors of `lights`
    references: Mapping[str, np.ndarray]  # by version: (51, 3) PDM-Closed's poses
    human: np.ndarray | None  # (8, 3) the logged future in the ego frame; synthetic scenes have none
    road_map: Callable[[], RoadMap]  # only reactive traffic needs the whole map

    def logged(self, version: Version) -> Traffic:
        """The versions look at 5 s and 4 s of the log, so they can differ on which tracks are seen only once."""
        steps, frames = version.future_frames * STEPS_A_FRAME + 1, self.tracks.seen.shape[1]
        if (frames - 1) * self.stride + 1 < steps:
            raise DawnError(
                f"The {version.name} rules need {version.future_frames} future frames, and the scene has {frames - 1}."
            )
        return replayed(self.tracks, steps, self.stride)

    def replay(self, version: Version) -> Traffic:
        traffic = self.logged(version)
        return without_touching(traffic, self.car) if version.drops_initial_contacts else traffic

    @cached_property
    def rails(self) -> Rails:
        return rails_of(self.road_map(), self.tracks, self.present)


def box_at(pose: np.ndarray) -> Box:
    """The ego car's box, from its rear axle."""
    return car_box(float(pose[X]), float(pose[Y]), math.cos(pose[HEADING]), math.sin(pose[HEADING]))


def past_states(times: np.ndarray, egos: np.ndarray) -> np.ndarray:
    """The logged past, from its frames' times (4,) in µs and states (4, 7).

    The devkit samples every 0.1 s from the first frame and drops the last sample before the present, which leaves
    14 or 15 by the timestamps' jitter. It then treats the gap as one step.
    """
    knots = (times - times[0]).astype(np.float64)
    if not (np.diff(knots) > 0).all() or knots[-1] > 60e6:
        raise DawnError("The timestamps of the scene's history do not rise, or span more than a minute.")
    samples = np.arange(0, knots[-1], 1e5)[:-1]
    states = np.zeros((len(samples), STATE))
    states[:, :VX] = resampled(np.ascontiguousarray(egos[None, :, :VX]), knots, samples)[0]
    for column in range(VX, egos.shape[1]):
        states[:, column] = np.interp(samples, knots, egos[:, column])
    return states
