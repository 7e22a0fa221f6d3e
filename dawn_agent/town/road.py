"""One road: a centre line of bends and junctions, with the same number of lanes on either side.

Places on it are (s, d): metres along the centre line, and to the left of it. Traffic keeps to the right, so the ego's
lanes have d < 0.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dawn_agent.data.poses import rotated, to_world

STEP = 0.5  # m between samples of a line
LANE_WIDTH = 4.0
SHOULDER = 1.2  # drivable, beyond the outer lane
KERB_RADIUS = 6.0  # of a junction's corners
SIDE_STREET = 45.0  # m, the length of the arms that the route does not take
SPEED_LIMIT = 9.0  # m/s
CORNERING = 2.6  # m/s², the lateral acceleration that drivers accept
BEND_RADII = (28.0, 48.0)
AHEAD, LEFT, BEHIND, RIGHT = range(4)  # a junction's arms, in quarter turns from the direction of arrival


@dataclass(frozen=True)
class Junction:
    """A crossroads. The route enters by the arm BEHIND at s = `start`, and leaves by `exit` at s = `end`."""

    start: float
    end: float
    exit: int
    reach: float  # m from the centre to each arm
    centre: np.ndarray  # (3,) pose, facing AHEAD

    def arm(self, arm: int) -> np.ndarray:
        """(3,) the pose where an arm begins, facing outwards."""
        angle = arm * math.pi / 2
        return to_world(np.array([self.reach * math.cos(angle), self.reach * math.sin(angle), angle]), self.centre)

    def side_street(self, arm: int) -> np.ndarray:
        """(M, 3) an arm's centre line, outwards."""
        return arc(self.arm(arm), SIDE_STREET, 0.0)

    @property
    def side_arms(self) -> list[int]:
        return [arm for arm in (AHEAD, LEFT, RIGHT) if arm != self.exit]

    def crossing(self, arm: int, turn: int) -> np.ndarray:
        """(M, 3) the centre line from an arm through the junction, going AHEAD, LEFT or RIGHT."""
        length = self.reach * (2 if turn == AHEAD else math.pi / 2)
        return arc(self.arm(arm) + np.array([0, 0, math.pi]), length, _SIDE[turn] / self.reach)

    def outline(self, half_width: float) -> np.ndarray:
        """(M, 2) the edge of the carriageway, anticlockwise."""
        return np.concatenate([beside(self.crossing(arm, RIGHT), -half_width) for arm in range(4)])


_SIDE = {AHEAD: 0, LEFT: 1, RIGHT: -1}


def arc(start: np.ndarray, length: float, curvature: float) -> np.ndarray:
    """(M, 3) poses from `start` at about STEP apart, both ends included, with unwrapped headings."""
    along = np.linspace(0, length, round(length / STEP) + 1)
    turned = along * curvature
    chords = along * np.sinc(turned / (2 * math.pi))
    points = rotated(np.column_stack([chords, np.zeros_like(chords)]), start[2] + turned / 2)
    return np.column_stack([points + start[:2], start[2] + turned])


def beside(line: np.ndarray, d: float | np.ndarray) -> np.ndarray:
    """(..., 2) the points `d` metres to the left of poses (..., 3)."""
    return np.stack([line[..., 0] - d * np.sin(line[..., 2]), line[..., 1] + d * np.cos(line[..., 2])], axis=-1)


def thinned(line: np.ndarray, every: int) -> np.ndarray:
    """Every so many poses, and the last."""
    return np.concatenate([line[:-1:every], line[-1:]])


def backwards(line: np.ndarray) -> np.ndarray:
    return line[::-1] + np.array([0, 0, math.pi])


def lane_centre(lane: int) -> float:
    """d of one of the ego's lanes; lane 0 is beside the centre line."""
    return -(lane + 0.5) * LANE_WIDTH


@dataclass(frozen=True)
class Road:
    line: np.ndarray  # (M, 3) world poses, STEP apart
    lanes: int  # in each direction
    junctions: list[Junction]

    @property
    def length(self) -> float:
        return (len(self.line) - 1) * STEP

    @property
    def half_width(self) -> float:
        return self.lanes * LANE_WIDTH + SHOULDER

    @cached_property
    def stations(self) -> np.ndarray:
        """(M,) s of each sample."""
        return np.arange(len(self.line)) * STEP

    @cached_property
    def curvatures(self) -> np.ndarray:
        """(M,) from each sample to the next, 1/m, positive to the left."""
        return np.append(np.diff(self.line[:, 2]) / STEP, 0.0)

    @cached_property
    def _rows(self) -> list[list[float]]:
        return np.column_stack([self.line, self.curvatures]).tolist()

    def sample(self, s: float) -> int:
        return min(max(int(s / STEP), 0), len(self.line) - 1)

    def curvature(self, s: float) -> float:
        return self._rows[self.sample(s)][3]

    def pose(self, s: float, d: float, yaw: float = 0.0) -> tuple[float, float, float]:
        """The world pose at (s, d), turned by `yaw` from the road's direction."""
        sample = self.sample(s)
        x, y, heading, curvature = self._rows[sample]
        rest = s - sample * STEP
        chord, heading = heading + curvature * rest / 2, heading + curvature * rest
        x, y = x + rest * math.cos(chord), y + rest * math.sin(chord)
        return x - d * math.sin(heading), y + d * math.cos(heading), heading + yaw

    def stretches(self) -> list[np.ndarray]:
        """The centre line before, between and after the junctions."""
        ends = [0.0, *(s for junction in self.junctions for s in (junction.start, junction.end)), self.length]
        return [self.line[self.sample(a) : self.sample(b) + 1] for a, b in zip(ends[::2], ends[1::2])]

    def streets(self) -> list[np.ndarray]:
        """The stretches and the side streets."""
        return self.stretches() + [j.side_street(arm) for j in self.junctions for arm in j.side_arms]

    def safe_speeds(self, d: float) -> np.ndarray:
        """(M,) the speed for each sample's curvature on a path at `d`."""
        curvatures = np.abs(self.curvatures / (1 - self.curvatures * d))
        return np.minimum(np.sqrt(CORNERING / np.maximum(curvatures, 1e-6)), SPEED_LIMIT)


def lay_road(rng: np.random.Generator, origin: np.ndarray, lanes: int, stretches: list[float]) -> Road:
    """A road from `origin` (2,) that never comes near itself: winding stretches of about these lengths, with a
    junction after each and a straight at the end."""
    while True:
        road = _attempt(rng, origin, lanes, stretches)
        if _keeps_apart(road):
            return road


def _attempt(rng: np.random.Generator, origin: np.ndarray, lanes: int, stretches: list[float]) -> Road:
    bearing = rng.uniform(-math.pi, math.pi)
    line, junctions = np.array([[*origin, bearing]]), []

    def extend(length: float, curvature: float = 0.0) -> float:
        nonlocal line
        line = np.concatenate([line, arc(line[-1], round(length / STEP) * STEP, curvature)[1:]])
        return (len(line) - 1) * STEP

    s = 0.0
    for length in stretches:
        end = s + length
        s = extend(rng.uniform(4, 10))
        while s < end - 40:
            astray = line[-1, 2] - bearing
            side = -np.sign(astray) if abs(astray) > 1.0 else rng.choice([-1, 1])
            extend(rng.uniform(24, 42), side / (rng.uniform(*BEND_RADII) + (lanes - 1) * LANE_WIDTH))
            s = extend(rng.uniform(0, 10))
        start, entry = extend(rng.uniform(22, 30)), line[-1]  # so that the light comes into view in time
        turn = int(rng.choice([AHEAD, LEFT, RIGHT], p=[0.3, 0.35, 0.35]))
        per_reach = 2 if turn == AHEAD else math.pi / 2
        reach = round((lanes * LANE_WIDTH + SHOULDER + KERB_RADIUS) * per_reach / STEP) * STEP / per_reach
        s = extend(reach * per_reach, _SIDE[turn] / reach)
        junctions.append(Junction(start, s, turn, reach, to_world(np.array([reach, 0, 0]), entry)))
    extend(SIDE_STREET)
    return Road(line, lanes, junctions)


def _keeps_apart(road: Road) -> bool:
    """Whether all parts that are far apart by road, side streets included, are also apart as the crow flies."""
    points, stations = [road.line[::10, :2]], [road.stations[::10]]
    for junction in road.junctions:
        for arm in junction.side_arms:
            points.append(junction.side_street(arm)[::10, :2])
            stations.append(np.full(len(points[-1]), (junction.start + junction.end) / 2))
    xy, s = np.concatenate(points), np.concatenate(stations)
    near = np.linalg.norm(xy[:, None] - xy, axis=-1) < 2 * road.half_width + 12
    return not (near & (np.abs(s[:, None] - s) > 55)).any()
