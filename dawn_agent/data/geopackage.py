"""Reads the layers of a nuPlan map that scoring needs, in the city's projected frame."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyogrio.errors
import pyogrio.raw
import pyproj
import shapely

from dawn_agent.data.logs import expecting
from dawn_agent.data.maps import Layer, MapArrays
from dawn_agent.errors import DawnError


class _Table(NamedTuple):
    ids: np.ndarray
    geometries: np.ndarray
    columns: dict[str, np.ndarray]  # float64, NaN where empty


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        about, _, _, values = pyogrio.raw.read(path, layer="meta", read_geometry=False)
        meta = dict(zip(about["fields"], values))
        self._target = dict(zip(meta["key"], meta["value"]))["projectedCoordSystem"]
        self._transformers: dict[str, pyproj.Transformer] = {}

    def table(self, layer: str, *columns: str) -> _Table:
        about, ids, wkb, values = pyogrio.raw.read(self._path, layer=layer, columns=columns, return_fids=True)
        if about["crs"] not in self._transformers:
            self._transformers[about["crs"]] = pyproj.Transformer.from_crs(about["crs"], self._target, always_xy=True)
        project = self._transformers[about["crs"]].transform
        geometries = shapely.transform(shapely.from_wkb(wkb), lambda xy: np.column_stack(project(*xy.T)))
        found = dict(zip(about["fields"], values))
        return _Table(ids, geometries, {name: found[name].astype(np.float64) for name in columns})


def read_map(path: Path) -> MapArrays:
    try:
        with expecting("a nuPlan map", path):
            return _arrays(_Reader(path))
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, shapely.errors.GEOSException) as error:
        raise DawnError(f"Cannot read the map {path}; it may be truncated: {error}") from error


def _arrays(reader: _Reader) -> MapArrays:
    blocks = reader.table("lane_groups_polygons")
    links = reader.table("lane_group_connectors", "from_lane_group_fid", "to_lane_group_fid")
    lanes = reader.table("lanes_polygons", "lane_group_fid", "speed_limit_mps")
    connectors = reader.table(
        "lane_connectors", "exit_lane_fid", "entry_lane_fid", "lane_group_connector_fid", "speed_limit_mps"
    )
    outlines = reader.table("gen_lane_connectors_scaled_width_polygons", "lane_connector_fid")
    baselines = reader.table("baseline_paths", "lane_fid", "lane_connector_fid")
    outline_rows = _rows(outlines.columns["lane_connector_fid"], connectors.ids)
    connectors = connectors._replace(geometries=np.append(outlines.geometries, np.array([None]))[outline_rows])

    tables = [blocks, links, lanes, connectors, reader.table("intersections"), reader.table("carpark_areas")]
    layers = np.repeat(np.arange(len(Layer), dtype=np.int8), [len(table.ids) for table in tables])
    ids = np.concatenate([table.ids for table in tables]).astype(np.int64)

    def areas(layer: Layer, wanted: np.ndarray) -> np.ndarray:
        return _rows(np.where(layers == layer, ids, np.nan), wanted)

    parents, speed_limits = np.full(len(ids), -1), np.full(len(ids), np.nan)
    ends, lines = np.full((len(ids), 2), -1), np.full(len(ids), None)
    for layer, table, parent_layer, parent_column, line_column in (
        (Layer.LANE, lanes, Layer.ROADBLOCK, "lane_group_fid", "lane_fid"),
        (Layer.LANE_CONNECTOR, connectors, Layer.ROADBLOCK_CONNECTOR, "lane_group_connector_fid", "lane_connector_fid"),
    ):
        parents[layers == layer] = areas(parent_layer, table.columns[parent_column])
        speed_limits[layers == layer] = table.columns["speed_limit_mps"]
        line_rows = _rows(baselines.columns[line_column], table.ids)
        lines[layers == layer] = np.append(baselines.geometries, np.array([None]))[line_rows]
    # Despite the names, a connector's exit lane comes before it and its entry lane after.
    for side, (link_column, lane_column) in enumerate(
        [("from_lane_group_fid", "exit_lane_fid"), ("to_lane_group_fid", "entry_lane_fid")]
    ):
        ends[layers == Layer.ROADBLOCK_CONNECTOR, side] = areas(Layer.ROADBLOCK, links.columns[link_column])
        ends[layers == Layer.LANE_CONNECTOR, side] = areas(Layer.LANE, connectors.columns[lane_column])

    ranks = np.arange(len(ids))
    ranks[layers == Layer.LANE_CONNECTOR] = outline_rows
    wkb = [blob or b"" for blob in shapely.to_wkb(np.concatenate([table.geometries for table in tables]))]
    return MapArrays(
        ids=ids,
        layers=layers,
        parents=parents.astype(np.int32),
        ends=ends.astype(np.int32),
        ranks=ranks.astype(np.int32),
        speed_limits=speed_limits,
        wkb=np.frombuffer(b"".join(wkb), np.uint8),
        wkb_starts=np.cumsum([0, *map(len, wkb)]),
        line_points=shapely.get_coordinates(lines),
        line_starts=np.concatenate([[0], np.cumsum(shapely.get_num_coordinates(lines))]).astype(np.int64),
    )


def _rows(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The row of each wanted key, or -1."""
    row_of = {key: row for row, key in enumerate(keys.tolist())}
    return np.array([row_of.get(key, -1) for key in wanted.tolist()], np.int64)
