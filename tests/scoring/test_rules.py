"""The official rules and their quirks, each on a street built for it."""

import numpy as np
import pytest

from dawn_agent.scoring.evidence import evidence
from dawn_agent.scoring.protocols import COMFORT, DAC, DDC, EP, HC, LK, NC, PROTOCOLS, TLC, TTC
from dawn_agent.scoring.rating import rate
from dawn_agent.scoring.scene import past_states
from dawn_agent.scoring.simulation import clock, sampled_plans, simulate
from dawn_agent.scoring.vehicle import AY, VX, VY, YAW_RATE

TIMES = np.arange(1, 9) * 0.5


def straight(speed, y=0.0):
    """Moves over to `y` within two seconds."""
    points = np.column_stack([speed * TIMES, y * np.sin(np.minimum(TIMES / 2, 1) * np.pi / 2) ** 2])
    steps = np.gradient(np.vstack([[0, 0], points]), axis=0)[1:]
    return np.column_stack([points, np.arctan2(steps[:, 1], steps[:, 0])])


def moving(x, y, speed, frames=range(11), sideways=0.0):
    return {frame: (x + speed * frame / 2, y + sideways * frame / 2) for frame in frames}


def rated(scene, plan, protocol="v2"):
    (rating,), _ = rate(scene, plan[None], 0.5, [PROTOCOLS[protocol]])
    return {metric: column[0] for metric, column in rating.columns.items()}


def why(scene, plan, metric, protocol="v2"):
    (rating,), states = rate(scene, plan[None], 0.5, [PROTOCOLS[protocol]])
    return evidence(scene, metric, rating.findings[metric][0], states[0])


@pytest.mark.parametrize("protocol", ["v1", "v2"])
def test_following_the_reference_on_an_empty_street_is_perfect(street, protocol):
    assert list(rated(street(), straight(10), protocol).values()) == pytest.approx([1] * (7 if protocol == "v1" else 9))


@pytest.mark.parametrize(("kind", "value"), [("vehicle", 0), ("pedestrian", 0), ("bicycle", 0), ("barrier", 0.5)])
def test_hitting_a_standing_object(street, kind, value):
    scene = street(others=[(kind, moving(26.5, 0, 0), 0)])
    assert rated(scene, straight(10))[NC] == value
    found = why(scene, straight(10), NC)
    assert (found["time"], found["track"], found["track_class"]) == (2.1, "track0", kind)
    assert (found["contact"], found["track_speed"]) == ("stopped object", 0)
    assert found["ego_speed"] == pytest.approx(10, abs=0.01)


def test_being_hit_from_behind_excuses_that_track_for_good(street):
    assert rated(street(others=[("vehicle", moving(-12, 0, 18), 18)]), straight(10))[NC] == 1


def test_a_track_counts_as_stopped_by_its_first_speed(street):
    """So a car that starts from rest and runs into the ego's back is the ego's fault."""
    assert rated(street(others=[("vehicle", moving(-12, 0, 18), 0)]), straight(10))[NC] == 0


def test_a_standing_car_is_never_at_fault(street):
    assert rated(street(speed=0, others=[("vehicle", moving(20, 0, -8), 8)]), straight(0))[NC] == 1


def test_side_contact_is_a_fault_only_out_of_lane(street):
    scene = street(others=[("vehicle", moving(0, 5.5, 10, sideways=-1), 10)])
    assert rated(scene, straight(10))[NC] == 1
    assert why(scene, straight(10, 1.5), NC)["contact"] == "side"


def test_a_track_seen_once_exists_throughout(street):
    """Frame 10 lies outside v2's window, which then sees this track once."""
    scene = street(others=[("vehicle", {0: (30, 0), 10: (300, 0)}, 54)])
    assert (rated(scene, straight(10), "v1")[NC], rated(scene, straight(10), "v2")[NC]) == (1, 0)


def test_v2_replay_drops_what_touches_the_car_at_the_start(street):
    scene = street(others=[("vehicle", moving(5, 0, 0), 0)])
    assert (rated(scene, straight(10), "v1")[NC], rated(scene, straight(10), "v2")[NC]) == (0, 1)


def test_v2_stops_looking_ahead_sooner(street):
    scene = street(others=[("vehicle", moving(52, 0, 0), 0)])
    assert (rated(scene, straight(10), "v1")[TTC], rated(scene, straight(10), "v2")[TTC]) == (0, 1)
    assert why(scene, straight(10), TTC, "v1")["look_ahead"] == 0.9


def test_a_corner_leaves_the_road_while_the_plans_points_stay_on_it(street):
    plan = straight(10, -1.3)
    found = why(street(), plan, DAC)
    assert plan[:, 1].min() > -2
    assert found["corner"] == "front right"
    _, y, heading = simulate(sampled_plans(plan[None], 0.5, street().ego, 0), street().ego)[0, :, :3].T
    assert found["depth"] == pytest.approx(
        -2 - (y + 4.049 * np.sin(heading) - 1.1485 * np.cos(heading)).min(), abs=1e-4
    )
    assert 0.5 < found["time"] < 2


def test_direction_means_off_the_route_and_v2_exempts_junctions(street):
    plan = straight(10, 3)
    assert rated(street(), plan)[DDC] == 0
    assert rated(street(speed=4), straight(4, 4))[DDC] == 0.5
    assert [rated(street(junction=(0, 90)), plan, protocol)[DDC] for protocol in ("v1", "v2")] == [0, 1]
    assert rated(street(), plan, "v1")["score"] > 0  # v1 reports it with no weight


def test_a_red_light_fails_even_a_car_that_starts_inside(street):
    assert rated(street(red_from=60), straight(10))[TLC] == 1
    assert why(street(red_from=24.5), straight(10), TLC)["time"] == 2.1
    assert why(street(red_from=-10), straight(10), TLC) == {"time": 0, "light": "77", "ego_speed": 10}


def test_lane_keeping_pauses_in_junctions(street):
    assert rated(street(), straight(10, 0.8))[LK] == 0
    assert rated(street(junction=(15, 35)), straight(10, 0.8))[LK] == 1


def test_only_v1_scales_progress_by_compliance(street):
    plan = straight(10, -3)
    assert rated(street(), plan, "v1")[EP] == 0
    assert rated(street(), plan, "v2")[EP] > 0.95


def test_progress_is_not_judged_when_the_reference_hardly_moves(street):
    assert rated(street(speed=0, reference_speed=1), straight(0))[EP] == 1
    assert rated(street(speed=0, reference_speed=3), straight(0))[EP] == 0


def test_the_human_filter_forgives_zeros_only(street):
    for kind, value in (("vehicle", 1), ("barrier", 0.5)):
        scene = street(others=[(kind, moving(30, 0, 0), 0)], human=straight(10))
        assert rated(scene, straight(10))[NC] == value
        assert rated(scene, straight(10), "v1")[NC] < 1


def test_hard_braking_is_uncomfortable_and_never_forgiven(street):
    scene = street(speed=20, human=straight(0))
    assert rated(scene, straight(0))[HC] == rated(scene, straight(0), "v1")[COMFORT] == 0
    found = why(scene, straight(0), COMFORT, "v1")
    assert (found["signal"], found["limit"]) == ("longitudinal acceleration", -4.05)
    assert found["peak"] < -4.05


def test_the_past_has_14_or_15_samples_by_timestamp_jitter():
    egos = np.zeros((4, 7))
    assert [len(past_states(np.array([0, 500_000, 1_000_000, end]), egos)) for end in (1_500_000, 1_500_001)] == [
        14,
        15,
    ]


def test_the_clock_falls_a_microsecond_early_at_times():
    early = {
        int(lag)
        for start in 1_600_000_000_000_001 + np.arange(50)
        for lag in np.arange(41) * 1e5 - clock(start, 41, 0.1)
    }
    assert early == {0, 1}


def test_the_simulation_starts_unsteered_and_drops_lateral_motion():
    ego = np.array([0, 0, 0, 10, 0.5, 0, 2.0])
    (states,) = simulate(sampled_plans(straight(10, 3)[None], 0.5, ego, 0), ego)
    assert (states[0, YAW_RATE], states[0, AY]) == (0, 2)
    assert not states[1:, [VY, AY]].any()


def test_speed_is_displacement_along_the_supplied_heading():
    ego, sideways = np.array([0, 0, 0, 10.0, 0, 0, 0]), straight(10) + np.array([0, 0, np.pi / 3])
    assert simulate(sampled_plans(sideways[None], 0.5, ego, 0), ego)[0, -1, VX] == pytest.approx(5, abs=0.3)
