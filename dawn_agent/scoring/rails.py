"""Puts the vehicles of a scene's first frame on the lanes that reactive traffic drives along."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import shapely

from dawn_agent.data.annotations import VEHICLE
from dawn_agent.data.maps import Layer, RoadMap
from dawn_agent.scoring.traffic import Tracks

_SNAP, _PARKED, _LOOK_AHEAD = 3.0, 0.1, 0.5  # m from a baseline; m/s; m over which a baseline's heading is taken


class Rails(NamedTuple):
    """V vehicles that are near enough to a baseline, in the log's order, and P that may be shown parked."""

    tracks: np.ndarray  # (V,)
    boxes: np.ndarray  # (V, 6) moved onto the baseline
    places: np.ndarray  # (V,) arc along it, m
    limits: np.ndarray  # (V,) m/s, or NaN
    starts: np.ndarray  # (V + 1,) each rail's first point
    poses: np.ndarray  # (M, 3) the rails, joined
    arcs: np.ndarray  # (M,)
    parked: np.ndarray  # (P,) tracks


def rails_of(road_map: RoadMap, tracks: Tracks, present: np.ndarray) -> Rails:
    rows = np.flatnonzero(present & (tracks.kinds == VEHICLE))
    counts = tracks.seen.sum(1)
    poses = tracks.sightings[(counts.cumsum() - counts)[rows]]
    points = shapely.points(poses[:, :2])

    def inside(layer: Layer) -> np.ndarray:
        return road_map.tree(layer).query(points, predicate="within")

    in_lanes, in_connectors = inside(Layer.LANE), inside(Layer.LANE_CONNECTOR)
    in_junction = np.setdiff1d(inside(Layer.INTERSECTION)[0], in_lanes[0])
    vehicles, lanes = np.hstack([in_lanes, in_connectors[:, np.isin(in_connectors[0], in_junction)]])
    places, snapped = _snapped(road_map, lanes, points[vehicles])
    # The devkit does not wrap this difference, so a lane heading just across pi counts as the worst.
    order = np.lexsort([road_map.arrays.ranks[lanes], np.abs(snapped[:, 2] - poses[vehicles, 2]), vehicles])
    best = order[np.unique(vehicles[order], return_index=True)[1]]
    far = np.hypot(*(snapped[best, :2] - poses[vehicles[best], :2]).T) > _SNAP

    parked = tracks.speeds[rows] < _PARKED
    parked[in_lanes[0]] = parked[in_junction] = False
    parked[vehicles[best[far]]] = True
    best = best[~far]
    driven, (x, y, heading) = rows[vehicles[best]], snapped[best].T
    rails = [_rail(road_map, lane) for lane in lanes[best].tolist()]
    joined = np.concatenate([np.empty((0, 4)), *rails])
    return Rails(
        tracks=driven,
        boxes=np.column_stack([x, y, np.cos(heading), np.sin(heading), tracks.sizes[driven] / 2]),
        places=places[best],
        limits=road_map.arrays.speed_limits[lanes[best]],
        starts=np.cumsum([0, *map(len, rails)]),
        poses=joined[:, :3].copy(),
        arcs=joined[:, 3].copy(),
        parked=rows[parked],
    )


def _snapped(road_map: RoadMap, lanes: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The arcs (N,) and poses (N, 3) on each lane's baseline nearest to each point."""
    lines = np.array([shapely.linestrings(road_map.baseline(lane)) for lane in lanes.tolist()], object)
    places = shapely.line_locate_point(lines, points)
    here, ahead, behind = (
        shapely.get_coordinates(shapely.line_interpolate_point(lines, places + shift))
        for shift in (0.0, _LOOK_AHEAD, -_LOOK_AHEAD)
    )
    dx, dy = np.where((ahead == here).all(1, keepdims=True), here - behind, ahead - here).T
    return places, np.column_stack([here, np.arctan2(dy, dx)])


def _rail(road_map: RoadMap, lane: int) -> np.ndarray:
    """(M, 4) poses and arcs. The devkit drops a baseline's last point; where it would then crash, we keep it."""
    poses = road_map.baseline_poses(lane)
    arcs = np.append(0.0, np.sqrt(np.square(np.diff(poses[:, :2], axis=0)).sum(1)).cumsum())
    kept = np.append(np.diff(arcs) > 1e-8, False)
    kept[-1] = kept.sum() < 2
    return np.column_stack([poses, arcs])[kept]
