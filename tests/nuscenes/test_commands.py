import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from dawn_agent import Planner
from dawn_agent.cli import main
from dawn_agent.data.pickles import load_pickle

STEPS = [f"{step / 2:.1f}s" for step in range(1, 7)]
L2 = [f"l2_{step}" for step in STEPS]
WITH_IMAGES = ["3e8750f331d7499e9b5123e9eb70f2e2", "3950bd41f74548429c0f7700ff3d8269"]
HAS_IMAGES = "train_test_split.scene_filter.has_images=true"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def evaluate(out):
    return lambda split, *options: main(["evaluate", f"train_test_split={split}", f"output_dir={out}", *options])


@pytest.fixture(scope="module")
def dawn(tmp_path_factory):
    """The options of an untrained model with NAVSIM's eight poses."""
    path = tmp_path_factory.mktemp("model") / "tiny.safetensors"
    Planner.untrained("tiny", "cpu").save(path)
    return ["agent=dawn_agent", f"agent.checkpoint_path={path}", "agent.device=cpu"]


def result(out):
    return json.loads((out / "summary.json").read_text())["protocols"]["nuscenes"]


def page_data(out):
    text = re.search(r'type="application/json">(.*?)</script>', (out / "report.html").read_text(), re.DOTALL)[1]
    return json.loads(text)["protocols"][0]


def street_plans(path, left=0.0, poses=6):
    """The logged path of `street`, with the first sample's last three poses moved to the left."""
    plans = np.zeros((12, poses, 3))
    plans[..., 0], plans[0, 3:, 1] = 2 * np.arange(1, poses + 1), left
    np.savez(path, tokens=[f"s{scene}f{frame}" for scene in (1, 2) for frame in range(6)], plans=plans)
    return f"plans={path}"


def test_the_human_scores_zero(mini, evaluate, out, capsys):
    assert evaluate(mini, "agent=human_agent") == 0
    table = pd.read_csv(out / "nuscenes.csv")
    measured = [f"{metric}_{step}" for metric in ("l2", "collision", "box_collision") for step in STEPS]
    assert table[measured].shape == (69, 18)
    assert (table[measured] == 0).all(axis=None)
    assert pd.read_csv(out / "failures.csv").empty
    printed = capsys.readouterr().out
    for words in ("commands derived from the future path", "the paper's convention", "At each time"):
        assert words in printed
    rows = re.findall(r"^  (human_agent|constant velocity) +([\d. ]+)$", printed, re.MULTILINE)
    assert [(name, any(map(float, cells.split()))) for name, cells in rows] == [
        ("human_agent", False),
        ("constant velocity", True),
    ] * 2


def test_constant_velocity_agrees_with_an_independent_computation(mini, evaluate, out):
    infos, expected = load_pickle(mini)["infos"], {}
    for name, scene in (("scene-0103", infos[:40]), ("scene-0916", infos[40:])):
        bus = json.loads((mini.parent / "can_bus" / f"{name}_pose.json").read_text())
        for index, now in enumerate(scene[:-6]):
            rotation = Rotation.from_quat(np.roll(now["ego2global_rotation"], -1))
            here, camera = np.array(now["ego2global_translation"]), now["cams"]["CAM_FRONT"]
            if past := [message for message in bus if message["utime"] <= now["timestamp"]]:
                speed = np.hypot(*past[-1]["vel"][:2])
            else:
                moved = rotation.inv().apply(here - camera["ego2global_translation"])
                speed = moved[0] / (now["timestamp"] - camera["timestamp"]) * 1e6
            yaw = rotation.as_euler("xyz")[2]
            path = here[:2] + np.outer(speed * np.arange(1, 7) / 2, [np.cos(yaw), np.sin(yaw)])
            logged = [later["ego2global_translation"][:2] for later in scene[index + 1 : index + 7]]
            expected[now["token"]] = np.linalg.norm(path - logged, axis=1)
    assert evaluate(mini, "protocol=nuscenes") == 0
    table, errors = pd.read_csv(out / "nuscenes.csv"), np.array(list(expected.values()))
    assert table["token"].tolist() == list(expected)
    np.testing.assert_allclose(table[L2], errors, rtol=0, atol=1e-4)
    figures = result(out)
    assert figures["l2"]["at_time"]["2s"] == pytest.approx(errors[:, 3].mean(), abs=1e-4)
    assert figures["l2"]["mean_up_to"]["2s"] == pytest.approx(errors[:, :4].mean(), abs=1e-4)
    assert figures["constant_velocity"] == {metric: figures[metric] for metric in ("l2", "collision", "box_collision")}


@pytest.mark.parametrize("poses", [6, 8])
def test_a_failure_reaches_every_file(street, evaluate, out, tmp_path, poses):
    assert evaluate(street.save(), street_plans(tmp_path / "plans.npz", 3.0, poses)) == 0
    failures = pd.read_csv(out / "failures.csv").fillna("")
    assert failures[["token", "metric", "time", "track_class", "peak", "city"]].to_numpy().tolist() == [
        ["s1f0", metric, 2.0, kind, 3.0, "boston"]
        for metric, kind in (("l2", ""), ("collision", "car"), ("box_collision", "car"))
    ]
    assert not failures["constant_velocity_fails"].any()
    assert result(out)["collision"]["mean_up_to"]["3s"] == pytest.approx(3 / 72)
    view = page_data(out)["views"][0]
    assert (view["token"], "camera" in view) == ("s1f0", True)
    crash = next(finding for finding in view["findings"] if finding["metric"] == "collision")
    assert (crash["text"], crash["step"]) == ("meets a car at 2.0 s", 4)
    assert next(actor for actor in view["actors"] if actor["name"] == crash["actor"])["changes"] == [900, 400]


def test_the_report_is_written_again_after_the_data_moved(street, evaluate, out, tmp_path):
    assert evaluate(street.save(), "report=false", "train_test_split.scene_filter.max_scenes=3") == 0
    street.path.rename(tmp_path / "moved")
    assert main(["report", str(out), f"data_root={tmp_path}/moved"]) == 0
    assert len(page_data(out)["views"]) == 3
    assert "3 of its 12 samples" in (out / "report.html").read_text()


def test_dawn_plans_the_samples_whose_images_are_there(mini, real, dawn, evaluate, out, capsys):
    lacking = [sample.token for sample in real.clips[2:]]
    assert evaluate(mini, *dawn) == 1
    assert re.findall(r"\b[0-9a-f]{32}\b", capsys.readouterr().err) == lacking
    assert not (out / "plans.npz").exists()
    assert evaluate(mini, *dawn, HAS_IMAGES) == 0
    printed = capsys.readouterr()
    assert re.findall(r"\b[0-9a-f]{32}\b", printed.err) == lacking
    assert "2 of its 69 samples" in printed.out
    with np.load(out / "plans.npz") as stored:
        assert (stored["tokens"].tolist(), stored["plans"].shape) == (WITH_IMAGES, (2, 6, 3))
        alone = Planner.load(dawn[1].partition("=")[2], "cpu").plan(**vars(real.clips[1].observation()))
        np.testing.assert_allclose(stored["plans"][1], alone.trajectory[:6], atol=1e-3)
    assert all(view["imagined"] and view["rounds"] for view in page_data(out)["views"])


def test_a_damaged_image_leaves_no_headline_and_the_run_resumes(street, dawn, evaluate, out):
    image = street.path / "samples/CAM_FRONT/s2f5.jpg"
    whole, file = image.read_bytes(), street.save()
    image.write_bytes(whole[:100])
    assert evaluate(file, *dawn) == 1
    assert result(out) == {"scenes": 12, "scored": 11}
    assert pd.read_csv(out / "crashes.csv")["token"].tolist() == ["s2f5"]
    assert pd.read_csv(out / "nuscenes.csv")["valid"].tolist() == [True] * 11 + [False]
    image.write_bytes(whole)
    assert evaluate(file, *dawn) == 0
    assert result(out)["scored"] == 12
    assert not (out / "crashes.csv").exists()


def test_a_run_in_which_every_sample_crashes(street, dawn, evaluate, out):
    (street.path / "samples/CAM_FRONT/s1f0.jpg").write_bytes(b"")
    assert evaluate(street.save(), *dawn, "train_test_split.scene_filter.max_scenes=2") == 1
    assert result(out) == {"scenes": 2, "scored": 0}
    assert "only 0 of 2 samples" in (out / "report.html").read_text()


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("protocol=v1", "has only protocol=nuscenes"),
        ("traffic_agents=reactive", "traffic_agents is for NAVSIM"),
        ("agent=transfuser_agent", "reads NAVSIM's logs"),
        ("plans=submission.pkl", "come as a plans.npz"),
        ({"poses": 5}, "shape (N, 6, 3)"),
        ({"left": np.nan}, "NaN, infinity or a value beyond 10000: s1f0"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(street, evaluate, out, tmp_path, capsys, option, message):
    option = option if isinstance(option, str) else street_plans(tmp_path / "plans.npz", **option)
    assert evaluate(street.save(), option) == 1
    assert message in capsys.readouterr().err
    assert not out.exists()


def test_navsim_refuses_what_is_nuscenes_alone(av2, street, evaluate, tmp_path, capsys):
    Planner.untrained("tiny", "cpu", poses=6).save(tmp_path / "six.safetensors")
    assert evaluate("av2", f"data_root={av2}", "agent=dawn_agent", f"agent.checkpoint_path={tmp_path}/six.safetensors")
    assert "plans 6 poses, and this benchmark needs 8" in capsys.readouterr().err
    assert evaluate("av2", f"data_root={av2}", "protocol=nuscenes")
    assert "needs a nuScenes infos file" in capsys.readouterr().err
    assert main(["cache", f"train_test_split={street.save()}"])
    assert "`dawn train` and `dawn evaluate` only" in capsys.readouterr().err
