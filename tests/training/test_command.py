import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import torch
from filelock import FileLock

from dawn_agent import Scorer
from dawn_agent.checkpoint import DEMO, load_checkpoint
from dawn_agent.cli import main
from dawn_agent.data.dataset import Dataset
from dawn_agent.ego_status_mlp import EgoStatusMlp, EgoStatusMlpAgent
from dawn_agent.errors import DawnError
from dawn_agent.planner import Planner
from dawn_agent.training.command import read_options
from dawn_agent.training.data import navsim_data

DAWN = [sys.executable, "-m", "dawn_agent"]
LOCAL = {**os.environ, "OMP_NUM_THREADS": "1", "MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}


@pytest.fixture(scope="module")
def trained(on_town, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    assert main(["train", *on_town, "stage=[1,2,3,4,5]", f"output_dir={folder}"]) == 0
    return folder


def clips(on_town, split):
    options = read_options("train", on_town)[0]
    return Scorer(split, options["data_root"], options["cache_dir"])


def pdms(scorer, plan):
    return np.array([scorer.score(clip.token, plan(clip)[None], "v1")["score"][0] for clip in scorer.dataset.clips])


def test_validation_is_the_pdms_of_the_planner_that_users_load(trained, on_town):
    planner, record = Planner.load(trained / "stage4.safetensors"), json.loads((trained / "stage4.json").read_text())
    scores = pdms(clips(on_town, "town_val"), lambda clip: planner.plan(**vars(clip.observation())).trajectory)
    assert scores.mean() == pytest.approx(max(figures["score"] for figures in record["validations"]), abs=1e-3)
    assert planner.labels == ("town",)


def test_ablations_say_how_each_row_was_made(trained, on_town):
    assert main(["ablate", *on_town, "test_split=town_test", f"output_dir={trained}"]) == 0
    text, scenes = (trained / "ablations.md").read_text("utf-8"), pd.read_csv(trained / "ablations.csv")
    assert "| No predictor | retrained |" in text
    assert "| No predictor | switch at test time |" in text
    assert "These are town scores" in text
    planner = Planner.load(trained / "ablations/no_predictor/stage4.safetensors")
    assert planner.model.predictor is None
    scores = pdms(clips(on_town, "town_test"), lambda clip: planner.plan(**vars(clip.observation())).trajectory)
    assert scenes["no_predictor_retrained"].to_numpy() == pytest.approx(scores, abs=1e-3)
    assert scenes["rollout_0s"].equals(scenes["no_predictor"])
    assert scenes["rollout_2s_no_interaction"].equals(scenes["rounds_1"])  # this model's whole rollout is 2 s
    assert (scenes["best_mode"] >= scenes[["full", "ranker"]].max(axis=1)).all()


def test_the_blind_baseline_trains_and_plans(on_town, tmp_path, town):
    short = [
        "training.mlp.max_steps=60",
        "training.mlp.hidden_width=64",
        "training.mlp.lr=0.02",
        "training.mlp.epochs=1000",
    ]
    assert main(["train", *on_town, *short, "agent=ego_status_mlp_agent", f"output_dir={tmp_path}"]) == 0
    agent, scenes = EgoStatusMlpAgent(tmp_path / "mlp.safetensors"), clips(on_town, "town_train").dataset.clips
    logged = np.array([clip.poses(1, 8) for clip in scenes])
    assert np.abs([agent.plan(clip)["plans"] for clip in scenes] - logged).mean() < 0.4 * np.abs(logged).mean()
    assert agent.info["labels"] == ["town"]
    with pytest.raises(DawnError, match="Cannot use the config"):
        load_checkpoint(tmp_path / "mlp.safetensors")


def test_the_blind_baseline_reads_navsims_checkpoints_and_no_others(on_town, tmp_path):
    layers, clip = torch.nn.Sequential(*EgoStatusMlp(16)), clips(on_town, "town_val").dataset.clips[0]
    torch.save({"state_dict": {f"agent._mlp.{k}": x for k, x in layers.state_dict().items()}}, tmp_path / "a.ckpt")
    seen = clip.observation()
    expected = layers(torch.from_numpy(np.concatenate([seen.velocity, seen.acceleration, seen.command])))
    assert np.array_equal(EgoStatusMlpAgent(tmp_path / "a.ckpt").plan(clip)["plans"].ravel(), expected.detach())
    Planner.untrained("tiny").save(tmp_path / "dawn.safetensors")
    with pytest.raises(DawnError, match="not a checkpoint of ego_status_mlp_agent"):
        EgoStatusMlpAgent(tmp_path / "dawn.safetensors")


def test_navsims_lists_of_logs_divide_a_split(on_town, town, tmp_path, monkeypatch):
    def logs(*overrides):
        data = navsim_data(*read_options("train", [*(x for x in on_town if "val_split" not in x), *overrides]))
        return [sorted({scene.source.path.stem for scene in scenes}) for scenes in (data.train, data.val)]

    every = Dataset.open("town_train", data_root=town, cache_dir=tmp_path).clips
    first, *rest = sorted({clip.source.path.stem for clip in every})
    assert logs(f"val_logs=[{first}]") == [rest, [first]]
    with pytest.raises(DawnError, match=f"share 1 logs: {first}"):
        logs(f"val_logs=[{first}]", f"train_logs=[{first},{rest[0]}]")
    lists = tmp_path / "navsim/planning/script/config/training/default_train_val_test_log_split.yaml"
    lists.parent.mkdir(parents=True)
    lists.write_text(f"train_logs:\n  - {first}\n  - absent\nval_logs:\n  - {rest[0]}\n")
    monkeypatch.setenv("NAVSIM_DEVKIT_ROOT", str(tmp_path))
    assert logs() == [[first], rest[:1]]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("val_split=town_train", "Training and validation share"),
        ("train_logs=[absent]", "No log of the split"),
        ("stage=[2,4]", "stage must be"),
        ("stage=4", "starts from"),
        ("agent=human_agent", "The agent to train"),
        ("training.stage4.lr=0", "training.stage4.lr must be a number above 0"),
        ("training.stage2.batch_size=1.5", "must be a whole number"),
        ("model.latents=3", "Bad model option"),
        ("devices=0", "devices must be"),
        ("precision=fp16", "fp32 or bf16"),
    ],
)
def test_bad_options_are_refused_before_any_training(on_town, tmp_path, capsys, option, message):
    assert main(["train", *on_town, f"output_dir={tmp_path}", option]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("stage*"))


def test_two_runs_cannot_share_a_folder(on_town, tmp_path, capsys):
    with FileLock(tmp_path / ".lock"):
        assert main(["train", *on_town, f"output_dir={tmp_path}"]) == 1
    assert "Another run" in capsys.readouterr().err


def test_two_processes_learn_what_one_does_with_accumulation(trained, on_town, tmp_path):
    options = ["train", *on_town, "stage=[3,4]", f"checkpoint_path={trained}/stage2.safetensors"]
    options += ["training.stage4.validations=1", "training.common.optimiser=adamw"]
    subprocess.run([*DAWN, *options, "devices=2", f"output_dir={tmp_path}/two"], env=LOCAL, check=True, timeout=600)
    assert main([*options, "training.common.accumulate=2", f"output_dir={tmp_path}/one"]) == 0
    one, two = (load_checkpoint(tmp_path / name / "stage4.safetensors").model.state_dict() for name in ("one", "two"))
    torch.testing.assert_close(two, one, atol=1e-5, rtol=0)


@pytest.mark.slow
def test_a_process_killed_again_and_again_ends_with_the_same_file(on_town, tmp_path):
    command = [*DAWN, "train", *on_town, "training.common.max_steps=12", "save_minutes=0"]
    subprocess.run([*command, f"output_dir={tmp_path}/whole"], env=LOCAL, check=True)
    for stage, delay in enumerate((0.0, 0.13, 0.05, 0.3), 1):
        with subprocess.Popen([*command, f"output_dir={tmp_path}/broken"], env=LOCAL) as process:
            while process.poll() is None and not (tmp_path / f"broken/stage{stage}/state.safetensors").exists():
                time.sleep(0.005)
            time.sleep(delay)
            process.kill()
        assert process.returncode == -signal.SIGKILL
    subprocess.run([*command, f"output_dir={tmp_path}/broken"], env=LOCAL, check=True)
    whole, broken = ((tmp_path / name / "stage4.safetensors").read_bytes() for name in ("whole", "broken"))
    assert broken == whole


def test_the_demo_checkpoint_drives_in_a_town_that_it_never_met(on_town):
    planner = Planner.load("demo", "cpu")
    scorer = clips(on_town, "town_train")
    assert pdms(scorer, lambda clip: planner.plan(**vars(clip.observation())).trajectory).mean() > 0.85
    assert planner.labels == ("town",)
    assert DEMO.stat().st_size <= 10_000_000
