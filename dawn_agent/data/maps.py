"""A city's road map. Every polygon is an "area", known by its row; coordinates are projected metres."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely

from dawn_agent.data.cache import Cache
from dawn_agent.data.logs import expecting
from dawn_agent.errors import DawnError, listed

MAP_VERSION = "nuplan-maps-v1.0"


class Layer(IntEnum):
    ROADBLOCK = 0
    ROADBLOCK_CONNECTOR = 1
    LANE = 2
    LANE_CONNECTOR = 3
    INTERSECTION = 4
    CARPARK = 5


@dataclass(frozen=True)
class MapArrays:
    """A areas, layer after layer, each layer in the file's order. Rows are -1 where there is none."""

    ids: np.ndarray  # (A,) nuPlan's feature ids
    layers: np.ndarray  # (A,) Layer
    parents: np.ndarray  # (A,) the block of a lane or lane connector
    ends: np.ndarray  # (A, 2) what comes before and after a connector of either kind
    ranks: np.ndarray  # (A,) the outline's place in its table, by which the devkit breaks ties
    speed_limits: np.ndarray  # (A,) m/s, NaN where there is none
    wkb: np.ndarray  # the polygons, joined
    wkb_starts: np.ndarray  # (A + 1,)
    line_points: np.ndarray  # (M, 2) the baselines of lanes and lane connectors, joined
    line_starts: np.ndarray  # (A + 1,)


def map_file(maps_root: Path, city: str) -> Path:
    index = maps_root / f"{MAP_VERSION}.json"
    if not index.is_file():
        raise DawnError(f"No maps: {index} does not exist. Set NUPLAN_MAPS_ROOT to the folder of nuPlan's maps.")
    city = "us-nv-las-vegas-strip" if city == "las_vegas" else city
    with expecting("an index of nuPlan's maps", index):
        cities = json.loads(index.read_bytes())
        if city not in cities:
            raise DawnError(f"{index} has no map {city!r}, only {listed(cities)}.")
        path = maps_root / city / cities[city]["version"] / "map.gpkg"
    if not path.is_file():
        raise DawnError(f"The map {path} does not exist.")
    return path


class RoadMap:
    """Geometry and topology. What only preparing a scene needs is built on first use."""

    def __init__(self, path: Path, digest: str, cache: Cache) -> None:
        def read() -> MapArrays:
            from dawn_agent.data.geopackage import read_map  # GDAL and PROJ are slow to import

            return read_map(path)

        self.path = path
        self.arrays = cache.get(MapArrays, digest, read)
        wkb, starts = self.arrays.wkb.tobytes(), self.arrays.wkb_starts.tolist()
        blobs = np.array([wkb[start:stop] or None for start, stop in zip(starts, starts[1:])], object)
        self.polygons: np.ndarray = shapely.from_wkb(blobs)

    def baseline(self, lane: int) -> np.ndarray:
        """(M, 2) the centre line of a lane or lane connector."""
        points = self.arrays.line_points[self.arrays.line_starts[lane] : self.arrays.line_starts[lane + 1]]
        if len(points) < 2:
            raise DawnError(f"Lane {self.arrays.ids[lane]} of {self.path} has no baseline path.")
        return points

    def baseline_poses(self, lane: int) -> np.ndarray:
        """(M, 3) the baseline's points, each heading for the next; the last keeps the heading before it."""
        start = self.arrays.line_starts[lane]
        return self._line_poses[start : start + len(self.baseline(lane))]

    def baseline_length(self, lane: int) -> float:
        return np.sqrt(np.square(np.diff(self.baseline(lane), axis=0)).sum(1)).cumsum()[-1]

    @cached_property
    def _line_poses(self) -> np.ndarray:
        points, starts = self.arrays.line_points, self.arrays.line_starts
        steps = np.diff(points, axis=0, append=points[-1:])
        last = starts[1:][np.diff(starts) > 1] - 1
        steps[last] = steps[last - 1]
        return np.column_stack([points, np.arctan2(steps[:, 1], steps[:, 0])])

    def touching(self, geometry: shapely.Geometry, *layers: Layer) -> list[int]:
        """The areas of these layers that meet a geometry, in the map's order."""
        return [
            area
            for layer in layers
            for area in sorted(self.tree(layer).query(geometry, predicate="intersects").tolist())
        ]

    def tree(self, layer: Layer) -> shapely.STRtree:
        """A spatial index of one layer, whose answers are area rows."""
        if layer not in self._trees:
            self._trees[layer] = shapely.STRtree(np.where(self.arrays.layers == layer, self.polygons, np.array(None)))
        return self._trees[layer]

    @cached_property
    def _trees(self) -> dict[Layer, shapely.STRtree]:
        return {}

    @cached_property
    def block_of_id(self) -> dict[int, int]:
        """A roadblock goes before a connector with the same id."""
        rows = np.flatnonzero(self.arrays.layers <= Layer.ROADBLOCK_CONNECTOR)[::-1]
        return dict(zip(self.arrays.ids[rows].tolist(), rows.tolist()))

    @cached_property
    def lanes_of(self) -> dict[int, list[int]]:
        lanes = defaultdict(list)
        for lane, block in enumerate(self.arrays.parents.tolist()):
            if block >= 0:
                lanes[block].append(lane)
        return lanes

    @cached_property
    def successors(self) -> dict[int, list[int]]:
        """Of blocks among blocks, and of lanes among lanes."""
        return _edges(self.arrays.ends)

    @cached_property
    def predecessors(self) -> dict[int, list[int]]:
        return _edges(self.arrays.ends[:, ::-1])


def _edges(ends: np.ndarray) -> dict[int, list[int]]:
    edges = defaultdict(list)
    for connector, (before, after) in enumerate(ends.tolist()):
        if before >= 0:
            edges[before].append(connector)
        if after >= 0:
            edges[connector].append(after)
    return edges
