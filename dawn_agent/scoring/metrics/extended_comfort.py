"""EC: the rollouts of two consecutive scenes move alike where they overlap."""

from __future__ import annotations

import math

import numpy as np

from dawn_agent.scoring.filters import apply
from dawn_agent.scoring.jit import kernel
from dawn_agent.scoring.metrics.comfort import Filters, filters_for, unwrap
from dawn_agent.scoring.metrics.finding import NAN, passes, record
from dawn_agent.scoring.protocols import V2
from dawn_agent.scoring.vehicle import AX, AY, HEADING, STEPS

SIGNALS = ("acceleration", "jerk", "yaw rate", "yaw acceleration")
_LIMITS = (0.7, 0.5, 0.1, 0.1)  # on the root mean square of the difference


def motion_of(states: np.ndarray) -> np.ndarray:
    """All that EC needs of rollouts (K, STEPS, STATE): (K, 2, STEPS) the acceleration's magnitude and the heading."""
    return np.stack([np.hypot(states[..., AX], states[..., AY]), states[..., HEADING]], axis=1)


def extended_comfort(now: np.ndarray, previous: np.ndarray, shift: int) -> np.ndarray:
    """Motions (K, 2, STEPS), `shift` steps apart, to findings (K, 6): one of SIGNALS, its difference and its limit.

    Both are trimmed to the overlap before filtering.
    """
    pairs = np.stack([now[..., : STEPS - shift], previous[..., shift:]], axis=1)
    return _compare(pairs, filters_for(STEPS - shift, V2.comfort, 2))


@kernel
def _compare(pairs: np.ndarray, filters: Filters) -> np.ndarray:
    findings, signals = passes(len(pairs)), np.empty((2, len(SIGNALS), pairs.shape[-1]))
    for k in range(len(pairs)):
        for side in range(2):
            heading, out = pairs[k, side, 1], signals[side]
            unwrap(heading)
            apply(filters.smoothing, pairs[k, side, 0], out[0])
            apply(filters.jerk, out[0], out[1])
            apply(filters.yaw_rate, heading, out[2])
            apply(filters.yaw_acceleration, heading, out[3])
        for signal in range(len(SIGNALS)):
            total = 0.0
            for i in range(pairs.shape[-1]):
                total += (signals[0, signal, i] - signals[1, signal, i]) ** 2
            difference = math.sqrt(total / pairs.shape[-1])
            if difference > _LIMITS[signal]:
                record(findings[k], 0.0, 0, signal, NAN, difference, _LIMITS[signal])
    return findings
