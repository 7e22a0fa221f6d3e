"""The command lines of NAVSIM's scripts/submission, given to our scripts of the same names."""

import importlib.util
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dawn_agent.data.dataset import Dataset
from dawn_agent.data.pickles import load_pickle
from tests.submit.roots import PRIVATE, TEAM

SCRIPTS = Path(__file__).parents[2] / "evaluation"


@pytest.fixture
def three_pickles(dawn, root, tmp_path):
    tokens = [clip.token for clip in Dataset.open("navtest").clips]
    for seed in range(3):
        np.savez(tmp_path / "own.npz", tokens=tokens, plans=np.full((len(tokens), 8, 3), seed))
        dawn("submit", "train_test_split=navtest", f"plans={tmp_path}/own.npz", *TEAM, f"output_dir={tmp_path}/{seed}")
    return "[" + ",".join(f"'{tmp_path}/{seed}/submission.pkl'" for seed in range(3)) + "]"


def run_script(name, overrides, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", [name, *overrides, "experiment_name=submission", *TEAM])
    with pytest.raises(SystemExit, match=r"^0$"):
        runpy.run_path(str(SCRIPTS / name), run_name="__main__")
    (file,) = tmp_path.glob("exp/submission/*/submission.pkl")
    return [[len(seed) for seed in stage] for stage in list(load_pickle(file).values())[5:]]


@pytest.mark.parametrize(
    ("script", "split", "scenes", "counts"),
    [
        ("run_create_submission_pickle.py", "navtest", None, [[6]]),
        ("run_create_submission_pickle.py", "navhard_two_stage", "synthetic_scene_pickles", [[2], [12]]),
        ("run_create_submission_pickle.py", "warmup_two_stage", "synthetic_scene_pickles", [[2], [12]]),
        ("run_create_submission_pickle_challenge.py", PRIVATE, "openscene_meta_datas", [[4], [4]]),
    ],
)
def test_creating(root, tmp_path, monkeypatch, script, split, scenes, counts):
    overrides = [f"train_test_split={split}", "agent=constant_velocity_agent"]
    if scenes:
        overrides += [f"synthetic_sensor_path={root}/{split}/sensor_blobs"]
        overrides += [f"synthetic_scenes_path={root}/{split}/{scenes}"]
    assert run_script(script, overrides, monkeypatch, tmp_path) == counts


def test_merging(three_pickles, tmp_path, monkeypatch):
    overrides = ["train_test_split=navtest", f"submission_pickles={three_pickles}"]
    assert run_script("run_merge_submission_pickles.py", overrides, monkeypatch, tmp_path) == [[6, 6, 6]]


@pytest.mark.devkit
def test_the_shell_scripts_themselves(three_pickles, tmp_path):
    shells = sorted(Path(importlib.util.find_spec("navsim").origin).parents[1].glob("scripts/submission/*.sh"))
    if not shells:
        pytest.skip("the devkit was installed without its scripts folder")
    for shell in shells:
        text = shell.read_text().replace("MUST_SET", "set")
        text = text.replace("python $NAVSIM_DEVKIT_ROOT/navsim/planning/script", f"{sys.executable} {SCRIPTS}")
        text = re.sub(r"\['/path/to.*\]", three_pickles, text)
        subprocess.run(
            ["bash", "-c", text], check=True, env=os.environ | {"NAVSIM_EXP_ROOT": f"{tmp_path}/{shell.stem}"}
        )
        (file,) = (tmp_path / shell.stem).glob("*/*/submission.pkl")
        assert load_pickle(file)["team_name"] == "set"
