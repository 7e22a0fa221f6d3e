"""TTC: carried straight on at its speed, the car would hit nothing within a second."""

from __future__ import annotations

import numpy as np

from dawn_agent.scoring.boxes import advanced, bounds_of, box_of, overlap, touch
from dawn_agent.scoring.jit import inline, kernel
from dawn_agent.scoring.metrics.finding import passes, record
from dawn_agent.scoring.roads import Roads, in_intersection, out_of_lane
from dawn_agent.scoring.traffic import Traffic, speed_at
from dawn_agent.scoring.vehicle import STEP, X, Y, bearing, ego_box, speed_of, swept

_FURTHEST, _STRIDE = 9, 3  # steps looked ahead: 0, 3, 6 and 9
_STANDING = 0.005  # m/s


@inline
def _first_contact(states: np.ndarray, speeds: np.ndarray, boxes: np.ndarray) -> tuple[int, int]:
    """The step and the look-ahead at which one track's boxes are first met, or -1."""
    for step in range(len(speeds)):
        if speeds[step] >= _STANDING:
            box = ego_box(states[step])
            for ahead in range(0, _FURTHEST + 1, _STRIDE):
                if touch(advanced(box, speeds[step] * ahead * STEP), box_of(boxes[step + ahead])):
                    return step, ahead
    return -1, -1


@kernel
def time_to_collision(states: np.ndarray, traffic: Traffic, roads: Roads, steps: int) -> np.ndarray:
    """States (K, STEPS, STATE) to findings (K, 6): track, steps looked ahead, the ego's speed and the track's.

    Looks from the first `steps` states. Bearings are taken from where the car is, not from where it would be.
    A track's first contact decides for good.
    """
    findings, speeds = passes(len(states)), np.empty(steps)
    for k in range(len(states)):
        reach = swept(states[k, :steps], _FURTHEST * STEP)
        for step in range(steps):
            speeds[step] = speed_of(states[k, step])
        for track in range(len(traffic.boxes)):
            if not overlap(reach, bounds_of(traffic.bounds[track])):
                continue
            step, ahead = _first_contact(states[k], speeds, traffic.boxes[track])
            if step < 0:
                continue
            state = states[k, step]
            side = bearing(state, box_of(traffic.boxes[track, step + ahead]))
            if side > 0 or (
                side == 0 and (in_intersection(roads, state[X], state[Y]) or out_of_lane(roads, ego_box(state)))
            ):
                record(findings[k], 0.0, step, track, ahead, speeds[step], speed_at(traffic, track, step + ahead))
    return findings
