"""The Intelligent Driver Model, which drives both the reference plan and reactive traffic."""

from __future__ import annotations

import math
from typing import NamedTuple

from dawn_agent.scoring.jit import inner

HEADWAY, _LEAST_GAP = 1.5, 1.0  # s, m


class Driver(NamedTuple):
    acceleration: float  # m/s², the most
    braking: float
    exponent: float


@inner
def idm_acceleration(driver: Driver, speed: float, target: float, gap: float, lead_speed: float) -> float:
    closing = speed * (speed - lead_speed) / (2 * math.sqrt(driver.acceleration * driver.braking))
    crowding = (_LEAST_GAP + speed * HEADWAY + closing) / max(gap, _LEAST_GAP)
    wanted = driver.acceleration * (1 - (speed / target) ** driver.exponent - crowding**2)
    return min(max(wanted, -driver.braking), driver.acceleration)
