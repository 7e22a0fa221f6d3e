"""The simulation, without files."""

import numpy as np
import pytest

from dawn_agent.town import scenarios
from dawn_agent.town.actors import EGO_WIDTH, Car, Phase
from dawn_agent.town.drive import KINDS, PLAN, drive, expert_scenes
from dawn_agent.town.expert import Expert
from dawn_agent.town.traffic import Traffic

ORIGIN = np.zeros(2)


def driven(number, lapses):
    rng = np.random.default_rng(number)
    world = scenarios.new_world(rng, ORIGIN, number)
    return world, drive(world, rng, lapses)


@pytest.fixture(scope="module")
def drives():
    return [driven(number, lapses=number % 2 == 1) for number in range(42)]


def off_path(world, frame):
    return abs(frame.ego.d - world.path[world.road.sample(frame.ego.s)])


def test_every_kind_of_scene_occurs(drives):
    assert {kind for _, frames in drives for kind in expert_scenes(frames).values()} == set(KINDS)


def test_the_expert_finishes_on_the_road_untouched_and_never_runs_a_red_light(drives):
    reds = 0
    for world, frames in drives:
        assert frames[-1].ego.s >= world.finish
        for frame in frames:
            ego = frame.ego
            assert abs(ego.d) + EGO_WIDTH / 2 < world.road.half_width
            for actor in frame.actors.values():
                along, across = np.abs([np.cos(actor.yaw), np.sin(actor.yaw)])
                length, width = np.array([[along, across], [across, along]]) @ actor.size[:2]
                apart = abs(actor.s - ego.s - 1.461) - (length + 5.176) / 2, abs(actor.d - ego.d) - (width + 2.297) / 2
                assert max(apart) > 0
            for junction, phase in zip(world.road.junctions, frame.phases):
                if phase is not Phase.GREEN and ego.s < junction.end:
                    assert ego.front < junction.start
                    reds += ego.speed < 0.1
    assert reds > 10


def test_lapses_lie_in_the_history_and_the_label_is_the_recovery(drives):
    now, later = [], []
    for world, frames in drives:
        for index, kind in expert_scenes(frames).items():
            assert not any(frame.lapsed for frame in frames[index + 1 : index + PLAN + 1])
            if kind == "recovery":
                now.append(off_path(world, frames[index]))
                later.append(off_path(world, frames[index + PLAN]))
    assert np.mean(now) > 0.4
    assert np.mean(later) < np.mean(now) / 3


def test_the_expert_brakes_for_a_car_only_if_the_camera_shows_it():
    def hazard(yaw):
        world = scenarios.bends(np.random.default_rng(0), ORIGIN)
        world.ego.s, world.ego.yaw = 0.0, yaw
        world.cars.append(Car(12.0, world.ego.d, braking=True))
        return Expert(world).tick()

    assert (hazard(0.0), hazard(1.2)) == ("lead_braking", None)


@pytest.mark.parametrize("scenario", [scenarios.cut_ins, scenarios.pedestrians])
def test_others_move_into_the_lane_only_when_the_ego_comes(scenario):
    def farthest_sideways(ego_drives):
        world = scenario(np.random.default_rng(1), ORIGIN)
        world.cars = [car for car in world.cars if car.direction > 0]
        expert, traffic, start = Expert(world), Traffic(world), {actor: actor.d for actor in world.actors}
        farthest = 0.0
        for _ in range(200):
            traffic.tick()
            if ego_drives:
                expert.tick()
            farthest = max(farthest, *(abs(actor.d - d) for actor, d in start.items()))
        return farthest

    assert farthest_sideways(ego_drives=False) == 0
    assert farthest_sideways(ego_drives=True) > 2


def test_a_follower_stops_behind_a_standing_ego():
    world = scenarios.bends(np.random.default_rng(0), ORIGIN)
    world.ego.s, world.ego.speed = 60.0, 0.0
    follower = Car(10.0, world.ego.d, speed=9.0, cruise=9.0, lane=world.ego.d)
    world.cars.append(follower)
    traffic = Traffic(world)
    for _ in range(200):
        traffic.tick()
    assert follower.speed < 0.1
    assert 45 < follower.s < 55
