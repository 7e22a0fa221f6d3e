"""The Scorer's promises, on a generated town."""

import dataclasses
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import shapely

from benchmarks.probes import probes
from dawn_agent import DawnError, Scorer
from dawn_agent.data.annotations import Annotations
from dawn_agent.data.poses import rotated, to_world
from dawn_agent.scoring.prepare import City, prepare, scene_of
from dawn_agent.scoring.protocols import PROTOCOLS
from dawn_agent.scoring.rating import rate

ONE_STAGE = ["v1", "v2", "v2_reactive"]


def drawn(scorer, token, count, seed=0):
    clip = scorer.dataset.by_token[token]
    return probes(clip, scorer.scenes(clip), count, np.random.default_rng(seed))


def assert_identical(one, other):
    assert list(one) == list(other)
    for column in one:
        assert np.array_equal(one[column], other[column]), column


@pytest.mark.parametrize("protocol", ONE_STAGE)
def test_order_and_batching_change_no_bit(on_town, protocol):
    for token in on_town.tokens[::8]:
        plans = drawn(on_town, token, 24)
        together, order = on_town.score(token, plans, protocol), np.random.default_rng(1).permutation(24)
        assert_identical(on_town.score(token, plans[order], protocol), {c: v[order] for c, v in together.items()})
        alone = [on_town.score(token, plan[None], protocol) for plan in plans]
        assert_identical(together, {column: np.concatenate([row[column] for row in alone]) for column in together})


def test_thousands_of_plans_or_none(on_town):
    token = on_town.tokens[0]
    plans = drawn(on_town, token, 7)
    assert_identical(
        on_town.score(token, np.tile(plans, (300, 1, 1))),
        {column: np.tile(values, 300) for column, values in on_town.score(token, plans).items()},
    )
    assert on_town.score(token, plans[:0])["score"].shape == (0,)


def test_a_score_follows_from_its_row(on_town):
    for token in on_town.tokens[::4]:
        nc, dac, ep, ttc, comfort, _, score = on_town.score(token, drawn(on_town, token, 32), "v1").values()
        assert score == pytest.approx(nc * dac * (5 * ep + 5 * ttc + 2 * comfort) / 12)
        nc, dac, ddc, tlc, ep, ttc, lk, hc, score = on_town.score(token, drawn(on_town, token, 32), "v2").values()
        assert score == pytest.approx(nc * dac * ddc * tlc * (5 * ep + 5 * ttc + 2 * lk + 2 * hc) / 14)


@pytest.mark.parametrize("shift", [(-3e5, 1e6, 0.0), (50.0, -80.0, 0.7), (0.0, 0.0, -2.2)])
def test_moving_or_turning_the_world_changes_nothing(on_town, shift):
    """Reactive traffic is only moved: the devkit's choice among overlapping lanes depends on where pi lies."""
    shift = np.array(shift)
    original, city = on_town.scenes.city(on_town.dataset.clips[0].city), City.__new__(City)

    def moved(points):
        return rotated(points, shift[2]) + shift[:2]

    city.path, city.polygons = original.path, shapely.transform(original.polygons, moved)
    city.arrays = dataclasses.replace(original.arrays, line_points=moved(original.arrays.line_points))
    for clip in on_town.dataset.clips[::5]:
        source = dataclasses.replace(
            clip.source, log=dataclasses.replace(clip.log, poses=to_world(clip.log.poses, shift))
        )
        there, plans = dataclasses.replace(clip, source=source), drawn(on_town, clip.token, 16)
        scene = scene_of(there, prepare(there, Annotations(source.path, source.log), city), city)
        for protocol in ONE_STAGE[: 2 if shift[2] else 3]:
            (rating,), _ = rate(scene, plans, 0.5, [PROTOCOLS[protocol]])
            for column, values in on_town.score(clip.token, plans, protocol).items():
                assert rating.columns[column] == pytest.approx(values, abs=1e-5), (clip.token, protocol, column)


def test_denser_plans_need_their_interval(on_town):
    token = on_town.tokens[0]
    coarse = np.arange(1, 9)[None, :, None] * np.array([3.0, 0, 0])
    dense = np.arange(1, 41)[None, :, None] * np.array([0.6, 0, 0])
    assert on_town.score(token, dense, interval=0.1)["score"] == pytest.approx(
        on_town.score(token, coarse)["score"], abs=1e-4
    )
    with pytest.raises(DawnError, match=r"shape \(K, 8, 3\)"):
        on_town.score(token, dense)


@pytest.mark.parametrize(
    ("plans", "message"),
    [
        (np.zeros((8, 3)), "shape"),
        (np.zeros((2, 8, 2)), "shape"),
        (np.array([np.zeros((8, 3)), np.full((8, 3), np.nan)]), "1 of the plans hold NaN.*row 1"),
        (np.full((1, 8, 3), 4e6), "ego frame"),
        (np.broadcast_to(np.zeros((8, 3)), (10**9, 8, 3)), "limit of 1000000"),
        ([[["x"] * 3] * 8], "array of numbers"),
        (None, "array of numbers"),
    ],
)
def test_bad_plans(on_town, plans, message):
    with pytest.raises(DawnError, match=message):
        on_town.score(on_town.tokens[0], plans)


def test_unknown_token_or_protocol(on_town):
    with pytest.raises(DawnError, match="has no scene 'nope'"):
        on_town.score("nope", np.zeros((1, 8, 3)))
    with pytest.raises(DawnError, match="No protocol v3"):
        on_town.score(on_town.tokens[0], np.zeros((1, 8, 3)), "v3")


class Labels:
    def __init__(self, scorer):
        self.scorer = scorer

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.scorer.score(self.scorer.tokens[index], drawn(self.scorer, self.scorer.tokens[index], 8))["score"]


def test_it_pickles_and_works_in_loader_workers(on_town):
    from torch.utils.data import DataLoader

    labels = Labels(pickle.loads(pickle.dumps(on_town)))
    found = [batch[0].numpy() for batch in DataLoader(labels, num_workers=2, multiprocessing_context="fork")]
    assert np.array_equal(found, [Labels(on_town)[index] for index in range(4)])


def test_a_second_process_compiles_nothing_and_loads_no_torch(on_town):
    code = """if True:
        import pickle, sys, numba.core.event
        scorer, plans = pickle.load(sys.stdin.buffer)
        with numba.core.event.install_recorder("numba:compile") as compiled:
            score = scorer.score(scorer.tokens[0], plans, "v2_reactive")["score"]
        pickle.dump((score, len(compiled.buffer), "torch" in sys.modules), sys.stdout.buffer)
    """
    plans = drawn(on_town, on_town.tokens[0], 8)
    score = on_town.score(on_town.tokens[0], plans, "v2_reactive")["score"]
    done = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps((on_town, plans)), capture_output=True, check=True
    )
    theirs, compiled, torch = pickle.loads(done.stdout)
    assert (theirs.tolist(), compiled, torch) == (score.tolist(), 0, False)


def test_the_cache_follows_its_inputs_and_heals(small_town, tmp_path):
    root, cache = shutil.copytree(small_town, tmp_path / "town"), tmp_path / "cache"
    scorer = Scorer("town_test", root, cache)
    clip = scorer.dataset.clips[0]
    plans = drawn(scorer, clip.token, 16)
    before = scorer.score(clip.token, plans)

    for number, file in enumerate(cache.rglob("*.bin")):
        data = file.read_bytes()
        file.write_bytes(data[: len(data) // 2] if number % 2 else data[:-9] + bytes([data[-9] ^ 1]) + data[-8:])
    assert_identical(Scorer("town_test", root, cache).score(clip.token, plans), before)

    moved = shutil.move(cache, tmp_path / "elsewhere")
    written = {file: file.stat().st_mtime_ns for file in moved.glob("*/prepared/*/*")}
    assert_identical(Scorer("town_test", small_town, moved).score(clip.token, plans), before)
    assert written == {file: file.stat().st_mtime_ns for file in moved.glob("*/prepared/*/*")}

    frames = pickle.loads(clip.source.path.read_bytes())
    frames[clip.frame]["ego_dynamic_state"] = [25.0, 0.0, 0.0, 0.0]
    clip.source.path.write_bytes(pickle.dumps(frames))
    changed = Scorer("town_test", root, moved).score(clip.token, plans)
    assert_identical(changed, Scorer("town_test", root, tmp_path / "fresh").score(clip.token, plans))
    assert not np.array_equal(changed["ego_progress"], before["ego_progress"])
