"""Draws a NAVSIM scene from the scorer's own rollout, traffic and polygons."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from dawn_agent.analysis import drawing
from dawn_agent.analysis.run import Run
from dawn_agent.analysis.sections import Drawing
from dawn_agent.analysis.wording import described, remarks
from dawn_agent.data.annotations import KINDS
from dawn_agent.data.plans import checked_plans
from dawn_agent.data.poses import to_local, to_world
from dawn_agent.errors import DawnError
from dawn_agent.scoring.boxes import CORNERS, corner
from dawn_agent.scoring.judge import Findings
from dawn_agent.scoring.metrics.finding import SUBJECT, VALUE
from dawn_agent.scoring.official import OfficialScenes, is_official
from dawn_agent.scoring.protocols import DAC, NC, SHORT, TTC, Protocol
from dawn_agent.scoring.rating import rate
from dawn_agent.scoring.reactive import reacting
from dawn_agent.scoring.scene import Scene, box_at
from dawn_agent.scoring.scenes import Scenes
from dawn_agent.scoring.vehicle import STEP, STEPS

_BEYOND = 8.0  # m outside the window within which things are kept
_TOLERANCE = 0.01  # m by which outlines are simplified


@dataclass(frozen=True)
class Drawer:
    run: Run
    protocol: Protocol
    scores: pd.DataFrame  # by token
    failures: pd.DataFrame  # of this protocol

    @cached_property
    def _scenes(self) -> Scenes:
        locations, official = self.run.dataset().locations, self.run.manifest["official_metric_cache"]
        if official and not is_official(Path(official)):
            raise DawnError(f"The run's metric cache {official} is gone.")
        return OfficialScenes(locations, Path(official), self.protocol.version) if official else Scenes(locations)

    def __call__(self, token: str) -> Drawing:
        clip, version, interval = self.run.dataset().by_token[token], self.protocol.version, self.run.plans.interval
        scene, plans = self._scenes(clip), checked_plans(self.run.planned(token)["plans"][None], interval)
        (rating,), states = rate(scene, plans, interval, [self.protocol])
        driven, reference, origin = states[0], states[1], scene.ego[:3]
        traffic = reacting(scene, scene.logged(version), driven) if self.protocol.reactive else scene.replay(version)

        on_image = {"plan": drawing.from_origin(plans[0])}
        if scene.human is not None:
            on_image = {"human": drawing.from_origin(scene.human)} | on_image
        paths = {"reference": to_local(reference[:, :3], origin), **on_image, "driven": to_local(driven[:, :3], origin)}
        bounds = drawing.window([path for role, path in paths.items() if role != "plan"])
        reach = bounds + _BEYOND * np.array([-1, -1, 1, 1])
        centre = to_local(scene.centreline.poses, origin)
        if (near := np.flatnonzero(_within(centre, reach))).size:
            line = shapely.linestrings(centre[max(near[0] - 1, 0) : near[-1] + 2, :2])
            paths = {"centre": shapely.get_coordinates(shapely.simplify(line, _TOLERANCE))} | paths

        failures = self.failures[self.failures["token"] == token]
        failures = failures.sort_values("points_lost", ascending=False, kind="stable")
        others = {metric: traffic.boxes[int(found[0, SUBJECT])] for metric, found in _contacts(rating.findings)}
        cars = np.array([box_at(state) for state in driven])
        actors = [
            _actor(name, KINDS[kind], boxes, origin, reach)
            for name, kind, boxes in zip(scene.tracks.names, scene.tracks.kinds, traffic.boxes[:, :STEPS])
        ]
        notes = [
            f"{SHORT[metric]} fails, and is forgiven because the human fails too."
            for metric in version.forgivable
            if rating.columns[metric][0] > rating.findings[metric][0, VALUE]
        ]
        if any(abs(rating.columns[metric][0] - self.scores.at[token, metric]) > 1e-6 for metric in rating.findings):
            notes.append("This scene now scores differently than in the run: the map or the scorer has changed.")
        view = drawing.view(
            bounds,
            STEP,
            STEPS,
            [*filter(None, [*actors, _actor("ego", "ego", cars, origin, reach)])],
            paths,
            [_finding(failure, cars, others.get(failure["metric"]), origin) for failure in failures.to_dict("records")],
            list(_areas(scene, reach)),
            notes,
        )
        return Drawing(view, on_image, clip)


def _within(points: np.ndarray, bounds: np.ndarray) -> Any:
    return ((points[:, :2] >= bounds[:2]) & (points[:, :2] <= bounds[2:])).all(1)


def _local(points: np.ndarray, origin: np.ndarray) -> np.ndarray:
    return to_local(np.column_stack([points, np.zeros(len(points))]), origin)[:, :2]


def _actor(name: str, kind: str, boxes: np.ndarray, origin: np.ndarray, reach: np.ndarray) -> dict[str, Any] | None:
    """From the scorer's boxes (STEPS, 6). None if they stay out of sight."""
    poses = to_local(np.column_stack([boxes[:, :2], np.arctan2(boxes[:, 3], boxes[:, 2])]), origin)
    seen = _within(poses, reach)
    return drawing.actor(name, kind, 2 * boxes[seen.argmax(), 4:], poses) if seen.any() else None


def _contacts(findings: Findings) -> list[tuple[str, np.ndarray]]:
    return [(metric, findings[metric]) for metric in (NC, TTC) if findings[metric][0, VALUE] < 1]


def _finding(failure: dict[str, Any], cars: np.ndarray, other: np.ndarray | None, origin: np.ndarray) -> dict[str, Any]:
    """`cars` and `other` are the boxes (steps, 6) of the ego car and of the track that it meets."""
    metric, text = failure["metric"], "; ".join([described(failure), *remarks(failure)])
    lost = f"−{100 * failure['points_lost']:.1f}"
    if np.isnan(failure["time"]):
        return drawing.finding(SHORT[metric], text, lost)
    step = max(round(failure["time"] / STEP), 0)  # history comfort can fail before the present
    car = tuple(cars[step])
    point = corner(car, CORNERS.index(failure["corner"])) if metric == DAC else car[:2]
    marks = {}
    if other is not None and not np.isnan(other[step, 0]):
        shapes = shapely.polygons([[corner(box, index) for index in range(4)] for box in (car, tuple(other[step]))])
        point = shapely.shortest_line(*shapes).coords[0]
    if other is not None:
        marks["actor"] = failure["track"]
    (where,) = drawing.points(_local(np.array([point]), origin))
    return drawing.finding(SHORT[metric], text, lost, step, point=where, **marks)


def _areas(scene: Scene, reach: np.ndarray) -> Iterator[dict[str, Any]]:
    roads = scene.roads
    world = to_world(np.array([[x, y, 0] for x in reach[::2] for y in reach[1::2]]), scene.ego[:3])[:, :2]
    bounds = roads.outlines.bounds
    near = (bounds[:, :2] <= world.max(0)).all(1) & (bounds[:, 2:] >= world.min(0)).all(1)
    roles = {"road": roads.drivable, "junction": roads.intersections}
    roles |= {"lane": np.setdiff1d(roads.lanes, roads.route), "route": roads.route}
    for role, rows in roles.items():
        for row in rows[near[rows]]:
            if rings := _rings(scene, row, reach):
                yield {"role": role, "rings": rings}
    for row, red in zip(*scene.lights):
        if rings := _rings(scene, row, reach):
            yield {"role": "red", "rings": rings, "shown": np.flatnonzero(red).tolist()}


def _rings(scene: Scene, row: int, reach: np.ndarray) -> list[list[list[float]]]:
    """One of the scorer's outlines, cut to the view. It keeps only edges, and a ring ends where they do not join."""
    outlines = scene.roads.outlines
    edges = outlines.edges[outlines.starts[row] : outlines.starts[row + 1]]
    corners = _local(edges[:, :2], scene.ego[:3])
    if not len(edges) or (corners.max(0) < reach[:2]).any() or (corners.min(0) > reach[2:]).any():
        return []
    rings = np.split(corners, np.flatnonzero((edges[1:, :2] != edges[:-1, 2:]).any(1)) + 1)
    shapes = [shapely.polygons(ring) for ring in rings if len(ring) > 2]
    if not _within(corners, reach).all():
        shapes = shapely.get_parts(shapely.intersection(shapely.make_valid(shapes), shapely.box(*reach)))
    simple = shapely.get_rings(shapely.simplify(shapes, _TOLERANCE))
    return [drawing.points(shapely.get_coordinates(ring)[:-1]) for ring in simple]
