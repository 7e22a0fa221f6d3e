"""Polygons, indexed so that a test looks only at the edges level with its point."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from dawn_agent.scoring.boxes import (
    NOWHERE,
    Box,
    apart,
    bounds_of,
    enclosing,
    gap,
    overlap,
    segment_box,
    touch,
)
from dawn_agent.scoring.jit import inline, inner, kernel

NO_AREA: Any = np.int64(-1)  # for a literal -1, numba would compile a function again


class Outlines(NamedTuple):
    """A polygons, each cut into as many horizontal bands as it has edges."""

    bounds: np.ndarray  # (A, 4)
    edges: np.ndarray  # (E, 4) x1, y1, x2, y2 of all rings, polygon after polygon
    starts: np.ndarray  # (A + 1,) each polygon's first edge, which is also its first band
    bands: np.ndarray  # (E + 1,) each band's first member
    members: np.ndarray  # the edges that reach into each band


def outlines_of(polygons: Sequence[Any] | np.ndarray) -> Outlines:
    """From shapely polygons or multipolygons; None is an empty one."""
    polygons = np.array(polygons, object)
    parts, polygon_of_part = shapely.get_parts(polygons, return_index=True)
    rings, part_of_ring = shapely.get_rings(parts, return_index=True)
    points, ring_of_point = shapely.get_coordinates(rings, return_index=True)
    first = np.flatnonzero(ring_of_point[1:] == ring_of_point[:-1])
    edges = np.hstack([points[first], points[first + 1]])
    starts = np.searchsorted(polygon_of_part[part_of_ring[ring_of_point[first]]], np.arange(len(polygons) + 1))
    bounds = shapely.bounds(polygons).reshape(-1, 4)
    return Outlines(bounds, edges, starts, *_index(bounds, edges, starts))


@inline
def _band(bounds: np.ndarray, starts: np.ndarray, area: int, y: float) -> int:
    count, low, high = starts[area + 1] - starts[area], bounds[area, 1], bounds[area, 3]
    if y >= high:
        return starts[area] + count - 1
    return starts[area] + (min(int((y - low) / (high - low) * count), count - 1) if y > low else 0)


@kernel
def _index(bounds: np.ndarray, edges: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    spans, bands = np.empty((len(edges), 2), np.int64), np.zeros(len(edges) + 1, np.int64)
    for area in range(len(bounds)):
        for edge in range(starts[area], starts[area + 1]):
            one, other = _band(bounds, starts, area, edges[edge, 1]), _band(bounds, starts, area, edges[edge, 3])
            spans[edge, 0], spans[edge, 1] = min(one, other), max(one, other) + 1
            for band in range(spans[edge, 0], spans[edge, 1]):
                bands[band] += 1
    for band in range(len(edges)):
        bands[band + 1] += bands[band]
    members = np.empty(bands[-1], np.int32)
    for edge in range(len(edges)):  # filling each band from its end leaves `bands` at the starts
        for band in range(spans[edge, 0], spans[edge, 1]):
            bands[band] -= 1
            members[bands[band]] = edge
    return bands, members


@inline
def contains(outlines: Outlines, area: int, x: float, y: float) -> bool:
    """Whether a point lies inside a polygon. Its boundary is outside."""
    bounds = outlines.bounds
    if not (bounds[area, 0] < x < bounds[area, 2] and bounds[area, 1] < y < bounds[area, 3]):
        return False
    band, inside = _band(bounds, outlines.starts, area, y), False
    for member in range(outlines.bands[band], outlines.bands[band + 1]):
        edge = outlines.edges[outlines.members[member]]
        x1, y1, x2, y2 = edge[0] - x, edge[1] - y, edge[2] - x, edge[3] - y
        side = x1 * y2 - x2 * y1
        if side == 0 and x1 * x2 <= 0 and y1 * y2 <= 0:
            return False
        inside ^= ((y1 > 0) != (y2 > 0)) & ((side > 0) == (y2 > y1))
    return inside


@inner
def holder(outlines: Outlines, areas: np.ndarray, x: float, y: float, guess: int) -> int:
    """One of `areas` that contains a point, or -1. `guess` is tried first."""
    for index in range(-1 if guess >= 0 else 0, len(areas)):
        area = guess if index < 0 else areas[index]
        if contains(outlines, area, x, y):
            return area
    return -1


@inline
def _edge_box(edge: np.ndarray) -> Box:
    return segment_box(edge[0], edge[1], edge[2], edge[3], 0.0)


@inner
def crosses(outlines: Outlines, area: int, box: Box) -> bool:
    """Whether a box touches a polygon's boundary."""
    reach = enclosing(NOWHERE, box)
    if not overlap(reach, bounds_of(outlines.bounds[area])):
        return False
    low = _band(outlines.bounds, outlines.starts, area, reach[1])
    high = _band(outlines.bounds, outlines.starts, area, reach[3])
    for member in range(outlines.bands[low], outlines.bands[high + 1]):
        edge = outlines.edges[outlines.members[member]]
        if min(edge[0], edge[2]) <= reach[2] and max(edge[0], edge[2]) >= reach[0] and touch(box, _edge_box(edge)):
            return True
    return False


@inner
def meets(outlines: Outlines, area: int, box: Box) -> bool:
    return contains(outlines, area, box[0], box[1]) or crosses(outlines, area, box)


@inner
def distance(outlines: Outlines, area: int, box: Box, most: float) -> float:
    """From a box to a polygon, or `most` if that is less."""
    reach = enclosing(NOWHERE, box)
    if apart(reach, bounds_of(outlines.bounds[area]), most):
        return most
    if contains(outlines, area, box[0], box[1]):
        return 0.0
    for index in range(outlines.starts[area], outlines.starts[area + 1]):
        x1, y1, x2, y2 = bounds_of(outlines.edges[index])
        if not apart(reach, (min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)), most):
            most = min(most, gap(box, segment_box(x1, y1, x2, y2, 0.0)))
    return most
