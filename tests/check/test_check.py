import shutil

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from dawn_agent.data.dataset import Dataset
from dawn_agent.data.pickle_writer import Instance, pickled
from tests.submit.roots import PRIVATE, TEAM, rewrite_logs, tiny_checkpoint

NAVTEST = "train_test_split=navtest"


def failures(printed):
    return dict(line[6:].split(": ", 1) for line in printed.splitlines() if line.startswith("FAIL"))


def test_sound_numerics_pass(dawn, monkeypatch):
    monkeypatch.setattr(np, "matmul", lambda a, b: np.einsum("ij,jk", a, b))  # whatever this machine's BLAS does
    monkeypatch.setattr(np.linalg, "pinv", np.linalg.inv)
    assert dawn("check").startswith("ok    numerics")


@pytest.mark.parametrize(("module", "name"), [(np, "matmul"), (np.linalg, "pinv")])
def test_one_wrong_element_is_found(dawn, monkeypatch, module, name):
    sound = getattr(module, name)

    def faulty(*matrices):
        result = sound(*matrices)
        result[-1, -1] += 1e-3 * (len(result) == 40)
        return result

    monkeypatch.setattr(module, name, faulty)
    assert "OPENBLAS_CORETYPE=Haswell" in failures(dawn("check", status=1))["numerics"]


@pytest.mark.parametrize("split", ["navtest", "navhard_two_stage"])
def test_sound_data_passes(dawn, root, split):
    printed = dawn("check", f"train_test_split={split}")
    assert all(f"ok    {subject}:" in printed for subject in ("logs", "annotations", "maps", "sensors"))


def test_the_private_split_needs_no_maps(dawn, root):
    shutil.rmtree(root / "maps")
    assert "8 scenes, 4 synthetic. It has no annotations" in dawn("check", f"train_test_split={PRIVATE}")


def test_a_partial_download_is_counted(dawn, root):
    log = Dataset.open("navtest").clips[0].source.path
    log.unlink()
    finding = failures(dawn("check", NAVTEST, status=1))["logs"]
    assert all(text in finding for text in ("lacks", log.stem, str(log.parent)))


def test_a_split_that_matches_nothing_fails(dawn, root):
    (root / "splits/nothing.yaml").write_text("data_split: absent\nscene_filter: {}")
    assert str(root / "navsim_logs/absent") in failures(dawn("check", "train_test_split=nothing", status=1))["logs"]


def test_every_fault_is_reported_at_once(dawn, root):
    clips = Dataset.open("navhard_two_stage").clips
    shutil.rmtree(root / "maps")
    rewrite_logs(clips[0].source.path.parent, lambda frame: {k: v for k, v in frame.items() if k != "anns"})
    clips[-1].image().unlink()
    clips[0].image().write_bytes(b"")
    found = failures(dawn("check", "train_test_split=navhard_two_stage", status=1))
    assert list(found) == ["annotations", "maps", "sensors"]
    assert "NUPLAN_MAPS_ROOT" in found["maps"]
    assert found["sensors"].startswith("2 of ")
    assert str(clips[-1].image()) in found["sensors"]


def test_damaged_images_and_maps_are_found(dawn, root):
    image = Dataset.open("navtest").clips[-1].image()
    for path in [image, *root.glob("maps/*/*/map.gpkg")]:
        path.write_bytes(path.read_bytes()[:1000])
    found = failures(dawn("check", NAVTEST, "decoded_images=all", status=1))
    assert str(image) in found["sensors"]
    assert "map.gpkg" in found["maps"]


def test_a_checkpoint_is_loaded_and_plans(dawn, root, tmp_path):
    option = f"agent.checkpoint_path={tiny_checkpoint(tmp_path / 'epoch=1-step=2.ckpt', labels=['untrained'])}"
    alone = dawn("check", option)
    assert "note  agent: Its weights are untrained" in alone
    assert "ok    planning: a made-up scene" in alone
    assert "ok    planning: the scene" in dawn("check", option, NAVTEST)


def test_a_checkpoint_that_does_not_fit_shows_the_difference(dawn, tmp_path):
    path = tiny_checkpoint(tmp_path / "w")
    with safe_open(path, "pt") as file:
        metadata, weights = file.metadata(), load_file(path)
    name, tensor = weights.popitem()
    save_file(weights | {"renamed": tensor}, tmp_path / "other", metadata)
    printed = dawn("check", f"agent.checkpoint_path={tmp_path}/other", status=1)
    assert f"1 missing: {name}" in printed
    assert "1 unexpected: renamed" in printed


@pytest.mark.parametrize(("cache", "verdict"), [("v1", "a NAVSIM v1 cache"), ("v1_faulty", "is faulty")])
def test_a_cache_from_the_faulty_numpy_is_found(dawn, av2, tmp_path, cache, verdict):
    options = [f"data_root={av2}", f"cache_dir={tmp_path}", f"metric_cache_path={av2}/expected/metric_cache_{cache}"]
    printed = dawn("check", "train_test_split=av2_cached", "decoded_images=1", *options, status=int(cache != "v1"))
    assert verdict in printed


def trajectory(poses=None, count=8, horizon=4.0, interval=0.5):
    timing = {"num_poses": count, "time_horizon": horizon, "interval_length": interval}
    sampling = Instance("nuplan.planning.simulation.trajectory.trajectory_sampling.TrajectorySampling", timing)
    attributes = {"poses": np.ones((8, 3)) if poses is None else poses, "trajectory_sampling": sampling}
    return Instance("navsim.common.dataclasses.Trajectory", attributes)


def foreign(tokens, plan=None, seeds=1, key="predictions", **team):
    details = dict.fromkeys(["team_name", "authors", "email", "institution", "country / region"], "x") | team
    return pickled(details | {key: [dict.fromkeys(tokens, plan or trajectory())] * seeds})


def under_numpy_2(tokens):
    return foreign(tokens).replace(b"\x15\0\0\0numpy.core.multiarray", b"\x16\0\0\0numpy._core.multiarray")


FAULTS = {
    "has 2 of the split's 6 scenes": lambda tokens: foreign(tokens[:2]),
    "1 scenes that do not belong: stray": lambda tokens: foreign([*tokens, "stray"]),
    "holds no plans": lambda tokens: foreign([]),
    "has 0 seeds": lambda tokens: foreign(tokens, seeds=0),
    "the same plans": lambda tokens: foreign(tokens, seeds=2),
    "lacks the team's email": lambda tokens: foreign(tokens, email="MUST_SET"),
    "has no predictions": lambda tokens: foreign(tokens, key="first_stage_predictions"),
    "not a NAVSIM submission": lambda tokens: foreign(tokens, np.ones(1).tolist()),
    "NaN": lambda tokens: foreign(tokens, trajectory(np.full((8, 3), np.nan))),
    "not NumPy arrays": lambda tokens: foreign(tokens, trajectory([[0, 0, 0]] * 8)),
    "has 8 poses, but declares 11": lambda tokens: foreign(tokens, trajectory(count=11, horizon=5.5)),
    "over 5.5 s. Plans must span 4 s": lambda tokens: foreign(tokens, trajectory(horizon=5.5, interval=5.5 / 8)),
    "truncated": lambda tokens: foreign(tokens)[:-1],
    "NumPy 2": under_numpy_2,
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_submissions_fault_is_named(dawn, root, tmp_path, message):
    file = tmp_path / "submission.pkl"
    file.write_bytes(FAULTS[message]([clip.token for clip in Dataset.open("navtest").clips]))
    assert message in failures(dawn("check", NAVTEST, f"plans={file}", status=1))["submission"]


def test_writing_a_file_again_mends_it(dawn, root, tmp_path):
    file = tmp_path / "theirs.pkl"
    file.write_bytes(under_numpy_2(["stray", *(clip.token for clip in Dataset.open("navtest").clips)]))
    dawn("submit", NAVTEST, *TEAM, f"submission_pickles={file}", f"output_dir={tmp_path}")
    shutil.rmtree(root / "maps")
    assert "each of the split's 6 scenes" in dawn("check", NAVTEST, f"submission_file_path={tmp_path}/submission.pkl")


def test_a_file_is_checked_with_no_data(dawn, root, tmp_path, monkeypatch):
    split = f"train_test_split={root}/splits/{PRIVATE}.yaml"
    dawn("submit", split, *TEAM, f"output_dir={tmp_path}/run")
    monkeypatch.delenv("OPENSCENE_DATA_ROOT")
    for name in ("submission.pkl", "plans.npz"):
        printed = dawn("check", split, f"plans={tmp_path}/run/{name}")
        assert "Going by the tokens" in printed
        assert "each of the split's 8 scenes" in printed


@pytest.mark.parametrize(("split", "name"), [("av2", "v1.pkl"), ("av2_two_stage", "v2_two_stage.pkl")])
def test_the_devkits_own_files_pass(dawn, av2, tmp_path, split, name):
    options = [f"data_root={av2}", f"cache_dir={tmp_path}", f"plans={av2}/expected/submissions/{name}"]
    assert "Name the file submission.pkl" in dawn("check", f"train_test_split={split}", *options)


@pytest.mark.parametrize(("option", "message"), [("plans=x", "Give train_test_split"), ("decoded_images=0", "or all")])
def test_bad_options(dawn, option, message):
    assert message in dawn("check", option, status=1)
