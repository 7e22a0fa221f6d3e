"""NAVSIM's front camera at a quarter of its resolution, as a pinhole, and a painter's-algorithm renderer for it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np
from PIL import Image, ImageDraw

from dawn_agent.data.poses import rotated
from dawn_agent.town import scenery
from dawn_agent.town.actors import Actor, Phase, World
from dawn_agent.town.scenery import Faces, Pose

WIDTH, HEIGHT = 480, 270
FOCAL, CENTRE = 1545 / 4, (960 / 4, 560 / 4)  # pixels
FORWARD, UP = 1.65, 1.52  # m from the rear axle, on the ground
NEAR, RANGE = 0.5, 90.0  # m; nothing outside is drawn
SKY, GRASS = (176, 210, 238), (88, 142, 74)
_FINE = 2  # drawn at this multiple of the size, then averaged

CALIBRATION = {
    "sensor2lidar_rotation": np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]),
    "sensor2lidar_translation": np.array([FORWARD, 0, UP]),
    "cam_intrinsic": np.array([[FOCAL, 0, CENTRE[0]], [0, FOCAL, CENTRE[1]], [0, 0, 1]]),
    "distortion": np.zeros(5),
}


def in_view(ego: Pose, point: Sequence[float]) -> bool:
    """Whether a thing about 2 m wide at a world point (x, y) is within the picture's width and the camera's range."""
    x, y, cos, sin = point[0] - ego[0], point[1] - ego[1], math.cos(ego[2]), math.sin(ego[2])
    depth = x * cos + y * sin - FORWARD
    return 0 < depth < RANGE and abs(y * cos - x * sin) < depth * CENTRE[0] / FOCAL + 0.5


class Camera:
    """Takes pictures of one road."""

    def __init__(self, world: World) -> None:
        self._road = world.road
        self._ground, self._furniture = scenery.ground(world.road, world.crossings), scenery.furniture(world.road)
        self._backdrop = Image.new("RGB", (WIDTH * _FINE, HEIGHT * _FINE), GRASS)
        self._backdrop.paste(SKY, (0, 0, WIDTH * _FINE, round(CENTRE[1] * _FINE)))

    def picture(self, ego: Pose, actors: Iterable[Actor], phases: Sequence[Phase]) -> Image.Image:
        road, things = self._road, [self._furniture]
        things += [scenery.light(junction, road, phase) for junction, phase in zip(road.junctions, phases)]
        things += [scenery.actor(actor, road.pose(actor.s, actor.d, actor.yaw)) for actor in actors]
        eye = np.array([ego[0] + FORWARD * math.cos(ego[2]), ego[1] + FORWARD * math.sin(ego[2]), UP])
        image = self._backdrop.copy()
        canvas = ImageDraw.Draw(image)
        _paint(canvas, self._ground, eye, ego[2], upright=False)
        _paint(canvas, scenery.joined(things), eye, ego[2], upright=True)
        return image.reduce(_FINE)


def _paint(canvas: ImageDraw.ImageDraw, faces: Faces, eye: np.ndarray, heading: float, upright: bool) -> None:
    rows = np.flatnonzero(np.square(faces.corners[:, 0, :2] - eye[:2]).sum(-1) < RANGE**2)
    if upright:
        rows = rows[np.argsort(-np.square(faces.anchors[rows] - eye[:2]).sum(-1), kind="stable")]
    corners = faces.corners[rows] - eye  # forward, left, up
    corners[..., :2] = rotated(corners[..., :2], np.array(-heading))
    ahead, margin = corners[..., 0] > NEAR, corners[..., 0] * CENTRE[0] / FOCAL
    shown = ahead.any(1) & (corners[..., 1] < margin).any(1) & (corners[..., 1] > -margin).any(1)
    if upright:
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        shown &= (normals * corners[:, 0]).sum(-1) < 0
    corners = corners[shown]
    outlines = _projected(corners).reshape(-1, 8).tolist()
    for face in np.flatnonzero(~ahead[shown].all(1)):
        outlines[face] = _projected(_clipped(corners[face].tolist())).ravel().tolist()
    for outline, colour in zip(outlines, faces.colours[rows[shown]].tolist()):
        canvas.polygon(outline, tuple(colour))


def _projected(points: np.ndarray) -> np.ndarray:
    return (CENTRE - FOCAL * points[..., 1:] / np.maximum(points[..., :1], NEAR)) * _FINE


def _clipped(corners: list[list[float]]) -> np.ndarray:
    """The part of a face that is beyond the near plane."""
    kept = []
    for a, b in zip(corners, corners[1:] + corners[:1]):
        if a[0] > NEAR:
            kept.append(a)
        if (a[0] > NEAR) != (b[0] > NEAR):
            share = (NEAR - a[0]) / (b[0] - a[0])
            kept.append([p + share * (q - p) for p, q in zip(a, b)])
    return np.array(kept)
