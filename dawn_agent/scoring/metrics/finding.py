"""What every metric returns: a row for each plan, holding its sub-score and the evidence of a failure."""

from __future__ import annotations

import math

import numpy as np

from dawn_agent.scoring.boxes import store
from dawn_agent.scoring.jit import inline, kernel

# The sub-score; the step of the first violation; what it concerns (a track, corner, light or signal) and of which
# kind it is; a measured quantity and what that is held against. Each metric says which it fills; the rest are NaN.
VALUE, STEP, SUBJECT, KIND, MEASURED, AGAINST = range(6)
NAN = math.nan


@kernel
def passes(count: int) -> np.ndarray:
    findings = np.full((count, 6), NAN)
    for k in range(count):
        findings[k, VALUE] = 1.0
    return findings


@inline
def record(
    finding: np.ndarray, value: float, step: int, subject: float, kind: float, measured: float, against: float
) -> None:
    """Keeps the worst violation, and of equally bad ones the first."""
    if value < finding[VALUE] or (value == finding[VALUE] and step < finding[STEP]):
        store(finding, (value, float(step), float(subject), float(kind), measured, against))
