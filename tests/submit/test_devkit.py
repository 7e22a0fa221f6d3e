"""Our files under the devkit's own scripts. DAWN_OTHER_PYTHON may name another environment to write them in."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml

from dawn_agent.data.plans import read_plans
from dawn_agent.data.submissions import same_plans
from tests.plugin.conftest import Devkit
from tests.submit.roots import PRIVATE, TEAM

pytestmark = pytest.mark.devkit


@pytest.fixture
def devkit(av2, tmp_path):
    return Devkit(av2, tmp_path)


def official(devkit, script, *overrides):
    devkit.python(devkit.scripts / script, "--config-dir", devkit.folder / "configs", "++experiment_name=x", *overrides)


def one_group(devkit):
    """A two-stage split of one group with one pair, and its official cache."""
    split = yaml.load((devkit.root / "splits/av2_two_stage.yaml").read_text(), yaml.BaseLoader)
    now, previous, pairs = split["reactive_all_mapping"][0]
    scene_filter = {"_target_": "navsim.common.dataclasses.SceneFilter", "_convert_": "all", "frame_interval": 1}
    scene_filter |= {"num_history_frames": 4, "num_future_frames": 8, "has_route": True, "log_names": None}
    scene_filter |= {"include_synthetic_scenes": True, "tokens": [now, previous]}
    scene_filter |= {"reactive_synthetic_initial_tokens": list(pairs[0])}
    split = {"data_split": "test", "scene_filter": scene_filter, "reactive_all_mapping": [[now, previous, pairs[:1]]]}
    (devkit.root / "splits/group.yaml").write_text(yaml.safe_dump(split))
    for path in (devkit.root / "navhard_two_stage/synthetic_scene_pickles").iterdir():
        if path.stem not in pairs[0]:
            path.unlink()
    official(devkit, "run_metric_caching.py", "train_test_split=group", f"metric_cache_path={devkit.folder}/official")
    return "group", devkit.folder / "official"


@pytest.mark.parametrize("interval", [0.5, 0.25])
def test_the_devkit_gives_our_file_our_score(devkit, dawn, tmp_path, interval):
    split, cache = one_group(devkit) if devkit.version == "v2" else ("av2_cached", devkit.metric_cache)
    wobbly = np.load(devkit.root / "expected/runs/plans_wobbly.npz")
    plans = wobbly["plans"]
    if interval == 0.25:  # with poses in between that matter
        halfway = (plans + np.pad(plans, ((0, 0), (1, 0), (0, 0)))[:, :-1]) / 2 + [0.2, 0.1, 0]
        plans = np.stack([halfway, plans], 2).reshape(-1, 16, 3)
    np.savez(tmp_path / "own.npz", tokens=wobbly["tokens"], plans=plans, interval=interval)
    data = [f"train_test_split={split}", f"data_root={devkit.root}", f"cache_dir={tmp_path}/cache"]
    submit = ["-m", "dawn_agent", "submit", *data, *TEAM, f"plans={tmp_path}/own.npz", f"output_dir={tmp_path}"]
    subprocess.run([os.environ.get("DAWN_OTHER_PYTHON", sys.executable), *submit], check=True)

    file, protocol = tmp_path / "submission.pkl", {"v1": "v1", "v2": "v2_two_stage"}[devkit.version]
    options = [f"submission_file_path={file}", f"metric_cache_path={cache}"]
    official(devkit, "run_pdm_score_from_submission.py", data[0], *options, f"output_dir={tmp_path}/theirs")
    dawn("evaluate", *data, *options, "worker=sequential", "report=false", f"output_dir={tmp_path}/ours")
    theirs, ours = (
        pd.read_csv(path, dtype={"token": str}).set_index("token").sort_index()
        for path in (next(tmp_path.glob("theirs/*.csv")), tmp_path / f"ours/{protocol}.csv")
    )
    assert theirs["valid"].all()
    assert list(ours.index) == list(theirs.index)
    assert ours["score"].nunique() > 1
    np.testing.assert_allclose(ours["score"], theirs["score"], rtol=0, atol=1e-6)


def test_the_challenges_file_is_the_devkits(devkit, dawn, root, tmp_path):
    if devkit.version == "v1":
        pytest.skip("the private challenge is v2's")
    (devkit.root / "splits/challenge.yaml").write_text((root / f"splits/{PRIVATE}.yaml").read_text())
    options = [
        f"navsim_log_path={root}/navsim_logs/private_test_hard",
        f"synthetic_scenes_path={root}/{PRIVATE}/openscene_meta_datas",
        *TEAM,
    ]
    script = "run_create_submission_pickle_challenge.py"
    official(devkit, script, "train_test_split=challenge", *options, f"output_dir={tmp_path}/theirs")
    dawn("submit", f"train_test_split={PRIVATE}", *options, f"output_dir={tmp_path}/ours")
    files = [tmp_path / side / "submission.pkl" for side in ("ours", "theirs")]
    ours, theirs = (pickle.loads(file.read_bytes()) for file in files)
    for key in ("first_stage_predictions", "second_stage_predictions"):
        assert set(ours[key][0]) == set(theirs[key][0])
    assert same_plans(*map(read_plans, files))
