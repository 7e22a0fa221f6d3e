"""The devkit's own scripts with `agent=dawn_agent`. Run once with v1.1 on the import path, and once with v2."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.data import default_collate

from dawn_agent import DawnError, Planner
from dawn_agent.checkpoint import load_checkpoint, weights_hash

pytestmark = pytest.mark.devkit

WINDOW = 14  # frames in a scene: 4 observed and 10 to come


def scene_rows(table):
    rows = pd.read_csv(table, dtype={"token": str}).set_index("token").filter(regex="^(?!Unnamed)")
    return rows[~rows.index.str.contains("average")].sort_index().astype(float)


def test_the_devkits_scores_equal_ours(devkit, checkpoint, tmp_path):
    log, table = devkit.score(checkpoint, tmp_path / "theirs")
    options = (f"agent.checkpoint_path={checkpoint}", f"protocol={devkit.version}", "train_test_split=av2_cached")
    folders = (f"output_dir={tmp_path / 'ours'}", f"cache_dir={tmp_path / 'cache'}")
    devkit.python("-m", "dawn_agent", "evaluate", "agent=dawn_agent", *options, *folders)
    theirs, ours = scene_rows(table), scene_rows(tmp_path / "ours" / f"{devkit.version}.csv")
    assert "DawnAgent (untrained)" in log
    assert theirs["valid"].tolist() == [1] * 8
    assert theirs["score"].nunique() > 1
    pd.testing.assert_frame_equal(ours, theirs, rtol=0, atol=1e-5)


def split_with_half_a_future(root):
    """Scenes that do not overlap, whose odd future frames name images that do not exist. Returns the logs' names."""
    logs = sorted((root / "navsim_logs" / "test").glob("av2_3b*.pkl"))[:4]
    for path in logs:
        frames = pickle.loads(path.read_bytes())
        for index, frame in enumerate(frames):
            if index % WINDOW >= 4 and index % 2:
                frame["cams"] = {**frame["cams"], "CAM_F0": {**frame["cams"]["CAM_F0"], "data_path": "deleted.jpg"}}
        path.write_bytes(pickle.dumps(frames))
    split = yaml.safe_load((root / "splits" / "av2_cached.yaml").read_text())
    split["scene_filter"].update(frame_interval=WINDOW, tokens=None, log_names=[path.stem for path in logs])
    (root / "splits" / "sparse.yaml").write_text(yaml.safe_dump(split))
    return split["scene_filter"]["log_names"]


def test_the_devkit_trains_stage_four_with_half_the_future_missing(devkit, checkpoint, tmp_path):
    *train_logs, val_log = split_with_half_a_future(devkit.root)
    common = (f"agent.checkpoint_path={checkpoint}", "train_test_split=sparse", f"cache_path={tmp_path / 'cache'}")
    devkit.run("run_dataset_caching.py", *common)
    devkit.run(
        "run_training.py",
        *common,
        *(f"train_logs=[{','.join(train_logs)}]", f"val_logs=[{val_log}]", f"output_dir={tmp_path / 'training'}"),
        *("use_cache_without_dataset=true", "force_cache_computation=false", "agent.lr=1e-3"),
        *(
            "dataloader.params.batch_size=3",
            "dataloader.params.num_workers=0",
            "dataloader.params.prefetch_factor=null",
        ),
        *(f"trainer.params.{x}" for x in ("accelerator=cpu", "strategy=auto", "precision=32", "max_epochs=8")),
    )
    (run,) = (tmp_path / "training" / "lightning_logs").iterdir()
    events = EventAccumulator(str(run)).Reload()
    world, share = ([event.value for event in events.Scalars(f"train/{name}")] for name in ("world", "future_share"))
    assert share == pytest.approx([0.5] * 8)
    assert 0 < world[-1] < 0.8 * world[0]

    trained = run / "checkpoints" / "epoch_007.ckpt"
    (before, _), (after, labels) = load_checkpoint(checkpoint), load_checkpoint(trained)
    unchanged = [weights_hash(old) == weights_hash(new) for old, new in zip(before.children(), after.children())]
    assert unchanged == [True, True, False, False]  # encoder, resampler, predictor, denoiser
    assert labels == ()
    assert scene_rows(devkit.score(trained, tmp_path / "scores")[1])["valid"].tolist() == [1] * 8


IMAGES = np.random.default_rng(0).integers(0, 256, (5, 18, 32, 3), dtype=np.uint8)
HISTORY, COMMANDS = np.outer([-3, -2, -1, 0], [2.0, 0, 0]), np.eye(4, dtype=int)


def agent_input(images):
    """Speed and command differ in every frame, so that taking them from the wrong one would show."""
    from navsim.common.dataclasses import AgentInput, Camera, Cameras, EgoStatus

    statuses = [EgoStatus(HISTORY[i], np.array([i + 1.0, 0]), np.zeros(2), COMMANDS[i]) for i in range(4)]
    return AgentInput(statuses, [Cameras(Camera(image.copy()), *[Camera()] * 7) for image in images], [])


def test_the_builders_and_forward_give_the_planners_plan(checkpoint):
    from navsim.agents.abstract_agent import AbstractAgent

    from dawn_agent.agent import DawnAgent

    agent, scene = DawnAgent(str(checkpoint), device="cpu", rounds=2), agent_input(IMAGES[:4])
    expected = Planner.load(checkpoint, "cpu", rounds=2).plan(IMAGES[:4], HISTORY, [4, 0], [0, 0], COMMANDS[3])
    assert np.array_equal(agent.compute_trajectory(scene).poses, expected.trajectory)
    np.testing.assert_allclose(AbstractAgent.compute_trajectory(agent, scene).poses, expected.trajectory, atol=2e-3)
    assert pickle.loads(pickle.dumps(agent.get_feature_builders()))[0].compute_features(scene)["latents"].any()


def test_frames_are_reused_between_the_devkits_scenes(checkpoint):
    from dawn_agent.agent import DawnAgent

    agent = DawnAgent(str(checkpoint), device="cpu")
    later, earlier, again = (agent.compute_trajectory(agent_input(IMAGES[i : i + 4])).poses for i in (1, 0, 1))
    assert agent._planner.frames.encoded == 5
    assert np.array_equal(later, again)
    assert not np.array_equal(later, earlier)


@pytest.mark.parametrize("switches", [{}, {"use_predictor": False}, {"world_to_action": False}])
def test_every_trained_weight_has_a_gradient_even_with_no_future_image(checkpoint, switches):
    """The devkit trains with mixed precision and plain DDP, which fails on a weight that took no part."""
    from dawn_agent.agent import DawnAgent

    agent = DawnAgent(str(checkpoint), device="cpu", **switches)
    features = default_collate([agent.get_feature_builders()[0].compute_features(agent_input(IMAGES[:4]))])
    targets = {
        "trajectory": torch.arange(1, 9)[None, :, None] * torch.tensor([2.0, 0, 0]),
        "future_latents": torch.zeros(1, 8, *agent.model.config.latent_shape),
        "future_present": torch.zeros(1, 8, dtype=torch.bool),
    }
    with torch.autocast("cpu", torch.bfloat16):
        loss = agent.compute_loss(features, targets, agent(features))
    loss.backward()
    trained = [weight for group in agent.get_optimizers()["optimizer"].param_groups for weight in group["params"]]
    assert trained
    assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in trained)


def test_cache_names_follow_the_frozen_weights_alone(checkpoint):
    from dawn_agent.agent import DawnAgent

    def name_after_changing(part):
        agent = DawnAgent(str(checkpoint))
        with torch.no_grad():
            next(getattr(agent.model, part).parameters()).add_(1)
        return agent.get_feature_builders()[0].get_unique_name()

    encoder, resampler, predictor, denoiser = map(
        name_after_changing, ("encoder", "resampler", "predictor", "denoiser")
    )
    assert predictor == denoiser
    assert len({encoder, resampler, denoiser}) == 3


def test_the_agent_refuses_checkpoints_that_cannot_drive_navsim(checkpoint):
    from dawn_agent.agent import DawnAgent

    with pytest.raises(DawnError, match="without weights"):
        DawnAgent()
    Planner.untrained("tiny", "cpu", poses=6).save(checkpoint)
    with pytest.raises(DawnError, match="needs 8 poses"):
        DawnAgent(str(checkpoint))


def test_a_ranker_is_named_and_kept_out_of_training(checkpoint):
    from dawn_agent.agent import DawnAgent

    Planner.untrained("tiny", "cpu", ranker=True).save(checkpoint)
    agent = DawnAgent(str(checkpoint), device="cpu", use_ranker=True)
    assert agent.name() == "DawnAgent (untrained, ranker)"
    assert agent.compute_trajectory(agent_input(IMAGES[:4])).poses.shape == (8, 3)
    with pytest.raises(DawnError, match="use_ranker=false"):
        agent.get_optimizers()


def test_training_labels_the_weights_by_its_own_data(checkpoint, tmp_path):
    from dawn_agent.agent import DawnAgent
    from dawn_agent.town.generate import write_town

    write_town(tmp_path / "town", 0, {"test": 2})
    for start, root, expected in ((checkpoint, "town", ("town",)), ("demo", "openscene", ())):
        agent = DawnAgent(str(start), log_path=str(tmp_path / root / "navsim_logs" / "test"))
        agent.begin_epoch(0)
        torch.save({"state_dict": agent.state_dict(prefix="agent.")}, tmp_path / "trained.ckpt")
        assert load_checkpoint(tmp_path / "trained.ckpt").labels == expected
