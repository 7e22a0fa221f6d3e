"""A stretch of a rail, widened to a vehicle's width, as a chain of boxes."""

from __future__ import annotations

import math

import numpy as np

from dawn_agent.scoring.boxes import NOWHERE, Bounds, Box, apart, box_of, enclosing, gap, overlap, store, touch
from dawn_agent.scoring.jit import inline, inner
from dawn_agent.scoring.polylines import segment_at

PIECE = 10  # numbers that describe a piece: its box, then its bounds


@inline
def put(pieces: np.ndarray, row: int, box: Box) -> None:
    store(pieces[row], box + enclosing(NOWHERE, box))


@inline
def _reach(piece: np.ndarray) -> Bounds:
    return piece[6], piece[7], piece[8], piece[9]


@inner
def lay_strip(poses: np.ndarray, arcs: np.ndarray, start: float, end: float, half_width: float, out: np.ndarray) -> int:
    """Writes the pieces between two arcs into `out`, and returns their count: at most twice the rail's points.

    The ends are flat. A box across each bend fills the wedge on its outside. As in the devkit, a stretch that starts
    at the rail's very end is its last segment, and one that ends at its very start is its first.
    """
    if start >= arcs[-1]:
        start = arcs[-2]
    if end <= arcs[0]:
        end = arcs[1]
    count, cos, sin = 0, 0.0, 0.0
    for i in range(segment_at(arcs, start), segment_at(arcs, end) + 1):
        low, high = max(start, arcs[i]), min(end, arcs[i + 1])
        if high <= low:
            continue
        x, y, length = poses[i, 0], poses[i, 1], arcs[i + 1] - arcs[i]
        next_cos, next_sin = (poses[i + 1, 0] - x) / length, (poses[i + 1, 1] - y) / length
        turn = math.sqrt((next_cos - cos) ** 2 + (next_sin - sin) ** 2) / 2  # the sine of half the bend
        if count and 1e-6 < turn < 0.99:
            level = math.sqrt(1 - turn**2)
            across = (cos + next_cos) / (2 * level), (sin + next_sin) / (2 * level)
            put(out, count, (x, y, across[0], across[1], half_width * turn, half_width * level))
            count += 1
        cos, sin, middle = next_cos, next_sin, (low + high) / 2 - arcs[i]
        put(out, count, (x + middle * cos, y + middle * sin, cos, sin, (high - low) / 2, half_width))
        count += 1
    return count


@inner
def strip_bounds(pieces: np.ndarray) -> Bounds:
    b = NOWHERE
    for piece in pieces:
        b = min(b[0], piece[6]), min(b[1], piece[7]), max(b[2], piece[8]), max(b[3], piece[9])
    return b


@inner
def strips_touch(one: np.ndarray, other: np.ndarray, other_bounds: Bounds) -> bool:
    for a in one:
        if overlap(_reach(a), other_bounds):
            for b in other:
                if overlap(_reach(a), _reach(b)) and touch(box_of(a), box_of(b)):
                    return True
    return False


@inner
def strips_gap(one: np.ndarray, other: np.ndarray, other_bounds: Bounds, most: float) -> float:
    """The distance between two strips, or `most` if that is less. A leader is nearest to the end of `one`."""
    for a in one[::-1]:
        if most > 0 and not apart(_reach(a), other_bounds, most):
            for b in other:
                if not apart(_reach(a), _reach(b), most):
                    most = min(most, gap(box_of(a), box_of(b)))
    return most
