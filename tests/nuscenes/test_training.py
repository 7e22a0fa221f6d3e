import json
import shutil

import numpy as np
import pytest

from dawn_agent import Planner
from dawn_agent.cli import main
from dawn_agent.nuscenes.training import nuscenes_data

ONE_STEP = ["model=tiny", "device=cpu", "training.common.max_steps=1"]
ONE_STEP += [f"training.stage{n}.{x}" for n in range(1, 5) for x in ("batch_size=2", "validations=1")]


@pytest.fixture
def train(tmp_path):
    def run(split, *options):
        return main(["train", f"train_test_split={split}", f"output_dir={tmp_path}/model", *ONE_STEP, *options])

    return run


def test_every_stage_takes_a_step_on_the_real_images(copy, train, tmp_path):
    """The second scene has no images, so its first sample borrows the third real one to validate on."""
    images, borrower = copy.path / "samples/CAM_FRONT", copy.infos[40]["cams"]["CAM_FRONT"]["data_path"]
    shutil.copy(next(images.glob("n015*")), images / borrower.rpartition("/")[2])
    files = copy.save(copy.infos[:40], "train.pkl"), copy.save(copy.infos[40:], "val.pkl")
    only = "train_test_split.scene_filter.has_images=true"
    assert train(files[0], f"val_split={files[1]}", only) == 0
    before, after = (Planner.load(tmp_path / f"model/stage{number}.safetensors", "cpu") for number in (3, 4))
    assert (after.config.poses, after.config.future_steps, after.config.rollout_steps) == (6, 6, 6)
    assert before.info["weights_hash"] != after.info["weights_hash"]
    agent = ["agent=dawn_agent", f"agent.checkpoint_path={tmp_path}/model/stage4.safetensors", "agent.device=cpu"]
    assert main(["evaluate", f"train_test_split={files[1]}", only, *agent, f"output_dir={tmp_path}/run"]) == 0
    (validation,) = json.loads((tmp_path / "model/stage4.json").read_text())["validations"]
    result = json.loads((tmp_path / "run/summary.json").read_text())["protocols"]["nuscenes"]
    assert validation["score"] == pytest.approx(-result["l2"]["mean_up_to"]["average"], abs=1e-3)


def test_the_blind_baseline_needs_no_images(mini, train, tmp_path):
    assert train(mini, "agent=ego_status_mlp_agent", "val_logs=[scene-0916]") == 0
    agent = ["agent=ego_status_mlp_agent", f"agent.checkpoint_path={tmp_path}/model/mlp.safetensors"]
    assert main(["evaluate", f"train_test_split={mini}", *agent, f"output_dir={tmp_path}/run"]) == 0
    assert np.load(tmp_path / "run/plans.npz")["plans"].shape == (69, 6, 3)


def test_held_out_scenes_are_not_trained_on(street):
    options = dict.fromkeys(("data_root", "cache_dir", "val_split", "train_logs", "val_scenes"))
    data = nuscenes_data(options | {"train_test_split": street.save(), "val_logs": ["scene-0001"]}, [])
    assert [{sample.log.name for sample in part} for part in (data.train, data.val)] == [{"scene-0002"}, {"scene-0001"}]


def test_files_that_share_a_scene_are_refused_though_they_share_no_sample(copy, train, capsys, tmp_path):
    assert train(copy.save(copy.infos[:50], "train.pkl"), f"val_split={copy.save(copy.infos[50:], 'val.pkl')}") == 1
    assert "share 1 scenes: scene-0916" in capsys.readouterr().err
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "needs samples to validate on"),
        (["val_split=navtest"], "needs samples to validate on"),
        (["val_logs=[scene-0103,scene-0916]"], "nothing to train on"),
        (["val_logs=[scene-0103]", "train_logs=[scene-0103]"], "share 1 scenes"),
        (["val_logs=[scene-1]"], "no sample of these val_logs: scene-1"),
        (["val_logs=[scene-0916]", "model.poses=8"], "has 6 poses"),
        (["val_logs=[scene-0916]"], "67 of the 69 samples lack images"),
    ],
)
def test_bad_training_options(mini, train, capsys, options, message):
    assert train(mini, *options) == 1
    assert message in capsys.readouterr().err
