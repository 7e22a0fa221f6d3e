"""TLC: the car touches no lane connector of the route while it shows red, even one that it started in."""

from __future__ import annotations

import numpy as np

from dawn_agent.scoring.jit import kernel
from dawn_agent.scoring.metrics.finding import NAN, passes, record
from dawn_agent.scoring.outlines import Outlines, meets
from dawn_agent.scoring.roads import Lights
from dawn_agent.scoring.vehicle import STEPS, ego_box, speed_of


@kernel
def traffic_light(states: np.ndarray, lights: Lights, outlines: Outlines) -> np.ndarray:
    """States (K, STEPS, STATE) to findings (K, 6): the light, and the ego's speed."""
    findings = passes(len(states))
    for k in range(len(states)):
        for light in range(len(lights.areas)):
            for step in range(STEPS):
                if lights.red[light, step] and meets(outlines, lights.areas[light], ego_box(states[k, step])):
                    record(findings[k], 0.0, step, light, NAN, speed_of(states[k, step]), NAN)
                    break
    return findings
