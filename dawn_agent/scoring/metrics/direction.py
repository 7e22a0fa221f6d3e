"""DDC: little distance driven outside the route's lanes. Despite the name, no directions are compared."""

from __future__ import annotations

import math

import numpy as np

from dawn_agent.scoring.jit import kernel
from dawn_agent.scoring.metrics.finding import NAN, passes, record
from dawn_agent.scoring.outlines import NO_AREA, holder
from dawn_agent.scoring.roads import Roads, in_intersection
from dawn_agent.scoring.vehicle import STEPS, ego_box

_WINDOW = 11  # samples: the devkit's second includes both ends
_HALVED, _FAILED = 2.0, 6.0  # m within a window


@kernel
def direction(states: np.ndarray, roads: Roads, in_junctions: bool) -> np.ndarray:
    """States (K, STEPS, STATE) to findings (K, 6): the worst window's metres, against the limit that it reached."""
    findings, strayed, lane = passes(len(states)), np.zeros(STEPS), NO_AREA
    for k in range(len(states)):
        worst, first = 0.0, -1
        for step in range(1, STEPS):
            before, box = ego_box(states[k, step - 1]), ego_box(states[k, step])
            strayed[step] = 0.0
            lane = holder(roads.outlines, roads.route, box[0], box[1], lane)
            if lane >= 0 or (not in_junctions and in_intersection(roads, box[0], box[1])):
                continue
            strayed[step] = math.sqrt((box[0] - before[0]) ** 2 + (box[1] - before[1]) ** 2)
            total = 0.0
            for earlier in range(max(0, step + 1 - _WINDOW), step + 1):
                total += strayed[earlier]
            worst, first = max(worst, total), step if first < 0 and total >= _HALVED else first
        if first >= 0:
            value, limit = (0.5, _HALVED) if worst < _FAILED else (0.0, _FAILED)
            record(findings[k], value, first, NAN, NAN, worst, limit)
    return findings
