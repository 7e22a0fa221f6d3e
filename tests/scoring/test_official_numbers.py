"""Against what the devkit recorded on real roads, and against published results."""

import shutil

import numpy as np
import pandas as pd
import pytest

from dawn_agent import DawnError, Scorer
from dawn_agent.scoring.official import OfficialScenes
from dawn_agent.scoring.protocols import EP, PROTOCOLS, V1, V2
from dawn_agent.scoring.rating import rate


@pytest.fixture(scope="module")
def plans(av2):
    stored = np.load(av2 / "expected" / "plans.npz")
    return dict(zip(stored["tokens"], stored["plans"]))


def assert_official(ours, expected):
    for column, values in ours.items():
        assert np.abs(values - expected[column].to_numpy()).max() <= (1e-5 if column in (EP, "score") else 0), column


@pytest.mark.parametrize("protocol", ["v1", "v2", "v2_reactive"])
def test_every_recorded_plan(av2, on_av2, plans, protocol):
    expected = pd.read_csv(av2 / "expected" / f"{protocol}.csv", dtype={"token": str})
    for token, rows in expected.groupby("token"):
        ours = on_av2.score(token, plans[token][rows["plan"]], protocol)
        assert list(ours) == list(expected.columns[2:])
        assert_official(ours, rows)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_reference_plans(av2, on_av2, version):
    expected = np.load(av2 / "expected" / f"reference_{version}.npz")
    ours = [on_av2.scenes(on_av2.dataset.by_token[token]).references[version] for token in expected["tokens"]]
    assert np.abs(np.array(ours) - expected["poses"]).max() < 1e-3


@pytest.mark.parametrize("protocol", ["v1", "v2", "v2_reactive"])
def test_official_caches_give_the_same_numbers(av2, cache_dir, plans, protocol):
    scorer, version = Scorer("av2_cached", av2, cache_dir), PROTOCOLS[protocol].version
    official = OfficialScenes(scorer.dataset.locations, av2 / "expected" / f"metric_cache_{version.name}")
    assert official.version is version
    official.verify(scorer.dataset.clips)
    for clip in scorer.dataset.clips:
        (rating,), _ = rate(official(clip), plans[clip.token], 0.5, [PROTOCOLS[protocol]])
        assert_official(rating.columns, pd.DataFrame(scorer.score(clip.token, plans[clip.token], protocol)))


@pytest.mark.parametrize("scenes", [8, 2])
def test_a_cache_made_on_the_faulty_numpy_is_refused(av2, cache_dir, scenes):
    dataset = Scorer("av2_cached", av2, cache_dir).dataset
    with pytest.raises(DawnError, match=r"is faulty.*OPENBLAS_CORETYPE"):
        OfficialScenes(dataset.locations, av2 / "expected" / "metric_cache_v1_faulty").verify(dataset.clips[:scenes])


def test_a_cache_that_lacks_scenes_or_mixes_versions_says_so(av2, on_av2, cache_dir, tmp_path):
    folder = shutil.copytree(av2 / "expected" / "metric_cache_v1", tmp_path / "moved", copy_function=shutil.copyfile)
    official = OfficialScenes(on_av2.dataset.locations, folder)
    with pytest.raises(DawnError, match="lacks 191 of the split's 199 scenes"):
        official.verify(on_av2.dataset.clips)
    clip = Scorer("av2_cached", av2, cache_dir).dataset.clips[0]
    shutil.copyfile(av2 / "expected" / "metric_cache_v2" / official.file(clip).relative_to(folder), official.file(clip))
    with pytest.raises(DawnError, match="is a v2 entry in a v1 metric cache"):
        official(clip)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_our_cache_is_at_most_a_fifth_of_the_official_size(av2, tmp_path, version):
    scorer = Scorer("av2_cached", av2, tmp_path)
    for clip in scorer.dataset.clips:
        scorer.scenes(clip)
    ours = sum(file.stat().st_size for file in tmp_path.glob("*/prepared/*/*"))
    assert ours <= sum(f.stat().st_size for f in (av2 / "expected" / f"metric_cache_{version}").rglob("*.pkl")) / 5


@pytest.mark.parametrize(
    ("name", "version", "mean"),
    [("v1_navtest_onevl", V1, 0.888422), ("v2_navtest_ltf", V2, 0.878319), ("v2_navtest_diffusiondrive", V2, 0.894254)],
)
def test_published_sub_scores_aggregate_to_the_known_figures(shared, name, version, mean):
    table = pd.read_csv(shared / "published_scores" / f"{name}.csv").iloc[:-1]
    assert len(table) == 12_146
    assert version.score(table).mean() == pytest.approx(mean, abs=5e-7)
    assert sum(version.points_lost(table).values()).mean() == pytest.approx(1 - mean, abs=5e-7)
