"""Who and what is on a road, in its (s, d) frame. Speeds are m/s over the ground."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from dawn_agent.town.road import Junction, Road

TICK = 0.1  # s
EGO_FRONT, EGO_REAR, EGO_WIDTH = 4.049, 1.127, 2.297  # m from the rear axle, as in nuPlan
CAR, VAN, PERSON, BARRIER = (4.6, 1.95, 1.6), (5.2, 2.1, 2.3), (0.8, 0.8, 1.9), (0.8, 2.8, 1.4)


@dataclass(eq=False)
class Actor:
    """A box centred at (s, d), turned by `yaw` from the road's direction."""

    s: float
    d: float
    size: tuple[float, float, float] = CAR  # length, width, height
    name: str = "vehicle"  # NAVSIM's class
    paint: int = 0
    yaw: float = 0.0
    speed: float = 0.0
    braking: bool = False
    indicating: int = 0  # 1 to its left, -1 to its right


@dataclass(eq=False)
class Car(Actor):
    """Drives along the road; against s if `direction` is -1."""

    direction: int = 1
    cruise: float = 0.0
    lane: float = 0.0  # the d that it wants
    acceleration: float = 0.0
    drift: float = 0.0  # m/s to the left
    stops: list[tuple[float, float]] = field(default_factory=list)  # s at which it brakes hard, and for how long
    pause: float = 0.0  # s of braking or standing still to come
    cut_in_gap: float = 0.0  # it takes the ego's lane when the ego is this close behind; 0 for never
    cut_in_time: float = -1.0  # s since it began to


@dataclass(eq=False)
class Walker(Actor):
    """Waits at a kerb, and crosses when the ego is `notice` metres away."""

    notice: float = 0.0
    pace: float = 0.0


class Phase(Enum):
    """Which of the red, amber and green lamps are lit."""

    GREEN = (False, False, True)
    AMBER = (False, True, False)
    RED = (True, False, False)
    RED_AMBER = (True, True, False)


@dataclass(eq=False)
class Light:
    """Governs both directions of the route through a junction."""

    junction: Junction
    hold: float | None  # s for which it stays red once the ego is near; None if it stays green
    crossers: list[Actor]  # cars of the side streets, which go while it is red
    phase: Phase = Phase.GREEN
    age: float = 0.0  # s in this phase


@dataclass
class Ego:
    """The rear axle."""

    s: float
    d: float
    speed: float
    yaw: float = 0.0
    acceleration: float = 0.0
    curvature: float = 0.0  # of its path, 1/m

    @property
    def front(self) -> float:
        return self.s + EGO_FRONT


@dataclass
class World:
    road: Road
    ego: Ego
    path: np.ndarray  # (M,) the d that the expert wants at each of the road's samples
    finish: float  # the drive ends at this s
    cars: list[Car] = field(default_factory=list)
    walkers: list[Walker] = field(default_factory=list)
    obstacles: list[Actor] = field(default_factory=list)
    lights: list[Light] = field(default_factory=list)
    crossings: list[float] = field(default_factory=list)  # s of the zebra crossings

    @property
    def actors(self) -> list[Actor]:
        return [*self.cars, *self.walkers, *self.obstacles, *(car for light in self.lights for car in light.crossers)]
