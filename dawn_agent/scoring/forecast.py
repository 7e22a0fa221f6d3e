"""What the reference planner expects of the objects that it sees: they keep their speed and heading."""

from __future__ import annotations

import numpy as np

from dawn_agent.data.annotations import BICYCLE, EGO, MOVES, PEDESTRIAN, VEHICLE, Objects
from dawn_agent.data.poses import wrapped
from dawn_agent.scoring.boxes import Box
from dawn_agent.scoring.traffic import Traffic, traffic_of
from dawn_agent.scoring.vehicle import STEP

RADIUS, PLANNED = 100.0, 51  # m that a scene reaches; poses of the reference plan
_MOST = {VEHICLE: 50, PEDESTRIAN: 25, BICYCLE: 10}
_MOST_STATIC = 50


def forecast(objects: Objects, car: Box) -> Traffic:
    """The nearest objects of each kind, moved every second step."""
    distances = np.hypot(objects.poses[:, 0] - car[0], objects.poses[:, 1] - car[1])
    order = np.argsort(distances, kind="stable")
    order = order[(distances[order] <= RADIUS) & (objects.kinds[order] != EGO)]
    kinds = objects.kinds[order]
    groups = [order[kinds == kind][:most] for kind, most in _MOST.items()]
    rows = np.concatenate([order[~MOVES[kinds]][:_MOST_STATIC], *groups])

    kinds, (x, y, heading), (vx, vy) = objects.kinds[rows], objects.poses[rows].T, objects.velocities[rows].T
    speeds = np.where(MOVES[kinds], np.hypot(vx, vy), 0.0)
    signed = np.where(np.abs(wrapped(heading - np.arctan2(vy, vx))) < np.pi / 2, speeds, -speeds)
    boxes = np.empty((len(rows), PLANNED, 6))
    boxes[:] = np.column_stack([x, y, np.cos(heading), np.sin(heading), objects.sizes[rows] / 2])[:, None]
    boxes[..., :2] += (np.arange(PLANNED) // 2 * 2 * STEP)[:, None] * (boxes[:, :1, 2:4] * signed[:, None, None])
    return traffic_of(boxes, speeds, kinds)
