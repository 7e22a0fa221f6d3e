"""Savitzky-Golay filters as SciPy applies them, with polynomials fitted at the edges, and the devkit's rounding."""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from dawn_agent.scoring.jit import inner
from dawn_agent.scoring.linear import product, solve
from dawn_agent.scoring.vehicle import STEP


class Filter(NamedTuple):
    """A banded matrix: input j adds `weights[j, i]` of itself to each output i in `range(*spans[j])`."""

    weights: np.ndarray  # (N, N)
    spans: np.ndarray  # (N, 2)


@cache
def savgol(samples: int, window: int, order: int = 2, derivative: int = 0) -> Filter:
    """For signals of `samples` values, STEP apart. An even window shifts the interior by half a step."""
    middle, powers, outputs = (window - 1) / 2, np.arange(order + 1), np.arange(samples)
    basis = (np.arange(window) - middle)[:, None] ** powers
    coefficients = solve(product(basis.T, basis), basis.T)
    first = np.clip(outputs - (window - 1) // 2, 0, samples - window)
    at_edge = (outputs < window // 2) | (outputs >= samples - window // 2)
    position = np.where(at_edge, outputs - first - middle, 0.0)[:, None]
    factors = np.array([math.perm(power, derivative) for power in range(order + 1)]) / STEP**derivative
    weights, used = np.zeros((samples, samples)), np.zeros((samples, samples), bool)
    cells = first[:, None] + np.arange(window), outputs[:, None]
    weights[cells] = product(factors * position ** np.maximum(powers - derivative, 0), coefficients)
    used[cells] = True
    return Filter(weights, np.column_stack([used.argmax(1), samples - used[:, ::-1].argmax(1)]).astype(np.uint64))


@inner
def apply(matrix: Filter, signal: np.ndarray, out: np.ndarray) -> None:
    """Filters `signal` (N,) into `out` (N,), rounded to eight decimals."""
    for i in range(len(out)):
        out[i] = 0.0
    for j in range(len(signal)):
        value = signal[j]
        for i in range(matrix.spans[j, 0], matrix.spans[j, 1]):
            out[i] += matrix.weights[j, i] * value
    for i in range(len(out)):
        out[i] = np.rint(out[i] * 1e8) / 1e8
