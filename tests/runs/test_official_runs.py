"""Whole runs against the output of the devkit's own scripts."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SCRIPTS = Path(__file__).parents[2] / "evaluation"


def table(path):
    return pd.read_csv(path, index_col=0, dtype={"token": str})


def assert_same_table(ours, expected):
    ours, expected = table(ours), table(expected)
    assert list(ours.columns) == list(expected.columns)
    assert list(ours.index) == list(expected.index)
    assert ours["token"].iloc[-1] == expected["token"].iloc[-1]
    ours, expected = (rows.set_index("token").sort_index() for rows in (ours, expected))
    pd.testing.assert_frame_equal(ours, expected, rtol=0, atol=1e-5)


def planner(av2, name):
    return f"plans={av2}/expected/runs/plans_wobbly.npz" if name == "wobbly" else f"agent={name}_agent"


@pytest.mark.parametrize("name", ["constant_velocity", "human", "wobbly"])
def test_one_stage(av2, evaluate, name):
    run = evaluate(f"data_root={av2}", "train_test_split=av2", planner(av2, name))
    assert run.status == 0
    for protocol in ("v1", "v2"):
        assert_same_table(run.folder / f"{protocol}.csv", av2 / "expected" / "runs" / f"{protocol}_{name}.csv")
    assert run.summary["protocols"]["v2"]["scenes_with_extended_comfort"] == 187


@pytest.mark.parametrize("name", ["constant_velocity", "wobbly"])
def test_two_stage_and_its_weights(av2, evaluate, name):
    run = evaluate(f"data_root={av2}", "train_test_split=av2_two_stage", planner(av2, name))
    assert_same_table(run.folder / "v2_two_stage.csv", av2 / "expected" / "runs" / f"v2_two_stage_{name}.csv")
    score = table(run.folder / "v2_two_stage.csv").set_index("token")["score"]
    weights = pd.read_csv(run.folder / "weights.csv", dtype={"token": str, "first_stage": str})
    rebuilt = (weights["token"].map(score) * weights["weight"] * weights["first_stage"].map(score)).sum() / 12
    assert rebuilt == pytest.approx(score["extended_pdm_score_combined"])
    assert rebuilt == pytest.approx(run.summary["protocols"]["v2_two_stage"]["score"])


@pytest.mark.parametrize(("split", "protocol"), [("av2", "v1"), ("av2_two_stage", "v2_two_stage")])
def test_the_devkits_submissions(av2, evaluate, split, protocol):
    file = av2 / "expected" / "submissions" / f"{protocol}.pkl"
    run = evaluate(
        f"data_root={av2}", f"train_test_split={split}", f"submission_file_path={file}", f"protocol={protocol}"
    )
    assert_same_table(run.folder / f"{protocol}.csv", av2 / "expected" / "runs" / f"{protocol}_constant_velocity.csv")


def test_an_official_cache_sets_the_protocol_and_is_named(av2, evaluate):
    on_av2, cache = (f"data_root={av2}", "train_test_split=av2_cached"), av2 / "expected" / "metric_cache_v2"
    run = evaluate(*on_av2, f"metric_cache_path={cache}")
    assert (run.status, list(run.summary["protocols"])) == (0, ["v2"])
    assert run.summary["official_metric_cache"] == str(cache)
    assert str(cache) in run.out
    assert "is a NAVSIM v2 metric cache" in evaluate(*on_av2, f"metric_cache_path={cache}", "protocol=v1", into="b").err
    faulty = evaluate(*on_av2, f"metric_cache_path={cache.parent}/metric_cache_v1_faulty", into="c")
    assert (faulty.status, faulty.csvs()) == (1, {})


@pytest.fixture
def script(small_town, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENSCENE_DATA_ROOT", str(small_town))
    monkeypatch.setenv("NAVSIM_EXP_ROOT", str(tmp_path / "exp"))

    def run(name, line):
        monkeypatch.setattr(sys, "argv", [name, *line.split()])
        with pytest.raises(SystemExit) as stop:
            runpy.run_path(str(SCRIPTS / name), run_name="__main__")
        return stop.value.code

    return run


def test_the_lines_of_navsims_shell_scripts(script, small_town, tmp_path):
    """TransFuser's lines need the devkit, and are tested with it."""
    from dawn_agent.ego_status_mlp import EgoStatusMlp, save_mlp

    save_mlp(tmp_path / "mlp.ckpt", EgoStatusMlp(8, 8), [])
    mlp, cache = (
        f"agent=ego_status_mlp_agent agent.checkpoint_path={tmp_path}/mlp.ckpt",
        tmp_path / "exp" / "metric_cache",
    )
    home = next(small_town.glob("*/synthetic_scene_pickles")).parent
    two_stage = (
        f"train_test_split=town_two_stage metric_cache_path={cache} synthetic_sensor_path={home}/sensor_blobs "
        f"synthetic_scenes_path={home}/synthetic_scene_pickles"
    )
    assert script("run_metric_caching.py", f"train_test_split=town_test cache.cache_path={cache}") == 0
    assert script("run_metric_caching.py", f"train_test_split=town_test metric_cache_path={cache}") == 0
    assert len(list(cache.glob("*/prepared/*/*"))) == 40
    lines = {
        "train_test_split=town_test": {"v1", "v2"},
        f"train_test_split=town_test {mlp} worker=single_machine_thread_pool": {"v1", "v2"},
        "train_test_split=town_test agent=human_agent": {"v1", "v2"},
        f"train_test_split=town_test agent=human_agent traffic_agents_policy=non_reactive metric_cache_path={cache}": {
            "v2"
        },
        two_stage: {"v2_two_stage"},
        f"{two_stage} {mlp}": {"v2_two_stage"},
    }
    for number, (line, protocols) in enumerate(lines.items()):
        assert script("run_pdm_score.py", f"{line} experiment_name={number}") == 0
        assert {file.stem for file in (tmp_path / "exp" / str(number)).glob("*/v*.csv")} == protocols


def test_the_other_scripts(script, tmp_path):
    one = tmp_path / "one"
    assert (
        script("run_pdm_score_one_stage.py", f"train_test_split=town_test traffic_agents=reactive output_dir={one}")
        == 0
    )
    assert [file.name for file in one.glob("v*.csv")] == ["v2_reactive.csv"]
    line = f"train_test_split=town_test output_dir={tmp_path}/two protocol=v2_reactive"
    assert script("run_pdm_score_from_submission.py", line) == 1
    assert script("run_pdm_score_from_submission.py", f"{line} submission_file_path={one}/plans.npz") == 0
    assert (tmp_path / "two" / "v2_reactive.csv").read_bytes() == (one / "v2_reactive.csv").read_bytes()
    assert np.load(one / "plans.npz")["plans"].shape == (40, 8, 3)
