"""Paths of poses, measured by the arc length from their start."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dawn_agent.scoring.boxes import NOWHERE, apart, bounds_of, store, wrap
from dawn_agent.scoring.jit import inline, inner, kernel

CHUNK = 16  # segments that share bounds


class Polyline(NamedTuple):
    poses: np.ndarray  # (M, 3) world frame; points may repeat
    arcs: np.ndarray  # (M,) m
    chunks: np.ndarray  # (C, 4) bounds


def polyline_of(poses: np.ndarray) -> Polyline:
    return Polyline(poses, *_measure(poses))


@kernel
def _measure(poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    arcs, chunks = np.zeros(len(poses)), np.empty(((len(poses) + CHUNK - 2) // CHUNK, 4))
    for i in range(1, len(poses)):
        arcs[i] = arcs[i - 1] + math.sqrt((poses[i, 0] - poses[i - 1, 0]) ** 2 + (poses[i, 1] - poses[i - 1, 1]) ** 2)
    for chunk in range(len(chunks)):
        b = NOWHERE
        for i in range(chunk * CHUNK, min((chunk + 1) * CHUNK + 1, len(poses))):
            b = min(b[0], poses[i, 0]), min(b[1], poses[i, 1]), max(b[2], poses[i, 0]), max(b[3], poses[i, 1])
        store(chunks[chunk], b)
    return arcs, chunks


@inner
def project(line: Polyline, x: float, y: float, reach: float) -> tuple[float, float]:
    """The arc and the distance of the first nearest point. The distance is infinite if it exceeds `reach`."""
    poses, arc, least = line.poses, 0.0, math.inf
    if reach == math.inf:
        for i in range(0, len(poses), CHUNK):
            reach = min(reach, math.sqrt((poses[i, 0] - x) ** 2 + (poses[i, 1] - y) ** 2) + 1e-6)
    for chunk in range(len(line.chunks)):
        if apart(bounds_of(line.chunks[chunk]), (x, y, x, y), reach):
            continue
        for i in range(chunk * CHUNK, min((chunk + 1) * CHUNK, len(poses) - 1)):
            dx, dy = poses[i + 1, 0] - poses[i, 0], poses[i + 1, 1] - poses[i, 1]
            px, py = x - poses[i, 0], y - poses[i, 1]
            along, squared_length = px * dx + py * dy, dx * dx + dy * dy
            share = 0.0 if along <= 0 else 1.0 if along >= squared_length else along / squared_length
            squared = (px - share * dx) ** 2 + (py - share * dy) ** 2
            if squared < least:
                arc, least = line.arcs[i] + share * (line.arcs[i + 1] - line.arcs[i]), squared
    return arc, math.sqrt(least) if least <= reach**2 else math.inf


@inline
def segment_at(knots: np.ndarray, value: float) -> int:
    """The i with knots[i] < value <= knots[i + 1], or the first or last segment for a value beyond them."""
    low, high = 0, len(knots) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if knots[middle] < value else (low, middle)
    return low


@inline
def between(first: np.ndarray, second: np.ndarray, offset: float, span: float) -> tuple[float, float, float]:
    """The pose `offset` along a span between two poses, turning the short way."""
    x, y = (second[0] - first[0]) / span * offset + first[0], (second[1] - first[1]) / span * offset + first[1]
    return x, y, wrap(wrap(second[2] - first[2]) / span * offset + first[2])


@inner
def pose_at(poses: np.ndarray, knots: np.ndarray, value: float) -> tuple[float, float, float]:
    """Interpolates poses (M, 3) over arcs or times (M,), and holds the ends."""
    value = min(max(value, knots[0]), knots[-1])
    i = segment_at(knots, value)
    return between(poses[i], poses[i + 1], value - knots[i], knots[i + 1] - knots[i])
