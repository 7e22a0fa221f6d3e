"""How every driver in the town chooses an acceleration (m/s²)."""

from __future__ import annotations

import math

import numpy as np

from dawn_agent.town.actors import TICK
from dawn_agent.town.road import STEP, Road

ACCELERATION, BRAKING, HARD_BRAKING, JERK = 1.7, 1.7, 3.6, 3.5
HEADWAY, STANDING_GAP = 1.4, 5.0  # s and m behind another car
LINE_GAP = 3.5  # m before a stop line, from where the camera still sees it


def cruising(speed: float, wanted: float) -> float:
    return min(ACCELERATION, 1.2 * (wanted - speed))


def slowing(speed: float, distance: float, final: float = 0.0) -> float:
    """Follow the curve of steady braking that reaches the speed `final` after `distance`."""
    if distance < 0.2:
        return cruising(speed, final) if final else -BRAKING - speed
    allowed = math.sqrt(final**2 + 2 * BRAKING * distance)
    return 1.2 * (allowed - speed) - BRAKING * speed / allowed


def following(speed: float, gap: float, lead_speed: float) -> float:
    """The interaction term of the intelligent driver model."""
    closing = speed * (speed - lead_speed) / (2 * math.sqrt(ACCELERATION * BRAKING))
    wanted = STANDING_GAP + max(0.0, speed * HEADWAY + closing)
    return 1.3 * ACCELERATION * (1 - (wanted / max(gap, 0.1)) ** 2)


def bend_speeds(road: Road, d: float, direction: int = 1) -> list[float]:
    """For each sample of the road, the highest speed from which the bends ahead can be taken after gentle braking."""
    squares = road.safe_speeds(d)[::direction] ** 2
    slack = 2 * 1.1 * STEP * np.arange(len(squares))
    return np.sqrt(np.minimum.accumulate((squares + slack)[::-1])[::-1] - slack)[::direction].tolist()


def advanced(speed: float, acceleration: float, wanted: float) -> tuple[float, float]:
    """Speed and acceleration a tick later, within the limits on braking and jerk. Nobody reverses."""
    acceleration += min(max(max(wanted, -HARD_BRAKING) - acceleration, -JERK * TICK), JERK * TICK)
    acceleration = max(acceleration, -speed / (2 * TICK))
    return speed + acceleration * TICK, acceleration
