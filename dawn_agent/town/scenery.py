"""What there is to see, as flat-coloured quadrilaterals in the world frame."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from dawn_agent.data.poses import rotated
from dawn_agent.town.actors import Actor, Phase
from dawn_agent.town.road import BEHIND, LANE_WIDTH, RIGHT, Junction, Road, beside, thinned

Colour = tuple[int, int, int]
Pose = tuple[float, float, float]

ASPHALT, PAVEMENT, WHITE, YELLOW = (52, 52, 58), (196, 188, 170), (245, 245, 245), (250, 205, 40)
BLACK, GLASS, STEEL, SKIN = (12, 12, 14), (30, 44, 62), (110, 110, 118), (235, 190, 150)
RED, AMBER, GREEN, COAT = (255, 24, 16), (255, 170, 0), (0, 255, 110), (255, 40, 220)
PAINTS = [(30, 90, 240), (0, 190, 220), (120, 70, 235), (70, 130, 255), (20, 150, 190)]  # none like a lamp or a coat


class Faces(NamedTuple):
    """Seen from the side on which the corners run anticlockwise. Faces of one thing are painted in their order."""

    corners: np.ndarray  # (Q, 4, 3) m
    colours: np.ndarray  # (Q, 3) RGB
    anchors: np.ndarray  # (Q, 2) where the thing stands; the farthest is painted first


def joined(parts: Sequence[Faces]) -> Faces:
    return Faces(*(np.concatenate(column) for column in zip(*parts)))


def _faces(corners: np.ndarray | list, colour: Colour | np.ndarray) -> Faces:
    corners = np.array(corners, float).reshape(-1, 4, 3)
    return Faces(corners, np.broadcast_to(colour, (len(corners), 3)).astype(int), np.zeros((len(corners), 2)))


def _placed(model: Faces, pose: Sequence[float]) -> Faces:
    corners = model.corners.copy()
    corners[..., :2] = rotated(corners[..., :2], np.array(pose[2])) + pose[:2]
    return Faces(corners, model.colours, model.anchors + pose[:2])


def _flat(*corners: np.ndarray, colour: Colour) -> Faces:
    """From four (Q, 2) arrays of points on the ground."""
    return _faces(np.pad(np.stack(corners, axis=1), [(0, 0), (0, 0), (0, 1)]), colour)


def _strip(line: np.ndarray, right: float, left: float, colour: Colour, dashed: bool = False) -> Faces:
    line = thinned(line, 6)
    near, far = line[: -1 : 1 + dashed], line[1 :: 1 + dashed]
    return _flat(beside(near, right), beside(far, right), beside(far, left), beside(near, left), colour=colour)


def ground(road: Road, crossings: Sequence[float]) -> Faces:
    """The surface and its markings, from the bottom layer to the top."""
    edge, lanes = road.half_width, road.lanes * LANE_WIDTH
    streets = road.streets()
    corners = [junction.crossing(arm, RIGHT) for junction in road.junctions for arm in range(4)]
    parts = [_strip(line, -edge - 2, edge + 2, PAVEMENT) for line in streets]
    parts += [_strip(line, -edge - 2, -edge, PAVEMENT) for line in corners]
    parts += [_strip(line, -edge, edge, ASPHALT) for line in streets]
    for junction in road.junctions:
        rim = np.concatenate([beside(thinned(junction.crossing(arm, RIGHT), 6), -edge) for arm in range(4)])
        centre = np.broadcast_to(junction.centre[:2], rim.shape)
        parts.append(_flat(centre, rim, np.roll(rim, -1, axis=0), centre, colour=ASPHALT))
    for line in streets:
        parts.append(_strip(line, -0.15, 0.15, YELLOW))
        for side in (-1, 1):
            parts.append(_strip(line, side * lanes - 0.1, side * lanes + 0.1, WHITE))
            if road.lanes > 1:
                parts.append(_strip(line, side * LANE_WIDTH - 0.1, side * LANE_WIDTH + 0.1, WHITE, dashed=True))
    parts += [_strip(line, -0.15, 0.15, YELLOW, dashed=True) for line in corners]
    parts += [_strip(line, -lanes - 0.1, -lanes + 0.1, WHITE) for line in corners]
    parts += [_strip(j.side_street(arm)[:3], 0, lanes, WHITE) for j in road.junctions for arm in range(4)]
    for s in crossings:
        line = road.line[road.sample(s - 1.5) : road.sample(s + 1.5) + 1]
        parts += [_strip(line, d, d + 0.6, WHITE) for d in np.arange(0.3 - edge, edge - 0.6, 1.2).tolist()]
    return joined(parts)


def _panel(x: float, y: tuple[float, float], z: tuple[float, float], colour: Colour) -> Faces:
    """Upright; it faces forwards if y rises, and backwards if it falls."""
    return _faces([(x, y[0], z[0]), (x, y[1], z[0]), (x, y[1], z[1]), (x, y[0], z[1])], colour)


def _box(x: tuple[float, float], y: tuple[float, float], z: tuple[float, float], colour: Colour) -> Faces:
    rim = [(x[0], y[0]), (x[1], y[0]), (x[1], y[1]), (x[0], y[1])]
    walls = [[(*a, z[0]), (*b, z[0]), (*b, z[1]), (*a, z[1])] for a, b in zip(rim, rim[1:] + rim[:1])]
    return _faces([*walls, [(*point, z[1]) for point in rim]], np.outer([0.75, 0.9, 0.75, 1.0, 0.85], colour))


def furniture(road: Road) -> Faces:
    """Posts along both kerbs, which show a bend from afar: white on one side, yellow on the other."""
    parts = []
    for line in road.streets():
        for side, colour in ((-1, WHITE), (1, YELLOW)):
            post = _box((-0.17, 0.17), (-0.17, 0.17), (0, 1.1), colour)
            points = beside(line[::8], side * (road.half_width + 2.4))
            parts += [_placed(post, (*point, heading)) for point, heading in zip(points, line[::8, 2])]
    return joined(parts)


def light_place(junction: Junction, road: Road) -> Pose:
    """It hangs far enough into the junction to be in view from the stop line."""
    x, y = junction.arm(BEHIND)[:2] + rotated(np.array([9.0, -road.lanes * LANE_WIDTH / 2]), junction.centre[2])
    return float(x), float(y), float(junction.centre[2])


def light(junction: Junction, road: Road, phase: Phase) -> Faces:
    return _placed(_light_model(phase), light_place(junction, road))


@cache
def _light_model(phase: Phase) -> Faces:
    parts = [_box((0, 0.1), (-25, 25), (5.5, 5.6), STEEL), _box((0, 0.3), (-2.9, 2.9), (3.5, 5.5), BLACK)]
    angles = np.pi / 8 + np.arange(8) * np.pi / 4
    for y, colour, lit in zip((1.9, 0, -1.9), (RED, AMBER, GREEN), phase.value):
        disc = np.column_stack([np.zeros(8), y - 0.95 * np.cos(angles), 4.5 + 0.95 * np.sin(angles)])
        parts.append(_faces(disc[[0, 1, 2, 3, 0, 3, 4, 7, 4, 5, 6, 7]], np.array(colour) // (1 if lit else 8)))
    return joined(parts)


def actor(thing: Actor, pose: Pose) -> Faces:
    return _placed(_actor_model(thing.name, thing.size, thing.paint, thing.braking, thing.indicating), pose)


@cache
def _actor_model(name: str, size: tuple[float, float, float], paint: int, braking: bool, indicating: int) -> Faces:
    x, y, top = size[0] / 2, size[1] / 2, size[2]
    if name == "pedestrian":
        layers = [(0.25, (0, 0.5), GLASS), (x, (0.5, top - 0.3), COAT), (0.16, (top - 0.3, top), SKIN)]
        return joined([_box((-half, half), (-half, half), z, colour) for half, z, colour in layers])
    if name == "barrier":
        stripes = [_panel(-x, (at * y + 0.2, at * y - 0.2), (0, top), WHITE) for at in (-0.6, 0, 0.6)]
        return joined([_box((-x, x), (-y, y), (0, top), (255, 110, 0)), *stripes])
    parts = [_box((0.3 - x, x - 0.3), (-y, y), (0, 0.3), BLACK), _box((-x, x), (-y, y), (0.3, top), PAINTS[paint])]
    window = (top - 0.4, top - 0.08)
    parts += [_panel(-x, (y - 0.15, 0.15 - y), window, GLASS), _panel(x, (0.15 - y, y - 0.15), window, GLASS)]
    parts += [_panel(x, (at - 0.25, at + 0.25), (0.5, 0.85), WHITE) for at in (0.3 - y, y - 0.3)]
    parts += [_panel(-x, (at + 0.2, at - 0.2), (0.65, 0.85), (90, 10, 10)) for at in (0.3 - y, y - 0.3)]
    if braking:
        parts.append(_panel(-x, (y, -y), (0.45, 1.15), RED))
    if indicating:
        at = math.copysign(y - 0.45, indicating)
        parts.append(_panel(-x, (at + 0.45, at - 0.45), (0.45, 1.35), AMBER))
    return joined(parts)
