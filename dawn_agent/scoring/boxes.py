"""Oriented boxes and axis-aligned bounds, as tuples, in metres. A segment is a box of no width."""

from __future__ import annotations

import math

import numpy as np

from dawn_agent.scoring.jit import inline, inner

Box = tuple[float, float, float, float, float, float]  # centre x, y; cos, sin of the heading; half length, half width
Bounds = tuple[float, float, float, float]  # least x, y; greatest x, y
NOWHERE = (math.inf, math.inf, -math.inf, -math.inf)
CORNERS = ("front left", "rear left", "rear right", "front right")


@inline
def wrap(angle: float) -> float:
    """Into [-pi, pi]."""
    return angle if abs(angle) <= math.pi else angle - 2 * math.pi * np.rint(angle / (2 * math.pi))


@inline
def box_of(row: np.ndarray) -> Box:
    return row[0], row[1], row[2], row[3], row[4], row[5]


@inline
def bounds_of(row: np.ndarray) -> Bounds:
    return row[0], row[1], row[2], row[3]


@inline
def store(row: np.ndarray, values: tuple[float, ...]) -> None:
    for column in range(len(values)):
        row[column] = values[column]


@inner
def segment_box(x1: float, y1: float, x2: float, y2: float, half_width: float) -> Box:
    length = math.sqrt((x2 - x1) ** 2 + (y2 - y1) ** 2)
    if length == 0:
        return x1, y1, 1.0, 0.0, 0.0, 0.0
    return (x1 + x2) / 2, (y1 + y2) / 2, (x2 - x1) / length, (y2 - y1) / length, length / 2, half_width


@inline
def advanced(box: Box, distance: float) -> Box:
    x, y, cos, sin, half_length, half_width = box
    return x + distance * cos, y + distance * sin, cos, sin, half_length, half_width


@inline
def corner(box: Box, index: int) -> tuple[float, float]:
    """In the order of CORNERS."""
    x, y, cos, sin, half_length, half_width = box
    forward = half_length if index == 0 or index == 3 else -half_length
    left = half_width if index < 2 else -half_width
    return x + (forward * cos - left * sin), y + (forward * sin + left * cos)


@inline
def touch(a: Box, b: Box) -> bool:
    """Whether no axis separates two boxes. Contact counts. A box whose x is NaN touches nothing."""
    dx, dy = b[0] - a[0], b[1] - a[1]
    along, across = abs(a[2] * b[2] + a[3] * b[3]), abs(a[2] * b[3] - a[3] * b[2])
    return (
        abs(dy * a[2] - dx * a[3]) <= a[5] + b[4] * across + b[5] * along
        and abs(dx * a[2] + dy * a[3]) <= a[4] + b[4] * along + b[5] * across
        and abs(dy * b[2] - dx * b[3]) <= b[5] + a[4] * across + a[5] * along
        and abs(dx * b[2] + dy * b[3]) <= b[4] + a[4] * along + a[5] * across
    )


@inline
def _squared_distance(box: Box, point: tuple[float, float]) -> float:
    dx, dy = point[0] - box[0], point[1] - box[1]
    forward, left = abs(dx * box[2] + dy * box[3]) - box[4], abs(dy * box[2] - dx * box[3]) - box[5]
    return max(forward, 0.0) ** 2 + max(left, 0.0) ** 2


@inner
def gap(a: Box, b: Box) -> float:
    """The distance between two boxes."""
    if touch(a, b):
        return 0.0
    least = math.inf
    for index in range(4):
        least = min(least, _squared_distance(a, corner(b, index)), _squared_distance(b, corner(a, index)))
    return math.sqrt(least)


@inline
def enclosing(bounds: Bounds, box: Box) -> Bounds:
    """Bounds grown to hold a box."""
    x, y, cos, sin, half_length, half_width = box
    dx, dy = half_length * abs(cos) + half_width * abs(sin), half_length * abs(sin) + half_width * abs(cos)
    return min(bounds[0], x - dx), min(bounds[1], y - dy), max(bounds[2], x + dx), max(bounds[3], y + dy)


@inline
def overlap(a: Bounds, b: Bounds) -> bool:
    return a[0] <= b[2] and b[0] <= a[2] and a[1] <= b[3] and b[1] <= a[3]


@inline
def apart(a: Bounds, b: Bounds, distance: float) -> bool:
    """Whether two bounds are more than a distance from each other."""
    return max(a[0] - b[2], b[0] - a[2], 0.0) ** 2 + max(a[1] - b[3], b[1] - a[3], 0.0) ** 2 > distance**2
