"""The logged driver. It has one cruising speed, and brakes only for what is in the front camera's view."""

from __future__ import annotations

import math

import numpy as np

from dawn_agent.town.actors import TICK, Phase, World
from dawn_agent.town.camera import in_view
from dawn_agent.town.control import LINE_GAP, advanced, bend_speeds, cruising, following, slowing
from dawn_agent.town.road import LANE_WIDTH, STEP
from dawn_agent.town.scenery import light_place

RESPONSE = 0.15  # 1/m, the natural frequency with which it returns to its path
STEERING_LAG = 0.25  # s


class Expert:
    def __init__(self, world: World) -> None:
        self._world = world
        road, slope = world.road, np.gradient(world.path, STEP)
        stretch = 1 - road.curvatures * world.path
        turning = road.curvatures / stretch + np.gradient(slope, STEP) / stretch**2
        self._yaws = np.arctan(slope / stretch).tolist()
        self._curvatures = np.convolve(turning, np.full(9, 1 / 9), "same").tolist()
        self._speeds = bend_speeds(road, float(world.path.mean()))

    def tick(self, lapse: tuple[float, float] | None = None) -> str | None:
        """Move the ego, and name the hazard that holds it back, if one does.

        In a `lapse` it ignores its place in the lane, and adds errors to its lateral and forward acceleration.
        """
        world, ego, road = self._world, self._world.ego, self._world.road
        wanted, hazard = self._pedal()
        here = road.sample(ego.s)
        steering = self._curvatures[road.sample(ego.s + ego.speed * STEERING_LAG)]
        if lapse:
            steering += lapse[0] / max(ego.speed, 4.0) ** 2
            wanted += min(lapse[1], 0.0) if hazard else lapse[1]
        else:
            offset, yaw = ego.d - float(world.path[here]), ego.yaw - self._yaws[here]
            steering -= RESPONSE**2 * offset + 1.8 * RESPONSE * yaw
        ego.curvature += (steering - ego.curvature) * TICK / STEERING_LAG
        ego.speed, ego.acceleration = advanced(ego.speed, ego.acceleration, wanted)

        travelled = (ego.speed - ego.acceleration * TICK / 2) * TICK
        before = road.pose(ego.s, 0.0)[2]
        ego.s += travelled * math.cos(ego.yaw) / (1 - road.curvature(ego.s + travelled / 2) * ego.d)
        turned = travelled * ego.curvature - (road.pose(ego.s, 0.0)[2] - before)
        ego.d += travelled * math.sin(ego.yaw + turned / 2)
        ego.yaw += turned
        return hazard

    def _pedal(self) -> tuple[float, str | None]:
        world, ego, road = self._world, self._world.ego, self._world.road
        pose, lane = road.pose(ego.s, ego.d, ego.yaw), world.path[road.sample(ego.s)]
        options: list[tuple[float, str | None]] = [
            (cruising(ego.speed, self._speeds[road.sample(ego.s + 0.8 * ego.speed)]), None)
        ]
        for car in world.cars:
            aside = car.d - lane
            in_lane = abs(aside) < 0.7 * LANE_WIDTH or car.indicating * aside < 0
            if car.direction > 0 and car.s > ego.s and in_lane and in_view(pose, road.pose(car.s, car.d)):
                hazard = "cut_in" if car.cut_in_gap else "lead_braking" if car.braking else "following"
                options.append((following(ego.speed, car.s - car.size[0] / 2 - ego.front, car.speed), hazard))
        for walker in world.walkers:
            passed = (walker.d - lane) * math.copysign(1, walker.yaw) > 2.4
            if walker.speed and not passed and walker.s > ego.front and in_view(pose, road.pose(walker.s, walker.d)):
                options.append((slowing(ego.speed, walker.s - ego.front - 5.0), "pedestrian"))
        for light in world.lights:
            distance = light.junction.start - ego.front
            if light.phase is not Phase.GREEN and distance > 0 and in_view(pose, light_place(light.junction, road)):
                options.append((slowing(ego.speed, distance - LINE_GAP), "red_light"))
        return min(options, key=lambda option: option[0])
