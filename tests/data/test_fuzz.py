"""Damaged files end in a result or a DawnError. DAWN_FUZZ_ROUNDS runs more rounds than CI does."""

import copy
import lzma
import os
import pickle
import shutil

import numpy as np
import pytest

from dawn_agent import DawnError, Scorer
from dawn_agent.data.annotations import Annotations
from dawn_agent.data.dataset import Clip, Source
from dawn_agent.data.geopackage import read_map
from dawn_agent.data.logs import read_log
from dawn_agent.data.plans import Plans, read_plans, write_plans
from dawn_agent.data.splits import load_split
from dawn_agent.scoring.official import OfficialScenes
from dawn_agent.scoring.prepare import prepare, scene_of
from dawn_agent.scoring.protocols import PROTOCOLS
from dawn_agent.scoring.rating import rate

ROUNDS = int(os.environ.get("DAWN_FUZZ_ROUNDS", 40))
ODD = [None, "", "x", -1, 0, 1e300, float("nan"), [], [None], {}, np.zeros(0), np.zeros((1, 1)), 10**30]
PLAN = np.arange(1, 9)[None, :, None] * np.array([2.0, 0, 0])
pytestmark = pytest.mark.filterwarnings("ignore")


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        at, kind = rng.integers(len(data)), rng.integers(8)
        data[at : at + (rng.integers(9) if kind == 0 else 1)] = rng.bytes(1)
    return bytes(data[: rng.integers(len(data))] if rng.integers(8) == 0 else data)


def refusals(files, path, read):
    count = 0
    for data in files:
        path.write_bytes(data)
        try:
            read(path)
        except DawnError:
            count += 1
    return count


@pytest.fixture(scope="module")
def scorer(small_town, cache_dir):
    return Scorer("town_test", small_town, cache_dir)


def check_scores(scene, protocols):
    for rating in rate(scene, PLAN, 0.5, [PROTOCOLS[name] for name in protocols])[0]:
        assert 0 <= rating.columns["score"][0] <= 1


def test_logs(scorer, tmp_path):
    clip, rng = scorer.dataset.clips[0], np.random.default_rng(0)
    frames = pickle.loads(clip.source.path.read_bytes())[clip.frame - 3 : clip.frame + 11]

    def odd_log():
        changed = copy.deepcopy(frames)
        node = changed[rng.choice([3, rng.integers(14)])]
        node = node["anns"] if rng.integers(2) else node
        key, value = rng.choice(list(node)), ODD[rng.integers(len(ODD))]
        if isinstance(node[key], np.ndarray) and node[key].dtype.kind == "f" and node[key].size and rng.integers(3):
            node[key] = node[key].astype(np.float64)
            node[key].flat[rng.integers(node[key].size)] = rng.choice([0, -1, 1e300, np.nan, np.inf])
        else:
            node[key] = value
        return pickle.dumps(changed)

    def score(path):
        log, city = read_log(path), scorer.scenes.city(clip.city)
        here = Clip(Source(path, "", path, log), 3, 10)
        if len(log.tokens) == 14:
            check_scores(scene_of(here, prepare(here, Annotations(path, log), city), city), ["v1", "v2", "v2_reactive"])

    assert refusals((odd_log() for _ in range(3 * ROUNDS)), tmp_path / "log.pkl", score)
    assert refusals((damaged(pickle.dumps(frames), rng) for _ in range(ROUNDS)), tmp_path / "log.pkl", score)


def test_splits(small_town, tmp_path):
    rng, text = np.random.default_rng(1), (small_town / "splits" / "town_two_stage.yaml").read_bytes()
    shutil.copytree(small_town / "splits", tmp_path / "splits")
    files = (damaged(text, rng) for _ in range(5 * ROUNDS))
    assert refusals(files, tmp_path / "splits" / "a.yaml", lambda path: load_split(path, None))


def test_plans(tmp_path):
    rng = np.random.default_rng(2)
    write_plans(tmp_path / "a.npz", Plans(["a"], {"plans": PLAN}))
    data = (tmp_path / "a.npz").read_bytes()
    assert refusals((damaged(data, rng) for _ in range(10 * ROUNDS)), tmp_path / "a.npz", read_plans)


def test_submissions(av2, tmp_path):
    rng, data = np.random.default_rng(3), (av2 / "expected" / "submissions" / "v2_two_stage.pkl").read_bytes()
    assert refusals((damaged(data, rng) for _ in range(5 * ROUNDS)), tmp_path / "a.pkl", read_plans)


def test_maps(scorer, tmp_path):
    rng, data = np.random.default_rng(4), scorer.scenes.city(scorer.dataset.clips[0].city).path.read_bytes()
    files = [data[:5000], *(damaged(data, rng) for _ in range(ROUNDS // 4))]
    assert refusals(files, tmp_path / "map.gpkg", read_map)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_official_caches(av2, cache_dir, tmp_path, version):
    dataset, rng = Scorer("av2_cached", av2, cache_dir).dataset, np.random.default_rng(5)
    clip, real = dataset.clips[0], OfficialScenes(dataset.locations, av2 / "expected" / f"metric_cache_{version}")
    official, data = OfficialScenes(dataset.locations, tmp_path, real.version), real.file(clip).read_bytes()
    official.file(clip).parent.mkdir(parents=True)
    files = [data[:900], *(lzma.compress(damaged(lzma.decompress(data), rng), preset=0) for _ in range(ROUNDS // 8))]
    unclosed = bytearray(lzma.decompress(data))  # found by fuzzing: a polygon whose first point has changed
    unclosed[unclosed.index(b"\x01\x03\x00\x00\x00\x01\x00\x00\x00") + 15] ^= 1
    files.append(lzma.compress(unclosed, preset=0))
    assert refusals(files, official.file(clip), lambda _: check_scores(official(clip), [version]))
