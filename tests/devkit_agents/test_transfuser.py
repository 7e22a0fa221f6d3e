"""TransFuser, with its planning layers at their random start. Building it downloads timm's ResNet-34."""

import numpy as np
import pandas as pd
import pytest
import torch

from dawn_agent.data.plans import read_plans
from tests.plugin.conftest import Devkit
from tests.submit.roots import TEAM

pytestmark = pytest.mark.devkit
PCD = """VERSION 0.7
FIELDS x y z intensity lidar_info ring
SIZE 4 4 4 1 1 1
TYPE F F F U U U
COUNT 1 1 1 1 1 1
WIDTH 5000
HEIGHT 1
VIEWPOINT 0 0 0 1 0 0 0
POINTS 5000
DATA binary
"""


def add_sensors(root):
    """The reference data has the front camera alone. Its logs all name one file for each other sensor."""
    points = np.zeros(5000, "3f4, 3u1")
    points["f0"] = np.random.default_rng(0).normal(0, [15, 15, 1], (5000, 3))
    images = sorted(root.glob("sensor_blobs/test/clips/CAM_F0/*.jpg"))
    cameras = ("L0", "L1", "L2", "R0", "R1", "R2", "B0")  # v1.1's TransFuser asks for all
    files = {f"CAM_{camera}/absent.jpg": image.read_bytes() for camera, image in zip(cameras, images)}
    files["MergedPointCloud/absent.pcd"] = PCD.encode() + points.tobytes()
    for folder in ("sensor_blobs/test", "navhard_two_stage/sensor_blobs"):
        for name, contents in files.items():
            path = root / folder / "clips" / name
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(contents)


def transfuser_checkpoint(path, latent):
    from navsim.agents.transfuser.transfuser_agent import TransfuserAgent
    from navsim.agents.transfuser.transfuser_config import TransfuserConfig

    torch.manual_seed(1)
    state = TransfuserAgent(TransfuserConfig(latent=latent), 1e-4).state_dict()
    # A start of 5 m/s straight ahead, so that scores tell plans apart.
    (bias,) = [name for name in state if name.endswith("_trajectory_head._mlp.2.bias")]
    state[bias][::3] += 2.5 * torch.arange(1, 9)
    torch.save({"state_dict": {f"agent.{name}": tensor for name, tensor in state.items()}}, path)
    return path


@pytest.mark.parametrize("latent", [False, True])
def test_plans_and_scores_are_the_devkits(av2, dawn, tmp_path, latent):
    devkit = Devkit(av2, tmp_path)
    checkpoint = transfuser_checkpoint(tmp_path / "transfuser.ckpt", latent)
    agent = ["agent=transfuser_agent", f"agent.checkpoint_path={checkpoint}", f"agent.config.latent={latent}"]
    folders = [f"data_root={devkit.root}", f"cache_dir={tmp_path}/cache"]
    scoring = ["train_test_split=av2_cached", f"metric_cache_path={devkit.metric_cache}", *agent]
    evaluate = ["evaluate", *scoring, *folders, "worker=sequential", "report=false", f"output_dir={tmp_path}/ours"]
    assert "CAM_L0/absent.jpg" in dawn(*evaluate, status=1)
    add_sensors(devkit.root)
    dawn(*evaluate)

    common = ["--config-dir", tmp_path / "configs", "experiment_name=x", f"output_dir={tmp_path}/theirs"]
    script = {"v1": "run_pdm_score.py", "v2": "run_pdm_score_one_stage.py"}[devkit.version]
    devkit.python(devkit.scripts / script, *common, scoring[0], *agent, scoring[1])
    theirs, ours = (
        pd.read_csv(path, dtype={"token": str}).set_index("token")["score"].sort_index()
        for path in (next(tmp_path.glob("theirs/*.csv")), tmp_path / f"ours/{devkit.version}.csv")
    )
    assert list(ours.index) == list(theirs.index)
    assert ours.nunique() > 1
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-6)

    if devkit.version == "v1":
        devkit.python(devkit.scripts / "run_create_submission_pickle.py", *common, scoring[0], *agent, *TEAM)
        official, planned = read_plans(tmp_path / "theirs/submission.pkl"), read_plans(tmp_path / "ours/plans.npz")
        rows = [official.tokens.index(token) for token in planned.tokens]
        np.testing.assert_allclose(planned.arrays["plans"], official.arrays["plans"][rows], rtol=0, atol=1e-5)
    needs_lidar = not latent or devkit.version == "v1"  # whose features hold the lidar even if the model drops it
    two_stage = dawn("check", "train_test_split=av2_two_stage", *folders, *agent, status=int(needs_lidar))
    assert ("asks for lidar" in two_stage) == needs_lidar
