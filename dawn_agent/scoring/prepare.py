"""Prepares a scene from its log and map. Each starts afresh, where the devkit's caching depends on their order."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from dawn_agent.data.annotations import Annotations
from dawn_agent.data.dataset import HISTORY, Clip
from dawn_agent.data.maps import Layer, RoadMap
from dawn_agent.errors import DawnError
from dawn_agent.scoring.boxes import corner
from dawn_agent.scoring.forecast import RADIUS, forecast
from dawn_agent.scoring.outlines import Outlines, outlines_of
from dawn_agent.scoring.polylines import Polyline, polyline_of
from dawn_agent.scoring.protocols import V1, V2, VERSIONS
from dawn_agent.scoring.reference import reference_plans
from dawn_agent.scoring.roads import Lights, Roads, roads_of
from dawn_agent.scoring.route import BLOCKS, blocks_of, centre_lanes, lanes_of, repaired, square, starting_lane
from dawn_agent.scoring.scene import STEPS_A_FRAME, Scene, Stage, box_at, past_states
from dawn_agent.scoring.traffic import Tracks, tracks_of
from dawn_agent.scoring.vehicle import STATE, STEPS


@dataclass(frozen=True)
class Prepared(Tracks):
    """What our cache holds of a scene, for both versions. Areas are rows of the map, which is cached once."""

    areas: np.ndarray  # (N,) within reach
    on_route: np.ndarray  # (N,) bool
    centre_lanes: np.ndarray
    lights: np.ndarray  # (L,) the lane connectors of the logged route that show red at some time
    red: np.ndarray  # (L, frames) bool
    references: np.ndarray  # (versions, 51, 3)


class City(RoadMap):
    """A map with the index that the kernels read."""

    @cached_property
    def outlines(self) -> Outlines:
        return outlines_of(self.polygons)

    def roads(self, areas: np.ndarray, on_route: np.ndarray) -> Roads:
        return roads_of(self.outlines, areas, self.arrays.layers[areas], on_route)

    def centreline(self, lanes: list[int]) -> Polyline:
        return polyline_of(np.concatenate([self.baseline_poses(lane) for lane in lanes]))

    def around(self, x: float, y: float) -> np.ndarray:
        """The areas that touch a square around a point. Lanes enter through their block."""
        patch = square(x, y, RADIUS)
        roadblocks, connectors = (self.touching(patch, layer) for layer in BLOCKS)
        others = self.touching(patch, Layer.INTERSECTION, Layer.CARPARK)
        return np.array(roadblocks + lanes_of(self, roadblocks + connectors) + others, np.int32)


def prepare(clip: Clip, notes: Annotations, city: City) -> Prepared:
    frames = range(clip.frame, min(clip.frame + V1.future_frames + 1, len(notes)))
    if len(frames) <= V2.future_frames:
        raise DawnError(f"Scoring needs {V2.future_frames} future frames, and the scene has {len(frames) - 1}.")
    ego = _egos(clip)[-1]
    box = box_at(ego)
    car = shapely.polygons([corner(box, index) for index in range(4)])
    logged = blocks_of(city, notes.route(clip.frame))
    route = repaired(city, logged, ego[:3])
    lanes, areas = lanes_of(city, route), city.around(box[0], box[1])
    on_route = np.isin(areas, lanes)
    start = starting_lane(city, lanes, areas, ego[:3], car)
    chain = centre_lanes(city, route, start)

    # The reference planner sees the present lights of the repaired route; TLC sees the logged route's as they change.
    reds = [notes.red_lights(frame) for frame in frames[: V2.future_frames + 1]]
    seen, _ = _lights(city, lanes, reds[:1])
    lights, red = _lights(city, lanes_of(city, logged), reds)
    steady = Lights(seen, np.ones((len(seen), STEPS), bool))
    stage = Stage(ego, np.empty((0, STATE)), city.roads(areas, on_route), city.centreline(chain), steady)
    traffic, limit = forecast(notes.objects(clip.frame), box), city.arrays.speed_limits[start]
    references = reference_plans(stage, traffic, city.polygons[seen], car, limit)
    tracks = tracks_of([notes.objects(frame) for frame in frames])
    return Prepared(
        **vars(tracks),
        areas=areas,
        on_route=on_route,
        centre_lanes=np.array(chain, np.int32),
        lights=lights,
        red=red,
        references=references,
    )


def scene_of(clip: Clip, prepared: Prepared, city: City) -> Scene:
    egos, times = _egos(clip), clip.log.times[clip.frame + 1 - HISTORY : clip.frame + 1]
    return Scene(
        ego=egos[-1],
        past=past_states(times, egos),
        roads=city.roads(prepared.areas, prepared.on_route),
        centreline=city.centreline(prepared.centre_lanes.tolist()),
        lights=Lights(prepared.lights, prepared.red.repeat(STEPS_A_FRAME, axis=1)[:, :STEPS].copy()),
        time=int(times[-1]),
        tracks=prepared,
        stride=STEPS_A_FRAME,
        present=prepared.seen[:, 0],
        light_ids=city.arrays.ids[prepared.lights],
        references={version.name: poses for version, poses in zip(VERSIONS, prepared.references)},
        human=None if clip.synthetic else clip.poses(1, V2.future_frames),
        road_map=lambda: city,
    )


def _egos(clip: Clip) -> np.ndarray:
    """(HISTORY, 7) the logged states up to the present."""
    frames = slice(clip.frame + 1 - HISTORY, clip.frame + 1)
    return np.concatenate([clip.log.poses[frames], clip.log.dynamics[frames]], axis=1)


def _lights(city: City, lanes: list[int], reds: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """Of `lanes`, those (L,) whose id is red in some frame, and when (L, frames)."""
    row_of = dict(zip(city.arrays.ids[lanes].tolist(), lanes))
    ids = list(dict.fromkeys(light for frame in reds for light in frame if light in row_of))
    red = np.array([[light in frame for frame in reds] for light in ids], bool).reshape(len(ids), len(reds))
    return np.array([row_of[light] for light in ids], np.int64), red
