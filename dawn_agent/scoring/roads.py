"""The map around a scene, and where the car is on it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dawn_agent.data.maps import Layer
from dawn_agent.scoring.boxes import Box, corner
from dawn_agent.scoring.jit import inner
from dawn_agent.scoring.outlines import NO_AREA, Outlines, contains, holder

_DRIVABLE = np.isin(list(Layer), [Layer.ROADBLOCK, Layer.INTERSECTION, Layer.CARPARK])  # connectors are not
_LANES = np.isin(list(Layer), [Layer.LANE, Layer.LANE_CONNECTOR])


class Roads(NamedTuple):
    """Rows of `outlines`, by their role. Each polygon is tested alone, so a point on a seam is in neither."""

    outlines: Outlines
    drivable: np.ndarray
    lanes: np.ndarray  # lane connectors too
    route: np.ndarray  # the lanes of the repaired route
    intersections: np.ndarray


class Lights(NamedTuple):
    areas: np.ndarray  # (L,) lane connectors, as rows of the roads' outlines
    red: np.ndarray  # (L, STEPS) bool


def roads_of(outlines: Outlines, areas: np.ndarray, layers: np.ndarray, on_route: np.ndarray) -> Roads:
    """From the rows near a scene (N,), with each one's Layer and whether it is a lane of the route."""
    areas = areas.astype(np.int64)
    junctions = areas[layers == Layer.INTERSECTION.value]
    return Roads(outlines, areas[_DRIVABLE[layers]], areas[_LANES[layers]], areas[on_route], junctions)


@inner
def in_intersection(roads: Roads, x: float, y: float) -> bool:
    return holder(roads.outlines, roads.intersections, x, y, NO_AREA) >= 0


@inner
def out_of_lane(roads: Roads, box: Box) -> bool:
    """Whether a corner is off the road, or the corners lie in several lanes of which none holds all four."""
    for index in range(4):
        x, y = corner(box, index)
        if holder(roads.outlines, roads.drivable, x, y, NO_AREA) < 0:
            return True
    entered = 0
    for lane in roads.lanes:
        held = 0
        for index in range(4):
            x, y = corner(box, index)
            held += contains(roads.outlines, lane, x, y)
        if held == 4:
            return False
        entered += held > 0
    return entered > 1
