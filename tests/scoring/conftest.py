import numpy as np
import pytest
import shapely

from dawn_agent import Scorer
from dawn_agent.data.annotations import KINDS, Objects
from dawn_agent.data.maps import Layer
from dawn_agent.scoring.outlines import outlines_of
from dawn_agent.scoring.polylines import polyline_of
from dawn_agent.scoring.roads import Lights, roads_of
from dawn_agent.scoring.scene import Scene, past_states
from dawn_agent.scoring.traffic import tracks_of


@pytest.fixture(scope="session")
def on_av2(av2, cache_dir):
    return Scorer("av2", av2, cache_dir)


@pytest.fixture(scope="session")
def on_town(small_town, cache_dir):
    return Scorer("town_test", small_town, cache_dir)


def _street(speed=10.0, others=(), red_from=None, junction=None, reference_speed=None, human=None):
    """A straight street along x. The ego's lane is |y| < 2 and on the route; the one to its left is not.

    `others` are (kind, {frame: (x, y)}, first speed). A light's connector begins at `red_from`.
    """
    shapes = [shapely.box(-100, -2, 300, 6), shapely.box(-100, -2, 300, 2), shapely.box(-100, 2, 300, 6)]
    layers = [Layer.ROADBLOCK, Layer.LANE, Layer.LANE]
    if junction:
        shapes.append(shapely.box(junction[0], -2, junction[1], 6))
        layers.append(Layer.INTERSECTION)
    lights = [] if red_from is None else [shapely.box(red_from, -2, red_from + 20, 2)]
    frames = []
    for frame in range(11):
        seen = [
            (f"track{row}", KINDS.index(k), path[frame], v) for row, (k, path, v) in enumerate(others) if frame in path
        ]
        poses = np.array([(*point, 0.0) for _, _, point, _ in seen]).reshape(-1, 3)
        velocities = np.array([(v, 0.0) for *_, v in seen]).reshape(-1, 2)
        kinds, sizes = np.array([s[1] for s in seen], np.int8), np.tile([4.0, 2.0], (len(seen), 1))
        frames.append(Objects([s[0] for s in seen], kinds, poses, sizes, velocities))
    tracks, rows = tracks_of(frames), np.arange(len(shapes))
    egos = np.array([[speed * t, 0, 0, speed, 0, 0, 0] for t in (-1.5, -1, -0.5, 0)], np.float64)
    reference = np.arange(51)[:, None] * [0.1 * (speed if reference_speed is None else reference_speed), 0, 0]
    return Scene(
        ego=egos[-1],
        past=past_states(np.arange(4) * 500_000, egos),
        roads=roads_of(outlines_of(shapes + lights), rows, np.array(layers), rows == 1),
        centreline=polyline_of(np.arange(-100.0, 300.0)[:, None] * [1.0, 0, 0]),
        lights=Lights(len(shapes) + np.arange(len(lights)), np.ones((len(lights), 41), bool)),
        time=1_600_000_000_000_000,
        tracks=tracks,
        stride=5,
        present=tracks.seen[:, 0],
        light_ids=np.full(len(lights), 77),
        references={"v1": reference, "v2": reference},
        human=human,
        road_map=None,
    )


@pytest.fixture
def street():
    return _street
