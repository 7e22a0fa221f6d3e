"""The ego car, a Chrysler Pacifica, and the layout of its simulated states."""

from __future__ import annotations

import math

import numpy as np

from dawn_agent.scoring.boxes import NOWHERE, Bounds, Box, advanced, enclosing
from dawn_agent.scoring.jit import inline, inner

HALF_LENGTH, HALF_WIDTH = 5.176 / 2, 2.297 / 2
AXLE_TO_CENTRE, WHEELBASE = 1.461, 3.089

STEPS, STEP = 41, 0.1  # states in a rollout, the present included; seconds between them
# A state: the rear axle's pose in the world frame, then its motion in the car's own frame, in m, rad and s.
X, Y, HEADING, VX, VY, AX, AY, YAW_RATE, YAW_ACCELERATION, COS, SIN = range(11)
STATE = 11
_CONE = math.cos(math.radians(30))


@inline
def car_box(x: float, y: float, cos: float, sin: float) -> Box:
    """From the rear axle."""
    return advanced((x, y, cos, sin, HALF_LENGTH, HALF_WIDTH), AXLE_TO_CENTRE)


@inline
def ego_box(state: np.ndarray) -> Box:
    return car_box(state[X], state[Y], state[COS], state[SIN])


@inline
def speed_of(state: np.ndarray) -> float:
    return math.sqrt(state[VX] ** 2 + state[VY] ** 2)


@inner
def swept(states: np.ndarray, seconds_ahead: float) -> Bounds:
    """The bounds of a rollout (STEPS, STATE), with each box also carried straight on for a time."""
    bounds = NOWHERE
    for state in states:
        box = ego_box(state)
        bounds = enclosing(enclosing(bounds, box), advanced(box, speed_of(state) * seconds_ahead))
    return bounds


@inner
def bearing(state: np.ndarray, other: Box) -> int:
    """1 if a box's centre is within 30 degrees of straight ahead, -1 of straight behind, else 0. From the rear axle."""
    dx, dy = other[0] - state[X], other[1] - state[Y]
    cos = (dx * state[COS] + dy * state[SIN]) / math.sqrt(dx * dx + dy * dy)
    return 1 if cos > _CONE else -1 if cos < -_CONE else 0
