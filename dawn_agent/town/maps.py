"""Roads as the layers of a nuPlan map."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyogrio
import pyogrio.raw
import shapely

from dawn_agent.data.maps import MAP_VERSION
from dawn_agent.files import write_text
from dawn_agent.town.road import (
    AHEAD,
    BEHIND,
    LANE_WIDTH,
    LEFT,
    RIGHT,
    SPEED_LIMIT,
    Junction,
    Road,
    backwards,
    beside,
    lane_centre,
    thinned,
)

# The devkit knows these four names only, and opens all of them. Each has its UTM zone.
CITIES = {
    "us-nv-las-vegas-strip": "epsg:32611",
    "us-pa-pittsburgh-hazelwood": "epsg:32617",
    "us-ma-boston": "epsg:32619",
    "sg-one-north": "epsg:32648",
}
VERSION = "town"
_PLOT, _PLOTS_IN_ROW, _CORNER = 2000.0, 100, np.array([400_000.0, 1_000_000.0])  # m; no road is half a plot long
_TURN_LIMIT = 6.0  # m/s


def plot_centre(index: int) -> np.ndarray:
    """(2,) where a city's road of this number begins."""
    return _CORNER + _PLOT * np.array(divmod(index, _PLOTS_IN_ROW)[::-1])


@dataclass(frozen=True)
class Route:
    """What a log needs to know of its road's ids."""

    blocks: list[int]  # roadblocks and roadblock connectors, in the order driven
    signalled: list[list[int]]  # for each junction, the lane connectors that the ego's light governs


class _Block(NamedTuple):
    id: int
    lanes: list[int]


class CityMap:
    """Collects roads. Ids are unique over all layers, and do not depend on the roads that are added later."""

    def __init__(self, city: str) -> None:
        self.city = city
        self._rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._last_id = 0

    def add(self, road: Road) -> Route:
        stretches = [(self._block(road, line), self._block(road, backwards(line))) for line in road.stretches()]
        route = Route([stretches[0][0].id], [])
        for junction, before, after in zip(road.junctions, stretches, stretches[1:]):
            arms = {BEHIND: before, junction.exit: after[::-1]}  # each arm's blocks: inwards, outwards
            for arm in junction.side_arms:
                street = junction.side_street(arm)
                arms[arm] = self._block(road, backwards(street)), self._block(road, street)
            links = self._junction(road, junction, arms)
            route.blocks.extend([links[junction.exit].id, after[0].id])
            route.signalled.append([lane for link in links.values() for lane in link.lanes])
        self._row("carpark_areas", _band(road.line[-20:], -road.half_width, -road.half_width - 5))
        return route

    def _row(self, layer: str, geometry: shapely.Geometry, **columns: Any) -> int:
        self._last_id += 1
        self._rows[layer].append({"geometry": shapely.to_wkb(geometry), "fid": self._last_id, **columns})
        return self._last_id

    def _block(self, road: Road, line: np.ndarray) -> _Block:
        block = _Block(self._row("lane_groups_polygons", _band(line, 0, -road.half_width)), [])
        for lane in range(road.lanes):
            outline, columns = self._lane(line, lane)
            columns.update(lane_fid=self._last_id + 1, lane_group_fid=block.id, lane_index=lane)
            block.lanes.append(self._row("lanes_polygons", outline, speed_limit_mps=SPEED_LIMIT, **columns))
            self._row("baseline_paths", _path(line, lane), lane_fid=block.lanes[-1], lane_connector_fid=np.nan)
        return block

    def _lane(self, line: np.ndarray, lane: int) -> tuple[shapely.Polygon, dict[str, int]]:
        """A lane's outline, and the columns that name its boundaries."""
        edges = {"left_boundary_fid": -lane * LANE_WIDTH, "right_boundary_fid": -(lane + 1) * LANE_WIDTH}
        ids = {name: self._row("boundaries", shapely.linestrings(_edge(line, d))) for name, d in edges.items()}
        return _band(line, *edges.values()), ids

    def _junction(self, road: Road, junction: Junction, arms: dict[int, tuple[_Block, _Block]]) -> dict[int, _Block]:
        """Adds all twelve ways through, and returns the ego's three by their turn."""
        # A little larger, so that no crack is left between it and the arms.
        area = shapely.Polygon(junction.outline(road.half_width)).buffer(0.05, join_style="mitre")
        intersection = self._row("intersections", area)
        links = {}
        for arm in range(4):
            source = arms[arm][0]
            mouth = _band(junction.side_street(arm)[:3], road.lanes * LANE_WIDTH, 0)
            stop = self._row("stop_polygons", mouth, stop_polygon_type_fid=2)  # nuPlan's type for a traffic light
            for turn in (AHEAD, LEFT, RIGHT):
                line, target = junction.crossing(arm, turn), arms[(arm + 2 + turn) % 4][1]
                ends = {"from_lane_group_fid": source.id, "to_lane_group_fid": target.id}
                band = _band(line, 0, -road.lanes * LANE_WIDTH)
                link = _Block(self._row("lane_group_connectors", band, intersection_fid=intersection, **ends), [])
                for lane in range(road.lanes):
                    path = _path(line, lane)
                    connector = self._row(
                        "lane_connectors",
                        path,
                        exit_lane_fid=source.lanes[lane],
                        entry_lane_fid=target.lanes[lane],
                        lane_group_connector_fid=link.id,
                        speed_limit_mps=SPEED_LIMIT if turn == AHEAD else _TURN_LIMIT,
                        traffic_light_stop_line_fids=str(stop),
                    )
                    outline, edges = self._lane(line, lane)
                    self._row(
                        "gen_lane_connectors_scaled_width_polygons", outline, lane_connector_fid=connector, **edges
                    )
                    self._row("baseline_paths", path, lane_fid=np.nan, lane_connector_fid=connector)
                    link.lanes.append(connector)
                if arm == BEHIND:
                    links[turn] = link
        return links

    def write(self, maps_root: Path) -> Path:
        """Write the GeoPackage, and the index of all cities."""
        path, crs = maps_root / self.city / VERSION / "map.gpkg", CITIES[self.city]
        path.parent.mkdir(parents=True)
        before = {option: pyogrio.get_gdal_config_option(option) for option in _GDAL}
        pyogrio.set_gdal_config_options(_GDAL)
        try:
            meta = [np.array([text], object) for text in ("projectedCoordSystem", crs)]
            pyogrio.raw.write(str(path), None, meta, ["key", "value"], layer="meta", driver="GPKG")
            for layer, rows in self._rows.items():
                _write_layer(path, layer, rows, crs)
        finally:
            pyogrio.set_gdal_config_options(before)
        write_text(maps_root / f"{MAP_VERSION}.json", json.dumps({city: {"version": VERSION} for city in CITIES}))
        return path


_GDAL = {"OGR_CURRENT_DATE": "2000-01-01T00:00:00.000Z"}  # a GeoPackage otherwise records when it was written


def _write_layer(path: Path, layer: str, rows: list[dict[str, Any]], crs: str) -> None:
    names = [name for name in rows[0] if name != "geometry"]
    columns = [np.array([row[name] for row in rows]) for name in names]
    empty = [np.isnan(column) if column.dtype.kind == "f" else None for column in columns]
    columns = [np.nan_to_num(c).astype(np.int64) if name.endswith("fid") else c for name, c in zip(names, columns)]
    pyogrio.raw.write(
        str(path),
        np.array([row["geometry"] for row in rows], object),
        [column.astype(object) if column.dtype.kind == "U" else column for column in columns],
        names,
        field_mask=empty,
        layer=layer,
        driver="GPKG",
        geometry_type=shapely.from_wkb(rows[0]["geometry"]).geom_type,
        crs=crs,
        layer_options={"SPATIAL_INDEX": "NO"},
    )


def _edge(line: np.ndarray, d: float) -> np.ndarray:
    return shapely.get_coordinates(shapely.simplify(shapely.linestrings(beside(line, d)), 0.01))


def _band(line: np.ndarray, left: float, right: float) -> shapely.Polygon:
    return shapely.polygons(np.concatenate([_edge(line, right), _edge(line, left)[::-1]]))


def _path(line: np.ndarray, lane: int) -> shapely.LineString:
    """A lane's baseline, with a point every metre: the devkit measures distances to its points."""
    return shapely.linestrings(beside(thinned(line, 2), lane_centre(lane)))
