"""DAC: all four corners stay on the road. The edges between them are not tested."""

from __future__ import annotations

import math

import numpy as np

from dawn_agent.scoring.boxes import corner
from dawn_agent.scoring.jit import kernel
from dawn_agent.scoring.metrics.finding import NAN, VALUE, passes, record
from dawn_agent.scoring.outlines import distance, holder
from dawn_agent.scoring.roads import Roads
from dawn_agent.scoring.vehicle import STEPS, ego_box


@kernel
def drivable_area(states: np.ndarray, roads: Roads) -> np.ndarray:
    """States (K, STEPS, STATE) to findings (K, 6): the first corner to leave, as one of CORNERS."""
    findings, areas = passes(len(states)), np.full(4, -1)
    for k in range(len(states)):
        for step in range(STEPS):
            box = ego_box(states[k, step])
            for index in range(4):
                x, y = corner(box, index)
                areas[index] = holder(roads.outlines, roads.drivable, x, y, areas[index])
                if areas[index] < 0:
                    record(findings[k], 0.0, step, index, NAN, NAN, NAN)
            if findings[k, VALUE] == 0:
                break
    return findings


@kernel
def depth_off_road(states: np.ndarray, index: int, roads: Roads) -> float:
    """The furthest that one corner gets from the road in a rollout (STEPS, STATE), in m."""
    deepest, nearest = 0.0, 0
    for state in states:
        x, y = corner(ego_box(state), index)
        depth, first = math.inf, nearest
        for turn in range(len(roads.drivable)):  # starting from the last nearest area rules most others out
            row = (first + turn) % len(roads.drivable)
            found = distance(roads.outlines, roads.drivable[row], (x, y, 1.0, 0.0, 0.0, 0.0), depth)
            if found < depth:
                depth, nearest = found, row
            if depth <= deepest:
                break
        deepest = max(deepest, depth)
    return deepest
