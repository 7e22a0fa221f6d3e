"""How other road users and the lights behave. All of them respond to where the ego is."""

from __future__ import annotations

import math

from dawn_agent.town.actors import EGO_FRONT, EGO_REAR, EGO_WIDTH, TICK, Car, Light, Phase, Walker, World
from dawn_agent.town.control import HARD_BRAKING, LINE_GAP, advanced, bend_speeds, cruising, following, slowing
from dawn_agent.town.road import LANE_WIDTH, SIDE_STREET

WARNING = 1.0  # s of indicating before a car leaves its lane
CUT_IN_LASTS = 7.0  # s until it makes way again
AMBER_LASTS = 1.5


class Traffic:
    def __init__(self, world: World) -> None:
        self._world = world
        self._speeds = {car: bend_speeds(world.road, car.d, car.direction) for car in world.cars}

    def tick(self) -> None:
        world = self._world
        for light in world.lights:
            self._switch(light)
        for walker in world.walkers:
            self._walk(walker)
        for car in world.cars:
            self._steer(car)
            car.speed, car.acceleration = advanced(car.speed, car.acceleration, self._pedal(car))
            car.braking = car.pause > 0 or car.acceleration < -0.7 or car.speed < 0.2
            car.s += car.direction * car.speed * TICK / (1 - world.road.curvature(car.s) * car.d)
        world.cars = [car for car in world.cars if 0 < car.s < world.road.length]

    def _pedal(self, car: Car) -> float:
        world, ego = self._world, self._world.ego

        def gap(s: float, length: float = 0.0) -> float:
            return (s - car.s) * car.direction - (car.size[0] + length) / 2

        wanted = [cruising(car.speed, min(car.cruise, self._speeds[car][world.road.sample(car.s)]))]
        if car.stops and car.s > car.stops[0][0]:
            car.pause = car.stops.pop(0)[1]
        if car.pause > 0:
            car.pause -= TICK
            wanted.append(-2.2)
        for other in world.cars:
            if other.direction == car.direction and abs(other.d - car.d) < 3 and gap(other.s, -car.size[0]) > 0:
                wanted.append(following(car.speed, gap(other.s, other.size[0]), other.speed))
        behind_ego = gap(ego.s + (EGO_FRONT - EGO_REAR) / 2, EGO_FRONT + EGO_REAR)
        in_line = abs(ego.d - car.d) < (EGO_WIDTH + car.size[1]) / 2 + 0.3
        if behind_ego > 0 and (in_line or (car.direction > 0 and not car.cut_in_gap and car.cruise > 8)):
            wanted.append(following(car.speed, behind_ego - 2, ego.speed * car.direction))
        lines = [gap(walker.s) - 1 for walker in world.walkers if walker.speed]
        for light in world.lights:
            if light.phase is not Phase.GREEN:
                lines.append(gap(light.junction.start if car.direction > 0 else light.junction.end))
        wanted += [slowing(car.speed, line - LINE_GAP) for line in lines if line > car.speed**2 / (2 * HARD_BRAKING)]
        return min(wanted)

    def _steer(self, car: Car) -> None:
        world, ego = self._world, self._world.ego
        target = car.lane
        if car.direction < 0:  # gives room to an ego that is near the centre line, or is about to be
            meeting = world.path[world.road.sample((car.s + ego.s) / 2)]
            if -8 < car.s - ego.s < 50:
                target = max(target, min(max(ego.d, meeting) + 5.1, car.lane + 1.1))
        elif car.cut_in_gap:
            target = self._cut_in(car)
        elif car.s < ego.s and world.obstacles:
            target = world.path[world.road.sample(car.s + car.speed)]
        most = min(1.6, 0.35 * car.speed)
        car.drift += 0.3 * (min(max(1.3 * (target - car.d), -most), most) - car.drift)
        car.d += car.drift * TICK
        car.yaw = math.atan2(car.drift, car.direction * max(car.speed, 1.0))

    def _cut_in(self, car: Car) -> float:
        """The d that a slow car wants: it indicates, takes the ego's lane for a while, and returns to its own."""
        other = float(self._world.path[0])
        if car.cut_in_time >= 0:
            car.cut_in_time += TICK
        elif car.s - car.size[0] / 2 - self._world.ego.front < car.cut_in_gap:
            car.cut_in_time = 0.0
        goal = other if 0 <= car.cut_in_time < CUT_IN_LASTS else car.lane
        car.indicating = 0 if abs(goal - car.d) < LANE_WIDTH / 4 else 1 if goal > car.d else -1
        return other if WARNING <= car.cut_in_time < CUT_IN_LASTS + WARNING else car.lane

    def _walk(self, walker: Walker) -> None:
        side = math.copysign(1, walker.yaw)
        called = walker.s - self._world.ego.front < walker.notice
        walker.speed = walker.pace if called and walker.d * side < self._world.road.half_width + 1.5 else 0.0
        walker.d += side * walker.speed * TICK

    def _switch(self, light: Light) -> None:
        world, junction = self._world, light.junction
        if light.hold is None:
            return
        light.age += TICK
        distance = junction.start - world.ego.front
        entered = any(junction.start - 3 < car.s < junction.end + 3 for car in world.cars)
        for car in light.crossers:
            if car.speed or (light.phase is Phase.RED and not entered and light.hold > 0):
                side = math.copysign(1, car.yaw)
                arrived = car.d * side > junction.reach + SIDE_STREET - 15
                car.speed = max(car.speed - 3 * TICK, 0.0) if arrived else min(car.speed + 2.5 * TICK, 9.0)
                car.d += side * car.speed * TICK
        if light.phase is Phase.RED and distance < 25:
            light.hold -= TICK
        busy = any(car.speed and car.d * math.copysign(1, car.yaw) < world.road.half_width for car in light.crossers)
        due, following_phase = {
            Phase.GREEN: (light.hold > 0 and distance < 75, Phase.AMBER),
            Phase.AMBER: (light.age > AMBER_LASTS, Phase.RED),
            Phase.RED: (light.hold <= 0 and not busy, Phase.RED_AMBER),
            Phase.RED_AMBER: (light.age > AMBER_LASTS, Phase.GREEN),
        }[light.phase]
        if due:
            light.phase, light.age = following_phase, 0.0
