"""PDM-Closed, the rule-based planner whose progress a plan is measured against."""

from __future__ import annotations

import math

import numpy as np
import shapely
import shapely.ops

from dawn_agent.scoring.boxes import Box, bounds_of, box_of, gap, overlap, store
from dawn_agent.scoring.forecast import PLANNED
from dawn_agent.scoring.idm import Driver, idm_acceleration
from dawn_agent.scoring.jit import kernel
from dawn_agent.scoring.judge import Judge
from dawn_agent.scoring.metrics.finding import VALUE
from dawn_agent.scoring.metrics.progress import progress
from dawn_agent.scoring.outlines import Outlines, distance, meets, outlines_of
from dawn_agent.scoring.polylines import Polyline, polyline_of, pose_at, project
from dawn_agent.scoring.protocols import EP, HC, VERSIONS
from dawn_agent.scoring.scene import Stage
from dawn_agent.scoring.simulation import simulate
from dawn_agent.scoring.traffic import Traffic
from dawn_agent.scoring.vehicle import HALF_LENGTH, HALF_WIDTH, STEP, STEPS, VX, X, Y, car_box

_OFFSETS = (0.0, -1.0, 1.0)  # m to the left of the centre line
_SHARES, _NO_LIMIT = np.array([0.2, 0.4, 0.6, 0.8, 1.0]), 15.0  # of the speed limit; m/s where there is none
_DRIVER = Driver(acceleration=1.5, braking=3.0, exponent=10.0)


def reference_plans(
    stage: Stage, traffic: Traffic, light_polygons: np.ndarray, car: shapely.Polygon, limit: float
) -> np.ndarray:
    """(versions, PLANNED, 3) world poses: of the same 15 proposals, the first that each version's rules rate best.

    `traffic` is the forecast, and `light_polygons` are those of `stage.lights`. `limit` is in m/s, or NaN.
    """
    targets = _SHARES * (limit if limit > 0 else _NO_LIMIT)
    paths = [polyline_of(_shifted(stage.centreline.poses, offset)) for offset in _OFFSETS]
    starts = [_arc(path, stage.ego[X], stage.ego[Y]) for path in paths]
    lines = [_stretch(path, start, start + targets[-1] * (PLANNED - 1) * STEP) for path, start in zip(paths, starts)]
    corridors = shapely.buffer(lines, HALF_WIDTH, quad_segs=16, cap_style="square")
    outlines, heeded = outlines_of(corridors), ~shapely.within(car, light_polygons)
    proposals = []
    for row, (path, start) in enumerate(zip(paths, starts)):
        ahead = heeded & shapely.intersects(corridors[row], light_polygons)
        centres = shapely.get_coordinates(shapely.centroid(light_polygons[ahead]))
        lights = stage.roads.outlines, stage.lights.areas[ahead], np.array([_arc(path, x, y) for x, y in centres])
        places = _places(path, outlines, row, traffic)
        proposals.append(_propose(path, start, stage.ego[VX], targets, traffic, places, *lights))
    poses = np.concatenate(proposals)

    judge, best = Judge(stage, simulate(poses, stage.ego)), []
    for version in VERSIONS:
        # Without a past, the devkit's history comfort passes everything.
        values = {metric: found[:, VALUE] for metric, found in judge.findings(version, traffic).items()} | {HC: 1.0}
        multipliers = version.multiplier(values)
        rivals = np.full(len(poses), (judge.metres * multipliers).max())
        values[EP] = progress(judge.metres, multipliers, rivals, version.progress_needs_compliance)[:, VALUE]
        best.append(version.score(values).argmax())
    return poses[best]


def _shifted(poses: np.ndarray, offset: float) -> np.ndarray:
    left = poses[:, 2] + np.pi / 2
    return poses + offset * np.column_stack([np.cos(left), np.sin(left), np.zeros(len(poses))])


def _stretch(path: Polyline, start: float, end: float) -> shapely.Geometry:
    """The path's own points between two arcs; only where there are fewer than two is it cut exactly."""
    points = path.poses[(start <= path.arcs) & (path.arcs <= end), :2]
    if len(points) > 1:
        return shapely.linestrings(points)
    return shapely.ops.substring(shapely.linestrings(path.poses[:, :2]), start, min(end, path.arcs[-1]))


@kernel
def _arc(path: Polyline, x: float, y: float) -> float:
    return project(path, x, y, math.inf)[0]


@kernel
def _places(path: Polyline, corridors: Outlines, row: int, traffic: Traffic) -> np.ndarray:
    """(T, PLANNED) the arc of each track at the even steps when it is in the corridor, and else minus infinity."""
    places = np.full((len(traffic.boxes), PLANNED), -math.inf)
    for track in range(len(places)):
        if overlap(bounds_of(traffic.bounds[track]), bounds_of(corridors.bounds[row])):
            for step in range(2, PLANNED, 2):
                box = box_of(traffic.boxes[track, step])
                if step > 2 and traffic.speeds[track] == 0:
                    places[track, step] = places[track, 2]
                elif meets(corridors, row, box):
                    places[track, step] = project(path, box[0], box[1], math.inf)[0]
    return places


@kernel
def _propose(
    path: Polyline,
    start: float,
    speed: float,
    targets: np.ndarray,
    traffic: Traffic,
    places: np.ndarray,
    outlines: Outlines,
    lights: np.ndarray,
    light_arcs: np.ndarray,
) -> np.ndarray:
    """(targets, PLANNED, 3) poses along a path, behind whatever is nearest ahead. The lead is renewed on even steps."""
    poses = np.empty((len(targets), PLANNED, 3))
    arcs, speeds = np.full(len(targets), start), np.full(len(targets), speed)
    leads = np.zeros((len(targets), 3))  # arc, speed and rear length; zero in the first step, which therefore brakes
    for step in range(PLANNED):
        lead_speed = rear = 0.0
        for k in range(len(targets)):
            if step >= STEPS:  # until then, the devkit leaves one proposal's values in place for the next
                lead_speed = rear = 0.0
            if step > 0 and step % 2 == 0:
                x, y, heading = poses[k, step - 1, 0], poses[k, step - 1, 1], poses[k, step - 1, 2]
                car: Box = car_box(x, y, math.cos(heading), math.sin(heading))
                least, nearest = math.inf, -1
                for track in range(len(places)):
                    if places[track, step] > arcs[k]:
                        found = gap(car, box_of(traffic.boxes[track, step]))
                        least, nearest = (found, track) if found < least else (least, nearest)
                for light in range(len(lights)):
                    if light_arcs[light] > arcs[k]:
                        found = distance(outlines, lights[light], car, least)
                        least, nearest = (found, -1) if found < least else (least, nearest)
                if nearest >= 0:
                    other = traffic.boxes[nearest, step]
                    lead_speed = traffic.speeds[nearest] * (other[2] * car[2] + other[3] * car[3])
                rear = HALF_LENGTH if least == math.inf else rear
                store(leads[k], (path.arcs[-1] if least == math.inf else arcs[k] + least, lead_speed, rear))
            if step > 0:
                room = leads[k, 0] - arcs[k] - leads[k, 2]
                acceleration = idm_acceleration(_DRIVER, speeds[k], targets[k], room, leads[k, 1])
                arcs[k] += STEP * speeds[k]
                speeds[k] += STEP * acceleration
            store(poses[k, step], pose_at(path.poses, path.arcs, max(arcs[k], 1e-5)))
    return poses
