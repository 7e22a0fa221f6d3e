import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from dawn_agent import Planner
from dawn_agent.checkpoint import load_checkpoint, weights_hash
from dawn_agent.errors import DawnError
from dawn_agent.training.loop import Stage
from dawn_agent.training.recipe import train_dawn

NETWORKS = ("encoder", "resampler", "predictor", "denoiser")
AS_THE_PAPER = [
    *(f"training.stage2.{x}" for x in ("train_encoder=false", "keep_head=false", "reconstructed_share=1.0")),
    "training.common.optimiser=adamw",
    "model.stem=0",
    "model.merge_patches=false",
]


def hashes(path):
    model = load_checkpoint(path).model
    return {name: weights_hash(getattr(model, name)) for name in NETWORKS}


def record(recipe, stage):
    return json.loads((recipe.output_dir / f"stage{stage}.json").read_text())


def test_each_stage_starts_from_the_last_and_trains_only_its_own_networks(recipe, data, machine):
    run = recipe(*AS_THE_PAPER)
    for stage in range(1, 6):
        train_dawn(run, [stage], data, machine)
    paths = [run.output_dir / f"stage{stage}.safetensors" for stage in range(1, 6)]
    weights = list(map(hashes, paths))
    changed = [[name for name in NETWORKS if a[name] != b[name]] for a, b in zip(weights, weights[1:])]
    assert changed == [["resampler"], ["predictor"], ["predictor", "denoiser"], []]
    assert [load_checkpoint(path).labels for path in paths[2:4]] == [("untrained", "sketch"), ("sketch",)]
    assert list(run.output_dir.glob("stage4/events.out.tfevents.*"))

    scene = vars(data.val[0].observation())
    plain, ranked = Planner.load(paths[4], "cpu"), Planner.load(paths[4], "cpu", use_ranker=True)
    assert (plain.labels, ranked.labels) == (("sketch",), ("sketch", "ranker"))
    assert np.array_equal(plain.plan(**scene).trajectory, Planner.load(paths[3], "cpu").plan(**scene).trajectory)
    assert np.array_equal(plain.plan(**scene).modes, ranked.plan(**scene).modes)
    assert not np.allclose(plain.plan(**scene).confidences, ranked.plan(**scene).confidences)
    with pytest.raises(DawnError, match="trained ranker"):
        Planner.load(paths[3], use_ranker=True)


def test_labels_name_the_data_on_which_a_planner_last_learned_to_plan(recipe, data, machine):
    start = f"checkpoint_path={train_dawn(recipe(), [2, 3, 4], data, machine)}"
    elsewhere = replace(data, labels=())
    tuned, ranked = (train_dawn(recipe(start, name=f"from{n}"), [n], elsewhere, machine) for n in (4, 5))
    assert load_checkpoint(tuned).labels == ()
    assert load_checkpoint(ranked).labels == ("sketch",)


def test_it_learns_to_steer_by_the_image_and_to_foresee(recipe, data, machine):
    steps = [f"training.stage{stage}.max_steps={n}" for stage, n in ((2, 120), (3, 30), (4, 40))]
    shared = ["training.stage4.first_temperature=8.0", "training.stage4.last_temperature=8.0"]
    run = recipe(
        *steps, "training.stage2.batch_size=8", "training.stage2.neighbours=1", "training.stage2.noise_bias=20", *shared
    )
    planner = Planner.load(train_dawn(run, [2, 3, 4], data, machine), "cpu")
    planned = np.array([planner.plan(**vars(scene.observation())).trajectory[-1, 1] for scene in data.val])
    logged = np.array([scene.poses(6, 6)[0, 1] for scene in data.val])
    assert np.abs(planned - logged).mean() < 0.4 * np.abs(logged - np.median(logged)).mean()
    figures = record(run, 4)["validations"][-1]
    assert figures["rollout_error"] < 0.9 * figures["copy_error"]


def test_a_run_stopped_in_every_stage_ends_with_the_same_weights(recipe, data, machine, monkeypatch):
    options = ["training.common.accumulate=2", "training.stage4.train_encoder=true"]
    whole = train_dawn(recipe(*options, name="whole"), [1, 2, 3, 4, 5], data, machine)
    step, stopped = Stage._step, set()

    def stopping(stage, *arguments):
        terms = step(stage, *arguments)
        if arguments[-2] == 4 and stage.folder not in stopped:  # the weights have moved on, and are not saved
            stopped.add(stage.folder)
            raise KeyboardInterrupt
        return terms

    monkeypatch.setattr(Stage, "_step", stopping)
    broken, machine = recipe(*options), replace(machine, cache_dir=machine.cache_dir / "other")
    for stage in range(1, 6):
        with pytest.raises(KeyboardInterrupt):
            train_dawn(broken, [stage], data, machine)
        resumed = train_dawn(broken, [stage], data, machine)
    assert resumed.read_bytes() == whole.read_bytes()


def test_the_best_validation_score_picks_the_checkpoint(recipe, data, machine):
    seen, scores = [], iter([0.2, 0.9, 0.5, 0.1])

    def judge(tokens, plans):
        seen.append(plans[0])
        return np.array([next(scores)])

    run = recipe("training.stage4.validations=4")
    train_dawn(run, [2, 3], data, machine)
    planner = Planner.load(train_dawn(run, [4], replace(data, val=data.val[:1], judge=judge), machine), "cpu")
    plan = planner.plan(**vars(data.val[0].observation())).trajectory
    assert record(run, 4)["chosen_step"] == 2
    assert np.argmin([np.abs(plan - other).max() for other in seen]) == 1


def test_other_options_or_images_do_not_resume_a_run(recipe, data, machine, capsys):
    path = train_dawn(recipe(), [2], data, machine)
    before = path.stat().st_mtime_ns
    train_dawn(recipe(), [2], data, machine)
    assert "complete already" in capsys.readouterr().out
    with pytest.raises(DawnError, match=r"lr was .* and is 0\.5"):
        train_dawn(recipe("training.stage2.lr=0.5"), [2], data, machine)
    data.train[0].image(0).write_bytes(data.train[0].image(4).read_bytes())
    with pytest.raises(DawnError, match="training data was"):
        train_dawn(recipe(), [2], data, machine)
    assert path.stat().st_mtime_ns == before


def test_missing_future_images_are_reported_and_observed_ones_refused(recipe, data, machine, capsys):
    last, run = data.train[-1], recipe()
    for offset in range(1, 5):
        last.image(offset).unlink()
    train_dawn(run, [2, 3], data, machine)
    assert record(run, 3)["future_share"] == pytest.approx(1 - (4 + 3 + 2 + 1) / (40 * 4))
    assert "6.2% of the future images are missing" in capsys.readouterr().out
    last.image(0).unlink()
    with pytest.raises(DawnError, match="1 observed images are missing"):
        train_dawn(run, [4], data, machine)


def test_recomputing_activations_changes_no_weight_and_bf16_trains_them_all(recipe, data, machine):
    start = f"checkpoint_path={train_dawn(recipe(), [2, 3], data, machine)}"
    changes = {"plain": {}, "recomputed": {"activation_checkpointing": True}, "bf16": {"precision": "bf16"}}
    before = load_checkpoint(start.partition("=")[2]).model.state_dict()
    plain, recomputed, bf16 = (
        load_checkpoint(
            train_dawn(recipe(start, "training.stage4.validations=1", name=name), [4], data, replace(machine, **x))
        ).model.state_dict()
        for name, x in changes.items()
    )
    torch.testing.assert_close(recomputed, plain, atol=1e-5, rtol=0)
    moved = [{name for name in before if not torch.equal(before[name], after[name])} for after in (plain, bf16)]
    assert moved[0] == moved[1]


def test_a_model_without_a_predictor_skips_its_stage(recipe, data, machine):
    run = recipe("model.use_predictor=false")
    assert load_checkpoint(train_dawn(run, [2, 3, 4], data, machine)).model.predictor is None
    assert not (run.output_dir / "stage3.safetensors").exists()


def test_a_stage_refuses_a_start_that_is_absent_or_does_not_fit(recipe, data, machine):
    with pytest.raises(DawnError, match=r"starts from .*stage2\.safetensors"):
        train_dawn(recipe(), [3], data, machine)
    train_dawn(recipe(), [2], data, machine)
    with pytest.raises(DawnError, match=r"resampler of .* do not fit"):
        train_dawn(recipe("model.latents=4"), [3], data, machine)


def test_stage_one_reads_a_folder_of_frame_sequences(recipe, data, machine, capsys):
    train_dawn(recipe(f"video_dir={data.val[0].folder.parent}"), [1], data, machine)
    assert f"{(49 - 3) + (17 - 3)} training" in capsys.readouterr().out
