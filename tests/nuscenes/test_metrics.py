import importlib.util
import logging
import os
import sys
import types
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely
from shapely import affinity

from dawn_agent.nuscenes.collisions import NONE, obstacles_met
from dawn_agent.nuscenes.metrics import Futures, horizons


@pytest.fixture
def release(monkeypatch):
    """The metric functions of the DAWN release."""
    if not (checkout := os.environ.get("DAWN_RELEASE_ROOT")):
        pytest.skip("DAWN_RELEASE_ROOT does not name a checkout of COOWAI/DAWN")
    pytest.importorskip("cv2", "4.11", reason="the release's metrics need OpenCV")
    monkeypatch.setitem(sys.modules, "src.utils.logging", types.SimpleNamespace(get_logger=logging.getLogger))
    spec = importlib.util.spec_from_file_location(
        "release", Path(checkout, "app/vjepa_cowa_world_model/utils/metrics.py")
    )
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def probes(futures, count):
    """(count, N, 6, 3) plans that stray from the log by up to tens of metres."""
    noise = np.random.default_rng(0).normal(size=(count, *futures.poses.shape)) * [1, 1, 0.2]
    return futures.poses + noise.cumsum(2) * np.geomspace(0.2, 12, count)[:, None, None, None]


def met(pose, *boxes):
    """On the grid and exactly. A box is x, y, heading, length, width."""
    rows = np.array([[x, y, np.cos(h), np.sin(h), length / 2, width / 2] for x, y, h, length, width in boxes])
    return obstacles_met(np.array([pose], float), np.zeros(1, int), np.array([0, len(rows)]), rows)[0].tolist()


@pytest.mark.parametrize("squeeze", [1, 0.5])
def test_our_figures_equal_the_releases(real, release, squeeze):
    """Squeezed, the obstacles crowd the logged path, so that many steps are excused."""
    import torch

    keyframes = replace(real.keyframes, boxes=real.keyframes.boxes * [1, squeeze, 1, 1, 1, 1])
    futures, maps = Futures.of(keyframes, real.clips), []
    for start, end in zip(keyframes.starts, keyframes.starts[1:]):
        x, y, cos, sin, half_length, half_width = keyframes.boxes[start:end][:50].T
        boxes = np.column_stack([x, y, 0 * x, 2 * half_length, 2 * half_width, 0 * x, np.arctan2(sin, cos)])
        maps.append(release._rasterize_agents_to_bev(boxes, np.ones(len(x), bool)))
    maps, states = np.array(maps)[futures.frames], np.zeros((len(real.clips), 7, 7))
    states[:, 1:, [0, 1, 5]] = futures.poses
    collisions = 0
    for plans in probes(futures, 40):
        measures = futures.measure(plans)
        ours = measures.by_metric()
        theirs = release.compute_collision_rate(plans, futures.poses, maps, states)
        theirs |= release.compute_world4drive_l2_metrics(torch.tensor(plans), torch.tensor(futures.poses))
        assert ours["collision"].sum(0).tolist() == theirs["collision_counts"]
        assert measures.excused[..., 0].sum(0).tolist() == theirs["gt_collision_counts"]
        for metric, convention, prefix, average in [
            ("l2", "mean_up_to", "l2", "l2_avg"),
            ("l2", "at_time", "l2_point", "l2_point_avg"),
            ("collision", "mean_up_to", "collision", "collision_rate"),
        ]:
            expected = [*(theirs[f"{prefix}_at_{second}s"] for second in (1, 2, 3)), theirs[average]]
            assert list(horizons(ours[metric])[convention].values()) == pytest.approx(expected, abs=1e-12)
        collisions += ours["collision"].sum()
    assert collisions > 1000
    assert squeeze == 1 or measures.excused[..., 0].sum() > 50


def test_the_grid_is_opencvs_up_to_its_edges():
    cv2 = pytest.importorskip("cv2", "4.11", reason="OpenCV is the oracle of the grid")
    generator, hits = np.random.default_rng(0), 0
    for number in range(1500):
        centre = (
            generator.uniform(-50, 50, 2)
            if number % 2
            else generator.permutation([1, -1]) * generator.uniform(46, 50, 2)
        )
        heading, half = (
            generator.uniform(-4, 4),
            generator.uniform(0.1, 1, 2) * generator.choice([0.5, 1.5, 6]) * [1, 0.4],
        )
        ahead, left = half[:, None] * [[np.cos(heading), np.sin(heading)], [-np.sin(heading), np.cos(heading)]]
        corners = centre + np.array([ahead + left, ahead - left, -ahead - left, left - ahead])
        grid = cv2.fillPoly(np.zeros((200, 200), np.uint8), [(100 + 2 * corners * [1, -1]).astype(np.int32)], 1)
        poses = np.column_stack([centre + generator.uniform(-1, 1, (20, 2)) * (half[0] + 3), np.zeros(20)])
        cells = (100 + 2 * poses[:, :2] * [1, -1]).astype(int)
        expected = [np.pad(grid, 40)[r + 38 : r + 42, c + 36 : c + 46].any() for c, r in cells]
        box = np.array([[*centre, np.cos(heading), np.sin(heading), *half]])
        assert (obstacles_met(poses, np.zeros(20, int), np.array([0, 1]), box)[:, 0] != NONE).tolist() == expected
        hits += sum(expected)
    assert 5000 < hits < 25000


def test_exact_collisions_are_shapelys(real):
    def polygon(x, y, heading, behind, ahead, half_width):
        outline = affinity.rotate(shapely.box(-behind, -half_width, ahead, half_width), heading, (0, 0), True)
        return affinity.translate(outline, x, y)

    keyframes, futures = real.keyframes, Futures.of(real.keyframes, real.clips)
    obstacles = np.array([polygon(x, y, np.arctan2(s, c), a, a, b) for x, y, c, s, a, b in keyframes.boxes])
    plans, expected = probes(futures, 3)[1], np.zeros((69, 6), bool)
    for (row, step), frame in np.ndenumerate(futures.frames):
        (x, y, heading), near = (
            futures.poses[row, step],
            obstacles[keyframes.starts[frame] : keyframes.starts[frame + 1]],
        )
        ego = affinity.translate(polygon(*plans[row, step], 1.542, 2.542, 0.925), -x, -y)
        expected[row, step] = shapely.intersects(affinity.rotate(ego, -heading, (0, 0), True), near).any()
    assert expected.sum() > 20
    np.testing.assert_array_equal(futures.measure(plans).obstacles[..., 1] != NONE, expected)


def test_the_ego_car_covers_forty_cells_whatever_its_heading():
    cells = [(column, row) for column in range(-8, 9) for row in range(-8, 9)]
    covered = [(c, r) for c, r in cells if met((0.1, -0.1, 1), (c / 2 + 0.25, -r / 2 - 0.25, 0, 0.1, 0.1))[0] == 0]
    assert covered == [(column, row) for column in range(-4, 6) for row in range(-2, 2)]


def test_only_exact_boxes_turn_with_the_plan():
    assert met((0, 0, 0), (0, 2.2, 0, 0.5, 0.5)) == [NONE, NONE]
    assert met((0, 0, np.pi / 2), (0, 2.2, 0, 0.5, 0.5)) == [NONE, 0]


def test_the_grid_takes_the_first_fifty_obstacles_if_centred_on_it():
    far, near = (90, 0, 0, 4, 2), (0, 0, 0, 4, 2)
    assert met((0, 0, 0), *[far] * 49, near) == [49, 49]
    assert met((0, 0, 0), *[far] * 50, near) == [NONE, 50]
    assert met((48, 0, 0), (50.1, 0, 0, 4, 2)) == [NONE, 0]


def test_cones_are_no_obstacles_and_a_step_where_the_log_collides_is_excused(street):
    street.infos[2]["gt_boxes"][1, 1] = 1.5
    dataset = street.open()
    futures = Futures.of(dataset.keyframes, dataset.clips[:1])
    for metric in ("collision", "box_collision"):
        assert futures.measure(futures.poses + np.array([0, 3, 0])).by_metric()[metric].tolist() == [[1, 0, 1, 1, 1, 1]]
        assert not futures.measure(futures.poses - np.array([0, 4, 0])).by_metric()[metric].any()


def test_the_log_in_float32_never_collides(real):
    crowded = replace(real.keyframes, boxes=real.keyframes.boxes * [1, 0.5, 1, 1, 1, 1])
    futures = Futures.of(crowded, real.clips)
    assert not futures.measure(futures.poses.astype(np.float32)).by_metric()["collision"].any()


def test_the_two_conventions():
    assert horizons(np.array([[0, 0, 0, 0, 0, 0], [2, 4, 6, 8, 10, 12]])) == {
        "mean_up_to": {"1s": 1.5, "2s": 2.5, "3s": 3.5, "average": 2.5},
        "at_time": {"1s": 2, "2s": 4, "3s": 6, "average": 4},
    }
