"""The devkit's own scripts on a town. Run once with v1.1 on the import path, and once with v2."""

import os
import shutil
import subprocess
import sys
from importlib import resources

import pandas as pd
import pytest

pytestmark = pytest.mark.devkit


@pytest.fixture
def v2():
    return (resources.files("navsim") / "planning/script/run_pdm_score_one_stage.py").is_file()


@pytest.fixture
def score(small_town, tmp_path):
    root = shutil.copytree(small_town, tmp_path / "town")  # the devkit writes into maps/
    (root / "train_test_split").symlink_to("splits")
    environment = dict(
        os.environ,
        OPENSCENE_DATA_ROOT=str(root),
        NUPLAN_MAPS_ROOT=str(root / "maps"),
        NAVSIM_EXP_ROOT=str(tmp_path),
        OPENBLAS_CORETYPE="Haswell",
    )

    def cache_and_score(script, agent, *options):
        for name, own in (("run_metric_caching", []), (script, [f"agent={agent}", "experiment_name=scores"])):
            command = [sys.executable, "-m", f"navsim.planning.script.{name}", "--config-dir", str(root)]
            subprocess.run([*command, *options, *own, "worker=sequential"], env=environment, cwd=root, check=True)
        (table,) = (tmp_path / "scores").glob("*/*.csv")
        return pd.read_csv(table).set_index("token")

    return cache_and_score


def test_the_devkit_scores_the_expert(score, v2):
    script = "run_pdm_score_one_stage" if v2 else "run_pdm_score"
    rows = score(script, "human_agent", "train_test_split=town_val")
    assert rows["valid"].tolist() == [True] * 5
    assert rows["score"].min() > 0.8


def test_the_devkit_scores_both_stages(score, v2):
    if not v2:
        pytest.skip("two stages need NAVSIM v2")
    folders = [
        "synthetic_scenes_path=town_two_stage/synthetic_scene_pickles",
        "synthetic_sensor_path=town_two_stage/sensor_blobs",
    ]
    rows = score("run_pdm_score", "constant_velocity_agent", "train_test_split=town_two_stage", *folders)
    assert rows["valid"].tolist() == [True] * (2 + 12 + 3)
    assert 0 <= rows.loc["extended_pdm_score_combined", "score"] < 1
