"""LK: the car's centre does not stay away from the route's one centre line. A lane change can fail it."""

from __future__ import annotations

import math

import numpy as np

from dawn_agent.scoring.jit import kernel
from dawn_agent.scoring.metrics.finding import NAN, passes, record
from dawn_agent.scoring.polylines import Polyline, project
from dawn_agent.scoring.roads import Roads, in_intersection
from dawn_agent.scoring.vehicle import STEPS, ego_box

_LIMIT, _PATIENCE = 0.5, 20  # m; samples in a row


@kernel
def lane_keeping(states: np.ndarray, centreline: Polyline, roads: Roads) -> np.ndarray:
    """States (K, STEPS, STATE) to findings (K, 6): the distance when patience ran out, against the limit.

    Samples in an intersection neither count nor end a run.
    """
    findings = passes(len(states))
    for k in range(len(states)):
        run = 0
        for step in range(STEPS):
            if run + STEPS - step < _PATIENCE:
                break
            x, y = ego_box(states[k, step])[:2]
            if not in_intersection(roads, x, y):
                run = run + 1 if project(centreline, x, y, _LIMIT)[1] > _LIMIT else 0
            if run == _PATIENCE:
                record(findings[k], 0.0, step, NAN, NAN, project(centreline, x, y, math.inf)[1], _LIMIT)
                break
    return findings
