import sys

import numpy as np
import pytest
import torch
from hydra.utils import instantiate
from omegaconf import OmegaConf

from dawn_agent.data.dataset import Dataset
from dawn_agent.data.locations import Locations
from dawn_agent.data.plans import read_plans
from dawn_agent.data.private import open_dataset
from dawn_agent.data.splits import load_split
from dawn_agent.devkit_agents import DevkitAgent
from tests.submit.roots import PRIVATE, TEAM

NAVTEST = ["train_test_split=navtest", "worker=sequential"]
SCORING = [*NAVTEST, "protocol=v1", "report=false"]
# Any agent's config can be pointed at another class.
PROBE = ["agent._target_=tests.devkit_agents.probe.Probe", "~agent.config", "~agent.lr"]


@pytest.fixture
def is_v2():
    from navsim.common.dataclasses import Scene

    return hasattr(Scene, "load_from_disk")


@pytest.fixture
def probe(is_v2):
    return ["agent=transfuser_agent", *PROBE, *["~agent.trajectory_sampling"] * is_v2]


def weights(path, gain=1.0):
    torch.save({"gain": torch.tensor(gain)}, path)
    return f"agent.checkpoint_path={path}"


def test_without_a_devkit_the_error_lists_our_agents(dawn, root, monkeypatch):
    monkeypatch.setitem(sys.modules, "navsim.common.dataclasses", None)
    printed = dawn("evaluate", *SCORING, "agent=transfuser_agent", status=1)
    assert "constant_velocity_agent, dawn_agent, ego_status_mlp_agent, human_agent" in printed
    assert "NAVSIM_DEVKIT_ROOT" in printed


@pytest.mark.devkit
@pytest.mark.parametrize("split", ["navtest", "navhard_two_stage", PRIVATE])
def test_the_agent_sees_what_the_devkits_loader_gives(root, probe, is_v2, split, monkeypatch):
    if split != "navtest" and not is_v2:
        pytest.skip("v1 has no loader for two stages")
    from navsim.common import dataclasses

    monkeypatch.setattr(dataclasses, "NUPLAN_MAPS_ROOT", str(root / "maps"))
    dataset = open_dataset(load_split(split, root), Locations.of({}))
    ours = DevkitAgent("transfuser_agent", probe[1:], dataset)
    first, last = dataset.clips[0].source, dataset.clips[-1].source
    module = pytest.importorskip("navsim.common.dataloader" + "_private" * (split == PRIVATE))
    scene_filter = instantiate(OmegaConf.load(dataset.split.path).scene_filter)
    second = [last.sensors, last.path.parent] * is_v2
    loader = module.SceneLoader(first.path.parent, first.sensors, scene_filter, *second, ours.agent.get_sensor_config())
    assert sorted(loader.tokens) == sorted(dataset.by_token)
    for clip in dataset.clips:
        next(ours.plan_batches([[clip]]))
        seen, expected = ours.agent.seen, loader.get_agent_input_from_token(clip.token)
        assert len(seen.ego_statuses) == len(expected.ego_statuses) == 4
        for step in range(4):
            for name, value in vars(expected.ego_statuses[step]).items():
                actual = getattr(seen.ego_statuses[step], name)
                assert np.asarray(actual).dtype == np.asarray(value).dtype
                np.testing.assert_allclose(actual, value, atol=1e-6)
            np.testing.assert_equal(vars(seen.cameras[step].cam_f0), vars(expected.cameras[step].cam_f0))
        assert ours.files(clip) == [clip.image(-2), clip.image(0)]


@pytest.mark.devkit
def test_the_run_is_identified_by_config_and_checkpoint_contents(dawn, root, probe, tmp_path):
    run = [*SCORING, *probe, f"output_dir={tmp_path}/run", "+agent.logs=${navsim_log_path}"]
    checkpoint = tmp_path / "epoch=1-step=2 (best).ckpt"
    assert "untrained" not in dawn("evaluate", *run, weights(checkpoint))
    moved = checkpoint.rename(tmp_path / "moved.ckpt")
    dawn("evaluate", *run, f"agent.checkpoint_path='{moved}'")
    assert "config.noise" in dawn("evaluate", *run, f"agent.checkpoint_path={moved}", "+agent.noise=1", status=1)
    assert "weights_hash" in dawn("evaluate", *run, weights(moved, 0.5), status=1)


@pytest.mark.devkit
def test_lidar_that_is_asked_for_and_not_used_stops_no_synthetic_scene(root, probe, monkeypatch):
    monkeypatch.setattr("tests.devkit_agents.probe.Probe.lidar", True)
    dataset = Dataset.open("navhard_two_stage")
    ours, clip = DevkitAgent("transfuser_agent", probe[1:], dataset), dataset.clips[-1]
    assert ours.files(clip) == [clip.image(-2), clip.image(0)]
    assert ours.agent.seen.lidars[-1].lidar_pc is None


@pytest.mark.devkit
def test_an_agent_without_its_checkpoint_is_untrained(dawn, root, probe):
    assert "are untrained" in dawn("submit", *NAVTEST, *TEAM, *probe, status=1)


@pytest.mark.devkit
def test_an_agent_that_samples_plans_a_scene_alike_in_any_order(root, probe):
    dataset = Dataset.open("navtest")
    agent = DevkitAgent("transfuser_agent", [*probe[1:], "+agent.noise=1"], dataset)
    forward, backward = agent.plan_batches([dataset.clips, dataset.clips[::-1]])
    np.testing.assert_equal(forward, backward[::-1])
    assert forward[0]["plans"][0, 1] != forward[1]["plans"][0, 1]


@pytest.mark.devkit
def test_a_crash_is_its_scenes_alone(dawn, root, probe, tmp_path):
    speeds = sorted(clip.log.dynamics[clip.frame, 0] for clip in Dataset.open("navtest").clips)
    limit = f"+agent.crash_above={(speeds[-1] + speeds[-2]) / 2}"
    assert "RuntimeError: too fast" in dawn("evaluate", *SCORING, *probe, limit, f"output_dir={tmp_path}/run", status=1)
    assert len(read_plans(tmp_path / "run/plans.npz").tokens) == 5


@pytest.mark.devkit
def test_another_rate_is_never_taken_for_navsims(dawn, root, probe, tmp_path):
    agent = [*probe, weights(tmp_path / "w")]
    assert "Plans must span 4 s" in dawn("evaluate", *SCORING, *agent, "+agent.horizon=5.5", status=1)
    dataset = Dataset.open("navtest")
    with pytest.raises(ValueError, match=r"poses 0\.1 s apart"):
        next(DevkitAgent("transfuser_agent", [*probe[1:], "+agent.poses=40"], dataset).plan_batches([dataset.clips]))
    scores = []
    for poses in (8, 40):  # one straight line
        run = tmp_path / str(poses)
        dawn("submit", *NAVTEST, *TEAM, *agent, f"+agent.poses={poses}", f"output_dir={run}")
        assert read_plans(run / "submission.pkl").interval == 4 / poses
        dawn("evaluate", *SCORING, f"plans={run}/plans.npz", f"output_dir={run}")
        scores.append(float((run / "v1.csv").read_text().split(",")[-1]))
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)
    dawn("evaluate", *SCORING, *agent, "+agent.poses=40", f"output_dir={tmp_path}/direct")
    assert (tmp_path / "direct" / "v1.csv").read_text() == (tmp_path / "40" / "v1.csv").read_text()


@pytest.mark.devkit
def test_an_agent_that_reads_the_scene_is_scored_but_not_submitted(dawn, root, probe, tmp_path):
    agent, before = [*probe, "+agent.future=true"], sorted(root.rglob("*"))
    dawn("evaluate", *SCORING, *agent, f"output_dir={tmp_path}/run")
    logged = [clip.poses(1, 8) for clip in Dataset.open("navtest").clips]
    np.testing.assert_allclose(read_plans(tmp_path / "run/plans.npz").arrays["plans"], logged, atol=1e-6)
    assert sorted(root.rglob("*")) == before
    for source in (agent, [f"run={tmp_path}/run"]):
        assert "reads the scene's future" in dawn("submit", *NAVTEST, *TEAM, *source, status=1)


@pytest.mark.devkit
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["agent=absent_agent"], "human_agent, transfuser_agent"),
        (["agent=transfuser_agent", "agent.absent=1"], "Could not override 'agent.absent'"),
        (["agent=transfuser_agent", "agent.checkpoint_path=absent.ckpt"], "There is no checkpoint file absent.ckpt"),
        (["agent=transfuser_agent", "agent._target_=absent.Agent"], "Cannot start transfuser_agent"),
    ],
)
def test_bad_options(dawn, root, options, message):
    assert message in dawn("evaluate", *SCORING, *options, status=1)
