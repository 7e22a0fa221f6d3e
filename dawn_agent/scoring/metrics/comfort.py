"""C and HC: six smoothed signals stay strictly within limits. HC puts the logged past before the rollout."""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from dawn_agent.scoring.boxes import wrap
from dawn_agent.scoring.filters import Filter, apply, savgol
from dawn_agent.scoring.jit import inner, kernel
from dawn_agent.scoring.metrics.finding import NAN, passes, record
from dawn_agent.scoring.protocols import ComfortRule
from dawn_agent.scoring.vehicle import AX, AXLE_TO_CENTRE, AY, HEADING, STEPS, YAW_ACCELERATION, YAW_RATE

# "Jerk" is the rate of the acceleration's magnitude. Lateral acceleration has no centripetal term.
SIGNALS = (
    "longitudinal acceleration",
    "lateral acceleration",
    "jerk",
    "longitudinal jerk",
    "yaw rate",
    "yaw acceleration",
)
_LOW, _HIGH = (-4.05, -4.89, -8.37, -4.13, -0.95, -1.93), (2.40, 4.89, 8.37, 4.13, 0.95, 1.93)


class Filters(NamedTuple):
    acceleration: Filter
    smoothing: Filter  # before a jerk
    jerk: Filter
    yaw_rate: Filter
    yaw_acceleration: Filter


@cache
def filters_for(samples: int, rule: ComfortRule, yaw_order: int) -> Filters:
    """The yaw filters always span five samples: the devkit ignores the window that it is given for them."""
    return Filters(
        savgol(samples, rule.acceleration_window),
        savgol(samples, 8),
        savgol(samples, rule.jerk_window, derivative=1),
        savgol(samples, 5, derivative=1),
        savgol(samples, 5, yaw_order, derivative=2),
    )


def comfort(states: np.ndarray, past: np.ndarray, rule: ComfortRule) -> np.ndarray:
    """States (K, STEPS, STATE) after `past` (P, STATE) to findings (K, 6): one of SIGNALS, its peak and its limit.

    A violation in the past has a negative step.
    """
    return _comfort(states, past, filters_for(len(past) + STEPS, rule, 3), AXLE_TO_CENTRE * rule.at_centre)


@inner
def unwrap(headings: np.ndarray) -> None:
    for i in range(1, len(headings)):
        headings[i] = headings[i - 1] + wrap(headings[i] - headings[i - 1])


@inner
def _check(finding: np.ndarray, signal: int, values: np.ndarray) -> None:
    first, peak, limit = -1, 0.0, 1.0
    for i in range(len(values)):
        if not _LOW[signal] < values[i] < _HIGH[signal]:
            bound = _LOW[signal] if values[i] < 0 else _HIGH[signal]
            first = i if first < 0 else first
            if values[i] / bound > peak / limit:
                peak, limit = values[i], bound
    if first >= 0:
        record(finding, 0.0, first - (len(values) - STEPS), signal, NAN, peak, limit)


@kernel
def _comfort(states: np.ndarray, past: np.ndarray, filters: Filters, lever: float) -> np.ndarray:
    findings, rows = passes(len(states)), np.empty((6, len(past) + STEPS))
    forward, lateral, magnitude, heading, smooth, out = rows[0], rows[1], rows[2], rows[3], rows[4], rows[5]
    for k in range(len(states)):
        for i in range(len(out)):
            state = past[i] if i < len(past) else states[k, i - len(past)]
            forward[i] = state[AX] + lever * state[YAW_RATE] ** 2 + lever * state[YAW_ACCELERATION]
            lateral[i], heading[i] = state[AY], state[HEADING]
            magnitude[i] = math.sqrt(state[AX] ** 2 + state[AY] ** 2)
        unwrap(heading)
        for signal in range(len(SIGNALS)):
            if signal < 2:
                apply(filters.acceleration, lateral if signal else forward, out)
            elif signal < 4:
                apply(filters.smoothing, magnitude if signal == 2 else forward, smooth)
                apply(filters.jerk, smooth, out)
            else:
                apply(filters.yaw_rate if signal == 4 else filters.yaw_acceleration, heading, out)
            _check(findings[k], signal, out)
    return findings
