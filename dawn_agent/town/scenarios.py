"""What happens on a drive. Every road winds and has oncoming traffic; a scenario adds its own hazards."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from dawn_agent.town.actors import BARRIER, CAR, PERSON, VAN, Actor, Car, Ego, Light, Walker, World
from dawn_agent.town.road import AHEAD, LANE_WIDTH, SPEED_LIMIT, lane_centre, lay_road

Rng = np.random.Generator
START = 25.0  # s of the ego's first pose
RUN_OUT = 90.0  # m of road beyond the finish, so that its end is never in view
PAINTS = 5
WIDE = 1.1  # m by which other cars keep out: NAVSIM's time to collision looks straight ahead, even in a bend


def new_world(rng: Rng, origin: np.ndarray, number: int) -> World:
    """Scenarios take turns, so that even a small split has them in proportion."""
    world = SCENARIOS[number % len(SCENARIOS)](rng, origin)
    road, ego = world.road, world.ego
    for junction in road.junctions:
        hold = rng.uniform(2.0, 5.5) if rng.random() < 0.65 else None
        middle, kerb, crossers = (junction.start + junction.end) / 2, junction.reach + 4, []
        for side in (-1, 1):
            if junction.exit == AHEAD and rng.random() < 0.7:
                lane = middle + side * lane_centre(0)
                crossers.append(Actor(lane, side * kerb, yaw=-side * math.pi / 2, **_looks(rng)))
        world.lights.append(Light(junction, hold, crossers))
    s = START + rng.uniform(20, 90)
    while s < road.length:
        lane, cruise = WIDE - lane_centre(int(rng.integers(road.lanes))), rng.uniform(5, 8)
        if not any(junction.start - 10 < s < junction.end + 20 for junction in road.junctions):
            world.cars.append(_car(rng, s, lane, cruise, direction=-1, yaw=math.pi))
        s += rng.uniform(60, 170)
    if rng.random() < 0.5:
        world.cars.append(_car(rng, START - 20, ego.d, ego.speed))
        world.cars[-1].cruise = SPEED_LIMIT
    return world


def _empty(rng: Rng, origin: np.ndarray, lanes: int, lane: int, stretches: list[float]) -> World:
    """The drive covers these stretches and the junctions between them."""
    road = lay_road(rng, origin, lanes, [*stretches[:-1], stretches[-1] + RUN_OUT])
    ego = Ego(START, lane_centre(lane), rng.uniform(5, 8))
    return World(road, ego, np.full(len(road.line), ego.d), road.junctions[-1].start - RUN_OUT)


def _any_lanes(rng: Rng) -> tuple[int, int]:
    lanes = 1 if rng.random() < 0.8 else 2
    return lanes, int(rng.integers(lanes))


def _looks(rng: Rng) -> dict:
    return {"size": VAN if rng.random() < 0.25 else CAR, "paint": int(rng.integers(PAINTS))}


def _car(rng: Rng, s: float, d: float, cruise: float, **more: float) -> Car:
    return Car(s, d, speed=cruise, cruise=cruise, lane=d, **_looks(rng), **more)  # type: ignore[arg-type]


def _places(rng: Rng, world: World, first: tuple[float, float], apart: tuple[float, float]) -> list[float]:
    places = [START + rng.uniform(*first)]
    while (s := places[-1] + rng.uniform(*apart)) < world.finish - 15:
        places.append(s)
    return places


def bends(rng: Rng, origin: np.ndarray) -> World:
    return _empty(rng, origin, *_any_lanes(rng), [260])


def junctions(rng: Rng, origin: np.ndarray) -> World:
    world = _empty(rng, origin, *_any_lanes(rng), [85, 65, 40])
    if rng.random() < 0.25:
        world.cars.append(_car(rng, START + rng.uniform(25, 35), world.ego.d, rng.uniform(7, 8.5)))
    return world


def braking_lead(rng: Rng, origin: np.ndarray) -> World:
    world = _empty(rng, origin, *_any_lanes(rng), [190])
    lead = _car(rng, START + rng.uniform(25, 40), world.ego.d, rng.uniform(6, 8.5))
    lead.stops = [(s, rng.uniform(2.5, 7)) for s in _places(rng, world, (50, 80), (45, 75))]
    world.cars.append(lead)
    return world


def cut_ins(rng: Rng, origin: np.ndarray) -> World:
    """Slow cars in the other lane. The first pulls in ahead of the ego, as may the others."""
    lane = int(rng.integers(2))
    world = _empty(rng, origin, 2, lane, [220])
    s, cruise = START + rng.uniform(42, 55), rng.uniform(3, 4.5)
    for chance in (1.0, 0.6, 0.5):
        gap = rng.uniform(24, 30) if rng.random() < chance else 0.0
        world.cars.append(_car(rng, s, lane_centre(1 - lane) + (lane - 0.5) * WIDE, cruise, cut_in_gap=gap))
        s += rng.uniform(45, 55)
    return world


def pedestrians(rng: Rng, origin: np.ndarray) -> World:
    lanes = _any_lanes(rng)[0]
    world = _empty(rng, origin, lanes, lanes - 1, [210])
    world.crossings = _places(rng, world, (55, 75), (55, 75))
    for s in world.crossings:
        side = 1 if lanes == 1 and rng.random() < 0.35 else -1
        notice, pace = rng.uniform(36, 46) + 8 * (side > 0), rng.uniform(1.1, 1.4)
        for place in range(rng.choice([0, 1, 2], p=[0.15, 0.5, 0.35])):
            d, yaw = side * (world.road.half_width + 0.5 + 0.7 * place), -side * math.pi / 2
            world.walkers.append(Walker(s + place - 0.5, d, PERSON, "pedestrian", yaw=yaw, notice=notice, pace=pace))
    return world


def parked(rng: Rng, origin: np.ndarray) -> World:
    """With one lane, cars stand half on the shoulder and the expert swerves. With two, its lane is blocked."""
    lanes, lane = _any_lanes(rng)
    world = _empty(rng, origin, lanes, lane, [250])

    def ramp(start: float, length: float) -> np.ndarray:
        return (1 - np.cos(math.pi * np.clip((world.road.stations - start) / length, 0, 1))) / 2

    for s in _places(rng, world, (50, 70), (65, 90)):
        if lanes == 1:
            world.obstacles.append(Actor(s, -LANE_WIDTH + rng.uniform(-0.1, 0.15), **_looks(rng)))
            world.path += 1.7 * (ramp(s - 34, 20) - ramp(s + 4, 22))
        else:
            looks = _looks(rng) if rng.random() < 0.5 else {"size": BARRIER, "name": "barrier"}
            world.obstacles.append(Actor(s, lane_centre(lane), **looks))
            world.path += (lane_centre(1 - lane) - lane_centre(lane)) * ramp(s - 42, 28)
            lane = 1 - lane
    return world


SCENARIOS: list[Callable[[Rng, np.ndarray], World]] = [
    junctions,
    braking_lead,
    pedestrians,
    parked,
    cut_ins,
    bends,
    junctions,
    bends,
]
