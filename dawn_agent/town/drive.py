"""Runs a world, and records it twice a second."""

from __future__ import annotations

import copy
from dataclasses import dataclass

import numpy as np

from dawn_agent.town.actors import Actor, Ego, Phase, World
from dawn_agent.town.camera import RANGE
from dawn_agent.town.expert import Expert
from dawn_agent.town.road import AHEAD, LEFT, RIGHT
from dawn_agent.town.traffic import Traffic

TICKS = 5  # in a frame
HISTORY, PLAN, FUTURE = 4, 8, 10  # frames of a scene: up to the current one, in a plan, and after the current one
MOST_FRAMES = 120
LAPSE = 3  # frames
NOTICE = 55.0  # m before a junction from which the command names the turn
# A scene is of the first of these kinds that applies to any frame of its plan.
KINDS = (
    "recovery",
    "pedestrian",
    "cut_in",
    "red_light",
    "lead_braking",
    "parked",
    "turn",
    "following",
    "bend",
    "straight",
)


@dataclass(frozen=True)
class Frame:
    ego: Ego
    actors: dict[int, Actor]  # those within range, by a number that each keeps for the drive
    phases: list[Phase]  # of each junction's light
    turn: int  # the command: AHEAD, LEFT or RIGHT
    kinds: frozenset[str]
    lapsed: bool  # whether the way here from the frame before was not the expert's


def drive(world: World, rng: np.random.Generator, lapses: bool) -> list[Frame]:
    """With `lapses`, the driver errs at the start and once more on the way, and the expert recovers."""
    expert, traffic = Expert(world), Traffic(world)
    numbers = {actor: number for number, actor in enumerate(world.actors)}
    world.ego.curvature = world.road.curvature(world.ego.s)
    starts = [1, int(rng.integers(20, 50))] if lapses else []
    errors = {start: (rng.choice([-1, 1]) * rng.uniform(0.3, 0.8), rng.uniform(-3.0, 0.5)) for start in starts}
    frames: list[Frame] = []
    while world.ego.s < world.finish and len(frames) < MOST_FRAMES:
        lapse = next((error for start, error in errors.items() if 0 <= len(frames) - start < LAPSE), None)
        if any(-5 < obstacle.s - world.ego.s < 35 for obstacle in world.obstacles):
            lapse = None
        for _ in range(TICKS):
            traffic.tick()
            hazard = expert.tick(lapse)
        near = {numbers[a]: copy.copy(a) for a in world.actors if abs(a.s - world.ego.s) < RANGE}
        phases = [light.phase for light in world.lights]
        kinds = frozenset({hazard or "straight", *_surroundings(world)})
        frames.append(Frame(copy.copy(world.ego), near, phases, _command(world), kinds, lapse is not None))
    return frames


def _command(world: World) -> int:
    ahead = [junction for junction in world.road.junctions if junction.start - NOTICE < world.ego.s < junction.end]
    return ahead[0].exit if ahead else AHEAD


def _surroundings(world: World) -> list[str]:
    s, road = world.ego.s, world.road
    applies = {
        "parked": any(0 < obstacle.s - s < 15 for obstacle in world.obstacles),
        "turn": any(
            junction.start < s < junction.end and junction.exit in (LEFT, RIGHT) for junction in road.junctions
        ),
        "bend": abs(road.curvature(s)) > 1e-3,
    }
    return [kind for kind, holds in applies.items() if holds]


def expert_scenes(frames: list[Frame]) -> dict[int, str]:
    """The kind of scene at each frame that has a whole history, and a whole future with no lapse in its plan."""
    scenes = {}
    for now in range(HISTORY - 1, len(frames) - FUTURE):
        if not any(frame.lapsed for frame in frames[now + 1 : now + PLAN + 1]):
            kinds = {kind for frame in frames[now : now + PLAN + 1] for kind in frame.kinds}
            if any(frame.lapsed for frame in frames[now + 1 - HISTORY : now + 1]):
                kinds.add("recovery")
            scenes[now] = next(kind for kind in KINDS if kind in kinds)
    return scenes
