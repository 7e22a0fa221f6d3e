"""Reads the devkit's own metric caches, v1 and v2, with no devkit. They are never written to."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from dawn_agent.data.annotations import Objects, objects_of_records
from dawn_agent.data.dataset import Clip
from dawn_agent.data.locations import Locations
from dawn_agent.data.logs import expecting
from dawn_agent.data.maps import Layer
from dawn_agent.data.pickles import load_pickle
from dawn_agent.errors import DawnError, listed
from dawn_agent.scoring.outlines import outlines_of
from dawn_agent.scoring.polylines import polyline_of
from dawn_agent.scoring.protocols import V1, V2, Version
from dawn_agent.scoring.roads import Lights, roads_of
from dawn_agent.scoring.scene import Scene, past_states
from dawn_agent.scoring.scenes import Scenes
from dawn_agent.scoring.traffic import Tracks, tracks_of
from dawn_agent.scoring.vehicle import AXLE_TO_CENTRE, STATE, STEPS

# nuPlan's SemanticMapLayer
_LAYERS = {0: Layer.LANE, 1: Layer.INTERSECTION, 11: Layer.LANE_CONNECTOR, 15: Layer.CARPARK, 17: Layer.ROADBLOCK}
_ENTRIES = "*/*/*/metric_cache.pkl"
_SAMPLE = 24  # scenes whose reference plan is recomputed


def is_official(folder: Path) -> bool:
    return any(folder.glob(_ENTRIES))


class OfficialScenes(Scenes):
    """Entries are found by log and token, not through the cache's index, so the folder may have moved."""

    def __init__(self, locations: Locations, folder: Path, version: Version | None = None) -> None:
        super().__init__(locations)
        self.folder = folder
        self.version = version or _version_of(load_pickle(min(folder.glob(_ENTRIES)), xz=True))

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return OfficialScenes, (self.locations, self.folder, self.version)

    def file(self, clip: Clip) -> Path:
        return self.folder / clip.log.name / "unknown" / clip.token / "metric_cache.pkl"

    def __call__(self, clip: Clip) -> Scene:
        path = self.file(clip)
        entry = load_pickle(path, xz=True)
        if (version := _version_of(entry)) != self.version:
            raise DawnError(f"{path} is a {version.name} entry in a {self.version.name} metric cache.")
        with expecting("an entry of a metric cache", path):
            try:
                return _scene(entry, version, partial(self.city, clip.city))
            except shapely.errors.GEOSException as error:
                raise ValueError(error) from error

    def verify(self, clips: Sequence[Clip]) -> None:
        """Refuses a cache that lacks scenes, or whose reference plans are not what the logs and maps give."""
        if absent := [clip.token for clip in clips if not self.file(clip).is_file()]:
            raise DawnError(
                f"The metric cache {self.folder} lacks {len(absent)} of the split's {len(clips)} scenes "
                f"({listed(absent)}). Leave metric_cache_path out to prepare them from the logs."
            )
        fresh = Scenes(self.locations)
        name, sample = self.version.name, clips[:: -(-len(clips) // _SAMPLE)]
        pairs = np.array([[scenes(clip).references[name] for scenes in (self, fresh)] for clip in sample])
        differing = (np.abs(pairs[:, 0, :, :2] - pairs[:, 1, :, :2]).max((1, 2)) > 0.01).sum()
        theirs, ours = np.sqrt(np.square(np.diff(pairs[..., :2], axis=2)).sum(-1)).sum(-1).T
        # Scene order only hides obstacles from the devkit's planner, and in few scenes. It hardly ever slows a plan.
        if (theirs < ours - 0.5).sum() > len(sample) / 4 or differing > max(2, len(sample) / 2):
            raise DawnError(
                f"The metric cache {self.folder} is faulty: {differing} of {len(sample)} sampled reference plans "
                f"differ from recomputed ones, and are {theirs.mean():.1f} m long on average against "
                f"{ours.mean():.1f} m, which would distort progress. NumPy 1.23.4 does this on some processors. "
                "Leave metric_cache_path out, or make the cache again with OPENBLAS_CORETYPE=Haswell."
            )


def _version_of(entry: Any) -> Version:
    return V2 if hasattr(entry, "past_human_trajectory") else V1


def _ego(state: Any) -> list[float]:
    """The first seven columns of a state. nuPlan stores the box's centre."""
    centre, motion = state._car_footprint._center, state._dynamic_car_state
    x, y = centre.x - AXLE_TO_CENTRE * np.cos(centre.heading), centre.y - AXLE_TO_CENTRE * np.sin(centre.heading)
    velocity, acceleration = motion._rear_axle_velocity_2d, motion._rear_axle_acceleration_2d
    return [x, y, centre.heading, velocity._x, velocity._y, acceleration._x, acceleration._y]


def _egos(trajectory: Any) -> np.ndarray:
    return np.array([_ego(state) for state in trajectory.args[0]], np.float64)


def _scene(entry: Any, version: Version, road_map: Any) -> Scene:
    ids, types, shapes = entry.drivable_area_map.args[:3]
    layers = np.array([_LAYERS[kind.args[0]] for kind in types], np.int8)
    on_route = np.isin(ids, entry.route_lane_ids) & np.isin(layers, [Layer.LANE, Layer.LANE_CONNECTOR])
    light_frames = entry.observation._occupancy_maps_tl[:STEPS] if version is V2 else []
    lights = {name: shape for names, polygons in light_frames for name, shape in zip(names, polygons)}
    red = np.array([[name in names for names, _ in light_frames] for name in lights], bool).reshape(-1, STEPS)
    outlines = outlines_of(shapely.from_wkb(np.array([*shapes, *lights.values()], object)))

    if version is V2:
        tracks = tracks_of([_objects(frame) for frame in entry.observation._detections_tracks])
        present = np.isin(tracks.names, _objects(entry.current_tracked_objects[0]).names)
        times = np.array([state._time_point.time_us for state in entry.past_human_trajectory.args[0]])
        past = past_states(times, _egos(entry.past_human_trajectory))
    else:
        tracks, past = _tracks_of_polygons(entry.observation), np.empty((0, STATE))
        present = tracks.seen[:, 0]
    human = getattr(entry, "human_trajectory", None)
    return Scene(
        ego=np.array(_ego(entry.ego_state), np.float64),
        past=past,
        roads=roads_of(outlines, np.arange(len(ids)), layers, on_route),
        centreline=polyline_of(np.array([[pose.x, pose.y, pose.heading] for pose in entry.centerline.args[0]])),
        lights=Lights(len(ids) + np.arange(len(lights)), red),
        time=int(entry.ego_state._time_point.time_us),
        tracks=tracks,
        stride=1,
        present=present,
        light_ids=np.array([int(name.rpartition("_")[2]) for name in lights], np.int64),
        references={version.name: _egos(entry.trajectory)[:, :3].copy()},
        human=None if human is None else np.array(human.poses, np.float64),
        road_map=road_map,
    )


def _objects(detections: Any) -> Objects:
    return objects_of_records(detections.tracked_objects.tracked_objects)


def _tracks_of_polygons(observation: Any) -> Tracks:
    """A v1 entry keeps each object as it was first seen, and from then on only its corners."""
    first = objects_of_records(list(observation._unique_objects.values()))
    row_of, frames = {name: row for row, name in enumerate(first.names)}, []
    for occupancy in observation._occupancy_maps:
        names, shapes = occupancy.args[:2]
        rows = [row_of[name] for name in names]
        corners = shapely.get_coordinates(shapely.from_wkb(np.array(shapes, object))).reshape(len(rows), 5, 2)
        dx, dy = (corners[:, 0] - corners[:, 1]).T
        poses = np.column_stack([(corners[:, 0] + corners[:, 2]) / 2, np.arctan2(dy, dx)])
        frames.append(Objects(list(names), first.kinds[rows], poses, first.sizes[rows], first.velocities[rows]))
    return tracks_of(frames)
