"""NC: no collision that is the ego car's fault."""

from __future__ import annotations

import numpy as np

from dawn_agent.scoring.boxes import Box, advanced, bounds_of, box_of, overlap, touch
from dawn_agent.scoring.jit import inner, kernel
from dawn_agent.scoring.metrics.finding import passes, record
from dawn_agent.scoring.roads import Roads, out_of_lane
from dawn_agent.scoring.traffic import Traffic, speed_at
from dawn_agent.scoring.vehicle import HALF_LENGTH, HALF_WIDTH, STEPS, bearing, ego_box, speed_of, swept

CONTACTS = ("stopped object", "front", "side")
_EXCUSED, _STOPPED_OBJECT, _FRONT, _SIDE = -1, 0, 1, 2
_STOPPED = 0.05  # m/s


@inner
def _contact(state: np.ndarray, other: Box, other_speed: float, roads: Roads) -> int:
    if speed_of(state) <= _STOPPED:
        return _EXCUSED
    if other_speed <= _STOPPED:
        return _STOPPED_OBJECT
    if bearing(state, other) < 0:
        return _EXCUSED
    x, y, cos, sin, _, _ = advanced(ego_box(state), HALF_LENGTH)
    if touch((x, y, cos, sin, 0.0, HALF_WIDTH), other):
        return _FRONT
    return _SIDE if out_of_lane(roads, ego_box(state)) else _EXCUSED


@kernel
def collision(states: np.ndarray, traffic: Traffic, roads: Roads) -> np.ndarray:
    """States (K, STEPS, STATE) to findings (K, 6): track, one of CONTACTS, the ego's speed and the track's.

    0 for a vehicle, pedestrian or bicycle, 0.5 for another object. A track's first contact decides for good.
    """
    findings = passes(len(states))
    for k in range(len(states)):
        reach = swept(states[k], 0.0)
        for track in range(len(traffic.boxes)):
            if not overlap(reach, bounds_of(traffic.bounds[track])):
                continue
            for step in range(STEPS):
                state, other = states[k, step], box_of(traffic.boxes[track, step])
                if touch(ego_box(state), other):
                    contact = _contact(state, other, traffic.speeds[track], roads)
                    if contact != _EXCUSED:
                        value = 0.0 if traffic.moves[track] else 0.5
                        record(
                            findings[k], value, step, track, contact, speed_of(state), speed_at(traffic, track, step)
                        )
                    break
    return findings
