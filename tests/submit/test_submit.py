import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from dawn_agent.data.dataset import Dataset
from dawn_agent.data.pickles import load_pickle
from dawn_agent.data.plans import read_plans
from dawn_agent.data.submissions import same_plans
from dawn_agent.runs.agents import ConstantVelocity
from tests.submit.roots import PRIVATE, TEAM, rewrite_logs, tiny_checkpoint

NAVTEST = ["train_test_split=navtest", *TEAM]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def refused(dawn, root, out):
    def run(*options):
        printed = dawn("submit", *options, f"output_dir={out}", status=1)
        assert not list(out.glob("*.pkl"))
        return printed

    return run


def own_plans(path, change=lambda tokens, plans: (tokens, plans), poses=8, **more):
    tokens = [clip.token for clip in Dataset.open("navtest").clips]
    tokens, plans = change(tokens, np.random.default_rng(0).normal(size=(len(tokens), poses, 3)))
    np.savez(path, tokens=tokens, plans=plans, **more)
    return path


@pytest.mark.parametrize(("split", "name"), [("av2", "v1.pkl"), ("av2_two_stage", "v2_two_stage.pkl")])
def test_the_file_holds_what_the_devkits_own_does(dawn, av2, tmp_path, out, split, name):
    dawn("submit", f"train_test_split={split}", f"data_root={av2}", f"cache_dir={tmp_path}", *TEAM, f"output_dir={out}")
    ours, theirs = load_pickle(out / "submission.pkl"), load_pickle(av2 / "expected/submissions" / name)
    assert list(ours) == list(theirs)
    for key in list(theirs)[5:]:
        (mine,), (official,) = ours[key], theirs[key]
        assert set(mine) == set(official)
        for token, trajectory in official.items():
            assert vars(mine[token].trajectory_sampling) == vars(trajectory.trajectory_sampling)
            assert mine[token].poses.dtype == trajectory.poses.dtype
            np.testing.assert_allclose(mine[token].poses, trajectory.poses, rtol=1e-6)


def test_team_details_go_in_verbatim_and_can_be_corrected(dawn, root, out):
    details = {
        "team_name": '<a href="https://example.org/?a=1&b=[2]">DAWN ${x}</a>',
        "authors": "Åsa Ö, 李雷, O'Neil (lead); \\",
        "email": "a+b@example.org",
        "institution": " 1e3 ",
        "country": "NO",
    }
    dawn("submit", *NAVTEST, f"output_dir={out}")
    dawn("submit", NAVTEST[0], *(f"{key}={text}" for key, text in details.items()), f"output_dir={out}")
    assert list(load_pickle(out / "submission.pkl").values())[:5] == list(details.values())


@pytest.mark.parametrize("email", [[], ["email="], ["email= "], ["email=null"], ["email=MUST_SET"]])
def test_missing_team_details_are_refused_before_any_work(refused, out, email):
    assert "Give email=..." in refused(*(option for option in NAVTEST if "email" not in option), *email)
    assert not out.exists()


def test_it_needs_no_maps_annotations_numba_or_devkit(root, out):
    shutil.rmtree(root / "maps")
    rewrite_logs(Dataset.open("navtest").clips[0].source.path.parent, lambda frame: frame | {"anns": None})
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['numba', 'nuplan', 'shapely', 'torch', 'ray']));"
        "from dawn_agent.cli import main; sys.exit(main(sys.argv[1:]) or 'navsim' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, "submit", *NAVTEST, f"output_dir={out}"], check=True)
    assert len(read_plans(out / "submission.pkl").tokens) == 6
    assert b"numpy._core" not in (out / "submission.pkl").read_bytes()


def test_the_private_challenge_gets_two_scenes_from_each_clip(dawn, root, tmp_path, out):
    checkpoint = tiny_checkpoint(tmp_path / "epoch=1-step=2.ckpt")
    agent = ["agent=dawn_agent", f"agent.checkpoint_path={checkpoint}"]
    dawn("submit", f"train_test_split={PRIVATE}", *agent, *TEAM, f"output_dir={out}")
    submission = load_pickle(out / "submission.pkl")
    (first,), (second,) = submission["first_stage_predictions"], submission["second_stage_predictions"]
    assert (sorted(first), sorted(second)) == (["a3", "a4", "b3", "b4"], ["c3", "c4", "d3", "d4"])
    for one, other in (("a4", "c3"), ("b3", "c4"), ("b4", "d3")):  # the same four frames
        np.testing.assert_allclose(first[one].poses, second[other].poses, atol=1e-3)
    assert np.abs(first["a3"].poses - first["a4"].poses).max() > 1e-3


def test_a_partial_download_is_named(refused, root):
    (root / PRIVATE / "openscene_meta_datas/d.pkl").unlink()
    assert "lacks 2 of its 4 second-stage scenes (d3, d4)" in refused(f"train_test_split={PRIVATE}", *TEAM)
    Dataset.open("navtest").clips[0].source.path.unlink()
    assert "lacks" in refused(*NAVTEST)


def test_the_private_split_is_for_submission_only(dawn, root):
    assert "for `dawn submit` only" in dawn("cache", f"train_test_split={PRIVATE}", status=1)


def test_a_crashed_scene_leaves_no_file_and_the_rest_is_kept(dawn, refused, tmp_path, out):
    agent = ["agent=dawn_agent", f"agent.checkpoint_path={tiny_checkpoint(tmp_path / 'w')}", "agent.batch_size=1"]
    clips = Dataset.open("navtest").clips
    image = clips[-1].image()
    whole = image.read_bytes()
    image.write_bytes(whole[:200])
    printed = refused(*NAVTEST, *agent)
    assert "1 of 6 scenes could not be planned" in printed
    assert clips[-1].token in printed
    image.write_bytes(whole)
    clips[0].image(-3).unlink()  # its scene is not planned again
    dawn("submit", *NAVTEST, *agent, f"output_dir={out}")
    assert len(read_plans(out / "submission.pkl").tokens) == 6


def test_missing_images_are_listed_before_planning(refused, tmp_path):
    image = Dataset.open("navhard_two_stage").clips[-1].image()
    image.unlink()
    agent = ["agent=dawn_agent", f"agent.checkpoint_path={tiny_checkpoint(tmp_path / 'w')}"]
    assert str(image) in refused("train_test_split=navhard_two_stage", *TEAM, *agent)


def test_a_part_of_a_split_is_refused(refused, tmp_path):
    assert "whole split" in refused(*NAVTEST, "train_test_split.scene_filter.max_scenes=2")
    short = own_plans(tmp_path / "short.npz", lambda tokens, plans: (tokens[:2], plans[:2]))
    assert "has 2 of the split's 6 scenes" in refused(*NAVTEST, f"plans={short}")


def test_non_finite_poses_are_refused(refused, tmp_path, monkeypatch):
    infinite = own_plans(tmp_path / "inf.npz", lambda tokens, plans: (tokens, np.where(plans > 2, np.inf, plans)))
    assert "NaN, infinity" in refused(*NAVTEST, f"plans={infinite}")
    monkeypatch.setattr(ConstantVelocity, "plan", lambda *_: {"plans": np.full((8, 3), np.nan)})
    assert "6 of the plans hold NaN" in refused(*NAVTEST)


def test_the_logged_future_is_refused(refused, tmp_path):
    assert "reads the scene's future" in refused(*NAVTEST, "agent=human_agent")
    logged = [clip.poses(1, 8).astype(np.float32) for clip in Dataset.open("navtest").clips]
    file = own_plans(tmp_path / "human.npz", lambda tokens, _: (tokens, logged))
    assert "are the logged future" in refused(*NAVTEST, f"plans={file}")


@pytest.mark.parametrize("label", ["untrained", "town"])
def test_untrained_and_town_weights_are_for_towns_alone(dawn, refused, root, tmp_path, label):
    agent = ["agent=dawn_agent", f"agent.checkpoint_path={tiny_checkpoint(tmp_path / 'w', labels=[label])}"]
    assert "is a real split" in refused(*NAVTEST, *agent)
    (root / "was_town.json").rename(root / "town.json")
    run = tmp_path / "run"
    assert f", {label}" in dawn("submit", *NAVTEST, *agent, f"output_dir={run}")
    (root / "town.json").unlink()
    for source in (f"run={run}", f"plans={run}/plans.npz", f"submission_pickles={run}/submission.pkl"):
        assert "is a real split" in refused(*NAVTEST, source)


def test_seeds_are_training_runs(dawn, refused, tmp_path):
    a, b = (tiny_checkpoint(tmp_path / f"epoch={seed}.ckpt", seed) for seed in (0, 1))
    copy, both = shutil.copyfile(a, tmp_path / "copy"), tmp_path / "both"
    dawn("submit", *NAVTEST, "agent=dawn_agent", f"agent.checkpoint_path=[{a},{b}]", f"output_dir={both}")
    seeds = load_pickle(both / "submission.pkl")["predictions"]
    for number, seed in enumerate(seeds, 1):
        planned = read_plans(both / f"seed_{number}/plans.npz")
        np.testing.assert_array_equal([seed[token].poses for token in planned.tokens], planned.arrays["plans"])
    assert len(seeds) == 2
    assert "equal weights" in refused(*NAVTEST, "agent=dawn_agent", f"agent.checkpoint_path=[{a},{b},{copy}]")

    noise = tmp_path / "noise"
    dawn("submit", *NAVTEST, "agent=dawn_agent", f"agent.checkpoint_path={a}", "agent.seed=1", f"output_dir={noise}")
    assert "equal weights" in refused(*TEAM, f"run=[{both}/seed_1, {noise}]")
    file = own_plans(tmp_path / "own.npz")
    assert "the same plans" in refused(*NAVTEST, f"plans=[{file},{file}]")
    two_stage = ["train_test_split=navhard_two_stage", *TEAM, "agent=dawn_agent"]
    assert "takes one seed" in refused(*two_stage, f"agent.checkpoint_path=[{a},{b}]")


def test_submit_and_evaluate_share_a_run_folder(dawn, refused, tmp_path, monkeypatch):
    run, scoring = tmp_path / "run", ["train_test_split=navtest", "protocol=v1", "worker=sequential", "report=false"]
    dawn("submit", *NAVTEST, f"output_dir={run}")
    monkeypatch.delattr(ConstantVelocity, "plan")  # nothing is planned from here on
    dawn("evaluate", *scoring, f"output_dir={run}")
    dawn("submit", *NAVTEST, f"output_dir={run}")
    assert json.loads((run / "manifest.json").read_text())["protocols"] == ["v1"]

    monkeypatch.delenv("OPENSCENE_DATA_ROOT")
    dawn("submit", f"run={run}", *TEAM, f"output_dir={tmp_path / 'later'}")
    assert (tmp_path / "later/submission.pkl").read_bytes() == (run / "submission.pkl").read_bytes()

    np.savez(run / "plans.npz", tokens=["a"], plans=np.zeros((1, 8, 3)))
    assert "was changed after its run" in refused(f"run={run}", *TEAM)
    (run / "plans.npz").unlink()
    assert "has not finished" in refused(f"run={run}", *TEAM)


def test_another_rate_and_double_precision_are_kept(dawn, root, tmp_path, out):
    file = own_plans(tmp_path / "fine.npz", poses=40, interval=np.float32(0.1))
    dawn("submit", *NAVTEST, f"plans={file}", f"output_dir={out}")
    written = read_plans(out / "submission.pkl")
    assert written.interval == 0.1
    assert same_plans(written, read_plans(file))


def test_a_submission_with_other_plans_is_never_replaced(dawn, root, tmp_path, out):
    dawn("submit", *NAVTEST, f"output_dir={out}")
    before = (out / "submission.pkl").read_bytes()
    other = own_plans(tmp_path / "own.npz")
    assert "holds other plans" in dawn("submit", *NAVTEST, f"plans={other}", f"output_dir={out}", status=1)
    assert (out / "submission.pkl").read_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["run=x", "agent=dawn_agent"], "not both"),
        (["run=[a"], "neither a path nor a list"),
        (["run=absent"], "not a run folder"),
        (["submission_pickles=[]"], "neither a path nor a list"),
        (["submission_pickles=['absent.pkl']"], "does not exist"),
        (["agent=dawn_agent"], "without weights"),
    ],
)
def test_bad_options(refused, options, message):
    assert message in refused(*NAVTEST, *options)
