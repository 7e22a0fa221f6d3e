import numpy as np
import pytest

from dawn_agent.town import scenery
from dawn_agent.town.actors import PERSON, VAN, Actor, Ego, Phase, World
from dawn_agent.town.camera import CALIBRATION, Camera
from dawn_agent.town.control import LINE_GAP
from dawn_agent.town.road import AHEAD, Junction, Road, arc

JUNCTION = Junction(start=100.0, end=123.0, exit=AHEAD, reach=11.5, centre=np.array([111.5, 0, 0]))


@pytest.fixture(scope="module")
def picture():
    """From the right lane of a straight road along x."""
    road = Road(arc(np.zeros(3), 170, 0), 1, [JUNCTION])
    camera = Camera(World(road, Ego(0, -2, 0), np.full(len(road.line), -2.0), 100))
    return lambda *actors, x=0.0, phase=Phase.GREEN: np.asarray(camera.picture((x, -2, 0), actors, [phase]))


def pixels_of(image, colour):
    """(N, 2) column and row, whatever the shade of the face."""
    return np.argwhere(sum((image == (np.array(colour) * k).astype(int)).all(-1) for k in (1, 0.9, 0.75)))[:, ::-1]


def person(s, d):
    return Actor(s, d, PERSON, "pedestrian")


@pytest.mark.parametrize(("x", "y"), [(10, 0), (20, 3), (30, -2.5)])
def test_things_appear_where_the_logged_calibration_puts_them(picture, x, y):
    coat = np.array([x - 0.4, y, 1.05]) - CALIBRATION["sensor2lidar_translation"]
    ray = CALIBRATION["cam_intrinsic"] @ CALIBRATION["sensor2lidar_rotation"].T @ coat
    seen = pixels_of(picture(person(x, y - 2)), scenery.COAT)
    np.testing.assert_allclose(seen.mean(0) + 0.5, ray[:2] / ray[2], atol=1.5)


def test_hidden_things_leave_no_trace(picture):
    van = Actor(15, -2, VAN)
    assert (picture(van) != picture()).any()
    for hidden in (person(25, -2), person(-5, -2), person(4, 5), person(95, -2)):
        np.testing.assert_array_equal(picture(van, hidden), picture(van))


def test_brake_lights_show_from_behind_only(picture):
    assert len(pixels_of(picture(Actor(30, -2, braking=True)), scenery.RED)) > 200
    assert len(pixels_of(picture(Actor(30, -2)), scenery.RED)) == 0
    assert len(pixels_of(picture(Actor(30, -2, braking=True, yaw=np.pi)), scenery.RED)) == 0


@pytest.mark.parametrize("x", [40, JUNCTION.start - LINE_GAP - 4.049])
@pytest.mark.parametrize("phase", Phase)
def test_the_light_is_legible_from_afar_and_from_the_stop_line(picture, phase, x):
    image = picture(x=x, phase=phase)
    lit = tuple(len(pixels_of(image, colour)) > 50 for colour in (scenery.RED, scenery.AMBER, scenery.GREEN))
    assert lit == phase.value


def test_the_stop_line_is_in_view_when_the_expert_waits(picture):
    column = picture(x=JUNCTION.start - LINE_GAP - 4.049)[200:, 240]
    assert (column == scenery.WHITE).all(-1).sum() > 10
