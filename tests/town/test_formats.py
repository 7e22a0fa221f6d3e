"""A written town, through the readers that real data goes through."""

import itertools

import numpy as np
import pytest
import shapely

from dawn_agent.data.annotations import Annotations
from dawn_agent.data.cache import Cache
from dawn_agent.data.cameras import read_image
from dawn_agent.data.dataset import Dataset
from dawn_agent.data.maps import Layer, RoadMap, map_file
from dawn_agent.town.drive import KINDS
from dawn_agent.town.folder import read_manifest
from dawn_agent.town.generate import DESIGNS
from dawn_agent.town.second_stage import SHIFTS


@pytest.fixture(scope="module")
def datasets(small_town, tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    return {split: Dataset.open(f"town_{split}", data_root=small_town, cache_dir=cache) for split in DESIGNS}


def test_splits_have_the_sizes_asked_for_and_every_scene_has_a_kind(small_town, datasets):
    sizes = {split: len(dataset.clips) for split, dataset in datasets.items()}
    assert sizes == {"train": 40, "val": 4, "test": 24, "two_stage": 2 + 2 * len(SHIFTS)}
    kinds = read_manifest(small_town)["kinds"]
    assert set(kinds) == {token for dataset in datasets.values() for token in dataset.by_token}
    assert set(kinds.values()) <= {*KINDS, "second_stage"}
    recovering = {split for split, data in datasets.items() for token in data.by_token if kinds[token] == "recovery"}
    assert recovering == {"train"}


def test_splits_share_no_city_and_no_road_shape(datasets):
    for a, b in itertools.combinations([dataset.clips[0] for dataset in datasets.values()], 2):
        assert a.city != b.city
        assert np.abs(a.poses(1, 8) - b.poses(1, 8)).max() > 0.1


def test_every_frame_has_a_picture_the_future_too(datasets):
    for dataset in datasets.values():
        for clip in dataset.clips:
            assert all(clip.image(offset).is_file() for offset in range(-3, clip.future + 1))
        assert read_image(dataset.clips[-1].image()).shape == (270, 480, 3)


def test_the_ego_status_agrees_with_the_poses(datasets):
    clips = datasets["test"].clips + datasets["train"].clips
    before, _, after = np.stack([clip.poses(-1, 1)[:, :2] for clip in clips], axis=1)
    np.testing.assert_allclose(after - before, [clip.observation().velocity for clip in clips], atol=0.4)
    accelerations = np.array([clip.observation().acceleration for clip in clips])
    error = np.abs(4 * (after + before) - accelerations)  # of differences over half a second, which blur sudden changes
    assert (error.mean(0) < 0.25 * np.abs(accelerations).mean(0)).all()


def test_routes_are_connected_and_the_ego_keeps_to_them(small_town, datasets, tmp_path):
    clip = datasets["test"].clips[0]
    city = RoadMap(map_file(small_town / "maps", clip.city), "key", Cache(tmp_path))
    notes = Annotations(clip.source.path, clip.log)
    route = [city.block_of_id[block] for block in notes.route(clip.frame)]
    assert len(route) >= 5
    for block, following in zip(route, route[1:]):
        assert following in city.successors[block]
        for lane in city.lanes_of[block]:
            (onward,) = set(city.successors[lane]) & set(city.lanes_of[following])
            np.testing.assert_allclose(city.baseline(lane)[-1], city.baseline(onward)[0], atol=1e-3, rtol=0)
    for point in shapely.points(clip.log.poses[:, :2]):
        lanes = city.touching(point, Layer.LANE, Layer.LANE_CONNECTOR)
        assert set(city.arrays.parents[lanes]) & set(route)


def test_synthetic_scenes_continue_the_log_from_other_places(datasets):
    dataset = datasets["two_stage"]
    (group,) = dataset.groups
    first = dataset.by_token[group.now]
    logged = Annotations(first.source.path, first.log)
    for (token, _), shift in zip(group.pairs, SHIFTS):
        clip = dataset.by_token[token]
        assert len(token) == 17
        assert clip.log.follows == first.log.tokens[first.frame + 8]
        moved = np.linalg.norm(clip.log.poses[3, :2] - first.log.poses[first.frame + 8, :2])
        assert moved == pytest.approx(np.hypot(*shift), rel=0.3, abs=1e-6)
        notes = Annotations(clip.source.path, clip.log)
        for frame in (3, 11):
            ours, theirs = notes.objects(frame), logged.objects(first.frame + 5 + frame)
            order = [ours.names.index(name) for name in theirs.names]
            assert order
            np.testing.assert_allclose(ours.poses[order, :2], theirs.poses[:, :2], atol=1e-6, rtol=0)
            np.testing.assert_allclose(ours.velocities[order], theirs.velocities, atol=1e-6)
            assert notes.red_lights(frame) == logged.red_lights(first.frame + 5 + frame)
