"""PDM-Closed, the rule-based planner whose progress a plan is measured against."""

from __future__ import annotations

import math

import numpy as np
import shapely
import shapely.ops

from dawn_agent.scoring.boxes import NOWHERE, bounds_of, box_of, enclosing, gap, overlap, store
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
from dawn_agent.scoring.traffic import Traffic, without_touching
from dawn_agent.scoring.vehicle import HALF_LENGTH, HALF_WIDTH, STEP, STEPS, VX, X, Y, car_box

_OFFSETS = (0.0, -1.0, 1.0)  # m to the left of the centre line
_SHARES, _NO_LIMIT = np.array([0.2, 0.4, 0.6, 0.8, 1.0]), 15.0  # of the speed limit; m/s where there is none
_DRIVER = Driver(acceleration=1.5, braking=3.0, exponent=10.0)


def reference_plans(
    stage: Stage, seen: Traffic, light_polygons: np.ndarray, car: shapely.Polygon, limit: float
) -> np.ndarray:
    """(versions, PLANNED, 3) world poses: of the same 15 proposals, the first that each version's rules rate best.

    `seen` is the forecast, and `light_polygons` are those of `stage.lights`. `limit` is in m/s, or NaN.
    Objects that already touch the car, and lights that already hold it, do not slow it.
    """
    targets = _SHARES * (limit if limit > 0 else _NO_LIMIT)
    paths = [polyline_of(_shifted(stage.centreline.poses, offset)) for offset in _OFFSETS]
    starts = [_arc(path, stage.ego[X], stage.ego[Y]) for path in paths]
    lines = [_stretch(path, start, start + targets[-1] * (PLANNED - 1) * STEP) for path, start in zip(paths, starts)]
    corridors = shapely.buffer(lines, HALF_WIDTH, quad_segs=16, cap_style="square")
    outlines, heeded = outlines_of(corridors), ~shapely.within(car, light_polygons)
    traffic, ranks = without_touching(seen, stage.car), np.zeros((len(seen.boxes) + len(heeded), PLANNED), np.int64)
    proposals = []
    for row, (path, start) in enumerate(zip(paths, starts)):
        light_arcs = np.full(len(heeded), -math.inf)
        for light in np.flatnonzero(heeded & shapely.intersects(corridors[row], light_polygons)):
            light_arcs[light] = _arc(path, *light_polygons[light].centroid.coords[0][:2])
        places = _places(path, outlines, row, traffic, light_arcs)
        given = path, start, stage.ego[VX], targets, traffic, stage.roads.outlines, stage.lights.areas, places
        poses, tied = _propose(*given, ranks)
        if tied and not ranks.any():
            ranks = _index_ranks(seen, light_polygons)
            poses, _ = _propose(*given, ranks)
        proposals.append(poses)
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


def _index_ranks(traffic: Traffic, light_polygons: np.ndarray) -> np.ndarray:
    """(T + L, PLANNED) the order in which the devkit's spatial index of each even step returns tracks and lights.

    Of equally near leads it follows the first, and a proposal that runs into two objects is equally near both.
    """
    ranks = np.zeros((len(traffic.boxes) + len(light_polygons), PLANNED), np.int64)
    for step in range(2, PLANNED, 2):
        shapes = np.concatenate([shapely.box(*_bounds_at(traffic.boxes, step)), light_polygons])
        order = shapely.STRtree(shapes, 10).query(shapely.box(*shapely.total_bounds(shapes)))
        ranks[order, step] = np.arange(len(order))
    return ranks


@kernel
def _bounds_at(boxes: np.ndarray, step: int) -> np.ndarray:
    bounds = np.empty((len(boxes), 4))
    for track in range(len(boxes)):
        store(bounds[track], enclosing(NOWHERE, box_of(boxes[track, step])))
    return bounds.T


@kernel
def _places(path: Polyline, corridors: Outlines, row: int, traffic: Traffic, light_arcs: np.ndarray) -> np.ndarray:
    """(T + L, PLANNED) the arc of each track and light at the even steps when it is in the corridor, else -inf."""
    tracks = len(traffic.boxes)
    places = np.full((tracks + len(light_arcs), PLANNED), -math.inf)
    for track in range(len(places)):
        if track >= tracks or overlap(bounds_of(traffic.bounds[track]), bounds_of(corridors.bounds[row])):
            for step in range(2, PLANNED, 2):
                if track >= tracks:
                    places[track, step] = light_arcs[track - tracks]
                elif step > 2 and traffic.speeds[track] == 0:
                    places[track, step] = places[track, 2]
                elif meets(corridors, row, box_of(traffic.boxes[track, step])):
                    x, y = traffic.boxes[track, step, 0], traffic.boxes[track, step, 1]
                    places[track, step] = project(path, x, y, math.inf)[0]
    return places


@kernel
def _propose(
    path: Polyline,
    start: float,
    speed: float,
    targets: np.ndarray,
    traffic: Traffic,
    outlines: Outlines,
    lights: np.ndarray,
    places: np.ndarray,
    ranks: np.ndarray,
) -> tuple[np.ndarray, bool]:
    """(targets, PLANNED, 3) poses along a path behind the nearest lead, and whether `ranks` had to choose one.

    The lead is renewed on even steps.
    """
    poses, tracks, tied = np.empty((len(targets), PLANNED, 3)), len(traffic.boxes), False
    arcs, speeds = np.full(len(targets), start), np.full(len(targets), speed)
    leads = np.zeros((len(targets), 3))  # arc, speed and rear length; zero in the first step, which therefore brakes
    for step in range(PLANNED):
        lead_speed = rear = 0.0
        for k in range(len(targets)):
            if step >= STEPS:  # until then, the devkit leaves one proposal's values in place for the next
                lead_speed = rear = 0.0
            if step > 0 and step % 2 == 0:
                x, y, heading = poses[k, step - 1, 0], poses[k, step - 1, 1], poses[k, step - 1, 2]
                car, least, lead = car_box(x, y, math.cos(heading), math.sin(heading)), math.inf, -1
                for other in range(len(places)):
                    if places[other, step] > arcs[k]:
                        if other < tracks:
                            found = gap(car, box_of(traffic.boxes[other, step]))
                        else:
                            found = distance(outlines, lights[other - tracks], car, least + 1)
                        tied |= found == least and lead < tracks
                        if found < least or (found == least and ranks[other, step] < ranks[lead, step]):
                            least, lead = found, other
                if lead < 0:
                    rear = HALF_LENGTH
                elif lead < tracks:
                    box = traffic.boxes[lead, step]
                    lead_speed = traffic.speeds[lead] * (box[2] * car[2] + box[3] * car[3])
                store(leads[k], (path.arcs[-1] if lead < 0 else arcs[k] + least, lead_speed, rear))
            if step > 0:
                room = leads[k, 0] - arcs[k] - leads[k, 2]
                acceleration = idm_acceleration(_DRIVER, speeds[k], targets[k], room, leads[k, 1])
                arcs[k] += STEP * speeds[k]
                speeds[k] += STEP * acceleration
            store(poses[k, step], pose_at(path.poses, path.arcs, max(arcs[k], 1e-5)))
    return poses, tied
