"""EP: metres along the route's centre line, as a share of the best compliant progress."""

from __future__ import annotations

import math

import numpy as np

from dawn_agent.scoring.jit import kernel
from dawn_agent.scoring.metrics.finding import AGAINST, MEASURED, VALUE, passes
from dawn_agent.scoring.polylines import Polyline, project
from dawn_agent.scoring.vehicle import ego_box

_LEAST = 5.0  # m; where the best is no more than this, progress is not judged


@kernel
def metres_gained(states: np.ndarray, centreline: Polyline) -> np.ndarray:
    """States (K, STEPS, STATE), which share their first, to (K,) metres of the box's centre, never negative."""
    metres, start = np.empty(len(states)), 0.0
    for k in range(-1, len(states)):
        x, y = ego_box(states[0, 0] if k < 0 else states[k, -1])[:2]
        arc = project(centreline, x, y, math.inf)[0]
        if k < 0:
            start = arc
        else:
            metres[k] = max(arc - start, 0.0)
    return metres


@kernel
def progress(metres: np.ndarray, multipliers: np.ndarray, rivals: np.ndarray, scaled: bool) -> np.ndarray:
    """Findings (K, 6): a plan's metres against its rival's, which are already scaled by the rival's multipliers.

    In v1 (`scaled`) a plan's own multipliers scale its metres too.
    """
    findings = passes(len(metres))
    for k in range(len(metres)):
        best = max(metres[k] * multipliers[k], rivals[k])
        if best > _LEAST:
            findings[k, VALUE] = min(metres[k] * (multipliers[k] if scaled else 1.0) / best, 1.0)
        elif scaled and multipliers[k] == 0:
            findings[k, VALUE] = 0.0
        findings[k, MEASURED], findings[k, AGAINST] = metres[k], rivals[k]
    return findings
