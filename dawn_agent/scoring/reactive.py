"""Traffic that reacts to one rollout: NAVSIM v2's IDM vehicles.

Only the vehicles of the first frame drive. They see each other and the ego car, but no other class and no light, and
they stop at the end of their first lane. The other classes replay the log.
"""

from __future__ import annotations

import math

import numpy as np

from dawn_agent.data.annotations import VEHICLE
from dawn_agent.scoring.boxes import Box, apart, bounds_of, box_of, overlap, store, touch
from dawn_agent.scoring.idm import HEADWAY, Driver, idm_acceleration
from dawn_agent.scoring.jit import inner, kernel
from dawn_agent.scoring.polylines import pose_at
from dawn_agent.scoring.rails import Rails
from dawn_agent.scoring.scene import Scene
from dawn_agent.scoring.strips import PIECE, lay_strip, put, strip_bounds, strips_gap, strips_touch
from dawn_agent.scoring.traffic import Traffic, traffic_of
from dawn_agent.scoring.vehicle import COS, HALF_LENGTH, HALF_WIDTH, SIN, STEP, STEPS, X, Y, ego_box, speed_of

_DRIVER = Driver(acceleration=1.0, braking=2.0, exponent=4.0)
_FIRST_TARGET, _RADIUS = 10.0, 100.0  # m/s until a lane has a limit; m from the ego car, beyond which vehicles vanish


def reacting(scene: Scene, logged: Traffic, states: np.ndarray) -> Traffic:
    """The traffic around one rollout (STEPS, STATE). The first step shows the log's first frame as it is."""
    boxes = logged.boxes[:, :STEPS].copy()
    boxes[~scene.present, 0, 0] = boxes[scene.tracks.kinds == VEHICLE, 1:, 0] = np.nan
    _drive(scene.rails, logged.speeds, states, boxes)
    _park(scene.rails, boxes)
    return traffic_of(boxes, logged.speeds, scene.tracks.kinds)


@inner
def _box_on(poses: np.ndarray, arcs: np.ndarray, place: float, size: np.ndarray) -> Box:
    x, y, heading = pose_at(poses, arcs, place)
    return x, y, math.cos(heading), math.sin(heading), size[4], size[5]


@kernel
def _drive(rails: Rails, first_speeds: np.ndarray, states: np.ndarray, boxes: np.ndarray) -> None:
    """Vehicles move one after another, so each sees those before it a step on. Row V stands for the ego car."""
    count, longest = len(rails.tracks), 0
    for v in range(count):
        longest = max(longest, rails.starts[v + 1] - rails.starts[v])
    active, targets, speeds = np.ones(count + 1, np.bool_), np.empty(count), np.empty(count + 1)
    places, current = rails.places.copy(), np.empty((count + 1, 6))
    # What the others see of a vehicle: its box and, once it has moved, the way that it covers in its headway.
    pieces, used = np.empty((count + 1, 2 * longest + 1, PIECE)), np.ones(count + 1, np.int64)
    reaches, corridor = np.empty((count + 1, 4)), np.empty((2 * longest, PIECE))

    target = _FIRST_TARGET
    for v in range(count):
        box, rail = box_of(rails.boxes[v]), slice(rails.starts[v], rails.starts[v + 1])
        active[v] = not touch(box, ego_box(states[0]))
        for other in range(v):
            active[v] &= not (active[other] and touch(box, box_of(rails.boxes[other])))
        if active[v] and rails.limits[v] > 0:  # a lane without a limit inherits the previous vehicle's
            target = rails.limits[v]
        speed = first_speeds[rails.tracks[v]]
        targets[v], speeds[v] = target, speed_of(states[0]) if math.isnan(speed) else speed
        store(current[v], _box_on(rails.poses[rail], rails.arcs[rail], places[v], rails.boxes[v]))
        put(pieces[v], 0, box)
        store(reaches[v], strip_bounds(pieces[v, :1]))

    for step in range(1, STEPS):
        state = states[step - 1]  # the ego box that they see is a step old, and centred on the rear axle
        store(current[count], (state[X], state[Y], state[COS], state[SIN], HALF_LENGTH, HALF_WIDTH))
        put(pieces[count], 0, box_of(current[count]))
        store(reaches[count], strip_bounds(pieces[count, :1]))
        speeds[count] = speed_of(state)
        for v in range(count):
            active[v] &= math.hypot(current[v, 0] - state[X], current[v, 1] - state[Y]) <= _RADIUS
        for v in range(count):
            if not active[v]:
                continue
            rail = slice(rails.starts[v], rails.starts[v + 1])
            poses, arcs, half_length, half_width = rails.poses[rail], rails.arcs[rail], current[v, 4], current[v, 5]
            ahead = corridor[: lay_strip(poses, arcs, places[v], arcs[-1], half_width, corridor)]
            way, least, lead = strip_bounds(ahead), math.inf, -1
            for other in range(count + 1):
                reach, shape = bounds_of(reaches[other]), pieces[other, : used[other]]
                if other == v or not active[other] or not overlap(way, reach):
                    continue
                if not apart(bounds_of(reaches[v]), reach, least) and strips_touch(ahead, shape, reach):
                    found = strips_gap(pieces[v, : used[v]], shape, reach, least)
                    least, lead = (found, other) if found < least else (least, lead)
            room, lead_speed = arcs[-1] - places[v] - half_length, 0.0
            if lead >= 0:
                room = least
                lead_speed = speeds[lead] * (current[lead, 2] * current[v, 2] + current[lead, 3] * current[v, 3])
            acceleration = idm_acceleration(_DRIVER, speeds[v], targets[v], room, lead_speed)
            places[v] += STEP * speeds[v]
            speeds[v] = max(speeds[v] + STEP * acceleration, 0.0)

            box = _box_on(poses, arcs, places[v], rails.boxes[v])
            store(current[v], box)
            store(boxes[rails.tracks[v], step], box)
            put(pieces[v], 0, box)
            front = places[v] + half_length + speeds[v] * HEADWAY
            used[v] = 1 + lay_strip(poses, arcs, places[v] - half_length, front, half_width, pieces[v, 1:])
            store(reaches[v], strip_bounds(pieces[v, : used[v]]))


@kernel
def _park(rails: Rails, boxes: np.ndarray) -> None:
    """A parked vehicle shows in the steps when it touches no driving one, and no parked one that shows before it."""
    for step in range(1, STEPS):
        for turn in range(len(rails.parked)):
            box, free = box_of(boxes[rails.parked[turn], 0]), True
            for others in (rails.tracks, rails.parked[:turn]):
                for other in others:
                    free &= not touch(box, box_of(boxes[other, step]))
            if free:
                store(boxes[rails.parked[turn], step], box)
