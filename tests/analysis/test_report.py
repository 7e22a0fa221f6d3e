import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import shapely

from dawn_agent.analysis.imagination import imagined
from dawn_agent.analysis.navsim_section import navsim_section
from dawn_agent.analysis.pictures import Album, projected
from dawn_agent.analysis.report import write_report
from dawn_agent.analysis.run import Run
from dawn_agent.cli import main
from dawn_agent.town import camera
from tests.analysis.conftest import HOSTILE, evaluate, page_data


def box(actor, step):
    """An actor's rectangle, decoded as the page does."""
    row = step - sum(absent < step for absent in actor["absent"])
    x, y, heading = np.pad(actor["changes"], (0, 123))[: 3 * row + 3].reshape(-1, 3).sum(0) / (100, 100, 1000)
    half = np.array(actor["size"]) / 2
    shape = shapely.affinity.rotate(shapely.box(*-half, *half), heading, use_radians=True)
    return shapely.affinity.translate(shape, x, y)


@pytest.mark.parametrize("protocol", ["v1", "v2", "v2_reactive", "v2_two_stage"])
def test_headline_is_the_summarys_and_every_breakdown_adds_up_to_the_rest(request, protocol):
    run = Run(request.getfixturevalue("two_stage_run" if protocol == "v2_two_stage" else "straight_run"))
    section, score = navsim_section(run, protocol), 100 * run.summary["protocols"][protocol]["score"]
    headline = next(iter(section.figures.values()))[section.title]
    assert headline.value == pytest.approx(score)
    assert headline.low <= headline.value <= headline.high
    assert list(section.breakdowns) == ["metric", "city", "command", "speed"]
    for bars in section.breakdowns.values():
        assert sum(sum(bar.parts.values()) for bar in bars) == pytest.approx(100 - score)
    assert sum(bar.scenes for bar in section.breakdowns["speed"]) == len(section.table)


def test_lost_points_add_up_scene_by_scene(straight_run):
    run = Run(straight_run)
    for protocol, rows in run.failures.groupby("protocol"):
        scores = run.scores(protocol)["score"]
        lost = rows.groupby("token")["points_lost"].sum().reindex(scores.index, fill_value=0)
        np.testing.assert_allclose(lost, 1 - scores, atol=1e-12)


def test_worst_scenes_are_the_lowest_and_of_several_kinds(straight_run):
    table = navsim_section(Run(straight_run), "v2").table
    assert table["EPDMS"].is_monotonic_increasing
    kinds = table.loc[table["EPDMS"] == 0, "main loss"].nunique()
    assert kinds > 1
    assert table["main loss"][:kinds].is_unique


@pytest.mark.parametrize("protocol", ["v1", "v2_reactive"])
def test_the_picture_shows_the_violation_at_its_time(straight_run, protocol):
    section, seen = navsim_section(Run(straight_run), protocol), set()
    for token in section.table.index[section.table.iloc[:, 0] == 0]:
        view = section.draw(token).view
        assert not [note for note in view["notes"] if "differently" in note]
        actors = {actor["name"]: actor for actor in view["actors"]}
        road = shapely.union_all([shapely.Polygon(a["rings"][0]) for a in view["areas"] if a["role"] == "road"])
        for finding in view["findings"]:
            metric, step = finding["metric"], finding["step"]
            seen.add(metric)
            if metric == "NC":
                gaps = [box(actors["ego"], s).distance(box(actors[finding["actor"]], s)) for s in (step - 2, step)]
                assert gaps[1] < 0.02 < gaps[0]
            if metric == "DAC":
                point = shapely.Point(finding["point"])
                assert shapely.MultiPoint(box(actors["ego"], step).exterior.coords).distance(point) < 0.03
                assert not road.buffer(0.05).buffer(-0.08).contains(point)
                assert road.buffer(0.05).contains(shapely.MultiPoint(box(actors["ego"], step - 1).exterior.coords))
    assert {"NC", "DAC"} <= seen


def test_projection_is_that_of_the_camera_which_took_the_picture():
    ground = np.array([[10.0, 0], [20, 3], [8, -2], [-5, 0], [3, 30]])
    offsets = np.column_stack([ground[:, 0] - camera.FORWARD, ground[:, 1], np.full(5, -camera.UP)])
    pixels = projected(ground, camera.CALIBRATION)
    np.testing.assert_allclose(pixels[:3], camera._projected(offsets[:3]) / camera._FINE)
    assert np.isnan(pixels[3:]).all()
    barrel = projected(ground[2:3], camera.CALIBRATION | {"distortion": [-0.3, 0, 0, 0, 0]})
    squared = np.square(offsets[2, 1:] / offsets[2, 0]).sum()
    np.testing.assert_allclose(barrel - camera.CENTRE, (pixels[2:3] - camera.CENTRE) * (1 - 0.3 * squared))


def test_any_scene_is_drawn_by_its_token(copied_run, monkeypatch):
    best = navsim_section(Run(copied_run), "v1").table.index[-2:].tolist()
    monkeypatch.chdir(copied_run.parent)
    assert main(["report", copied_run.name, f"token=[{best[0]}, {best[1]}]", "worst=1"]) == 0
    for protocol in page_data(copied_run / "report.html")["protocols"]:
        assert [view["token"] for view in protocol["views"]][:-1] == best


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("token=0123456789e12345", "did not score 0123456789e12345"),
        ("worst=-1", "whole number"),
        ("worst=100000", "at most 200"),
        ("output_path=v1.csv", ".html"),
        ("agent.device=cpu", "runs of dawn_agent"),
        ("tokens=a", "Bad option"),
        ("another", "one run folder"),
    ],
)
def test_bad_options_are_named_and_change_nothing(straight_run, capsys, option, message):
    before = (straight_run / "report.html").stat()
    assert main(["report", str(straight_run), option]) == 1
    assert message in capsys.readouterr().err
    assert (straight_run / "report.html").stat().st_mtime_ns == before.st_mtime_ns


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("manifest.json", "manifest"),
        ("summary.json", "summary"),
        ("v2.csv", "v2.csv"),
        ("failures.csv", "failures.csv"),
    ],
)
def test_a_damaged_run_is_named(copied_run, capsys, name, message):
    (copied_run / name).write_bytes((copied_run / name).read_bytes()[:20])
    assert main(["report", str(copied_run)]) == 1
    assert message in capsys.readouterr().err


def test_data_that_moved_costs_only_the_drawings_until_it_is_named(streets, tmp_path, capsys):
    root = shutil.copytree(streets, tmp_path / "data", ignore=shutil.ignore_patterns("*.jpg"))
    run = evaluate(root, tmp_path / "run", "protocol=v1", "train_test_split.scene_filter.max_scenes=3")
    views = page_data(write_report(run))["protocols"][0]["views"]
    assert len(views) == 3
    assert all("camera" not in view and "No front image" in view["notes"][-1] for view in views)

    shutil.rmtree(root)
    assert main(["report", str(run)]) == 0
    assert "give data_root" in capsys.readouterr().err
    (protocol,) = page_data(run / "report.html")["protocols"]
    assert (protocol["views"], len(protocol["columns"][0]["values"])) == ([], 3)
    assert main(["report", str(run), f"data_root={streets}", f"output_path={tmp_path / 'other.html'}"]) == 0
    assert all("camera" in view for view in page_data(tmp_path / "other.html")["protocols"][0]["views"])


@pytest.mark.parametrize("crashing", [1, 4])
def test_an_incomplete_run_has_no_headline_and_lists_crashes_apart(streets, tmp_path, monkeypatch, capsys, crashing):
    from dawn_agent.errors import DawnError
    from dawn_agent.runs.agents import ConstantVelocity

    plan, crashed = ConstantVelocity.plan, []

    def fragile(agent, clip):
        if len(crashed) < crashing:
            crashed.append(clip.token)
            raise DawnError(HOSTILE)
        return plan(agent, clip)

    monkeypatch.setattr(ConstantVelocity, "plan", fragile)
    run = evaluate(streets, tmp_path / "run", "train_test_split.scene_filter.max_scenes=4", status=1)
    text = write_report(run).read_text(encoding="utf-8")
    assert f"No PDMS, since only {4 - crashing} of 4" in text
    assert f"<td>{crashed[0]}</td>" in text
    assert 'class="figures"' not in text
    assert 'class="breakdowns"' not in text
    assert "<img src=x" not in text
    assert not set(crashed) & set(page_data(run / "report.html")["protocols"][0]["columns"][0]["levels"])
    assert main(["report", str(run), f"token={crashed[0]}"]) == 1
    assert f"{crashed[0]} crashed" in capsys.readouterr().err


def test_a_hostile_name_stays_text_in_the_csv_files(straight_run):
    for name in ("failures.csv", "scenes.csv"):
        assert f"'{HOSTILE}" in set(pd.read_csv(straight_run / name)["log"])
    assert HOSTILE in set(Run(straight_run).scenes["log"])


def test_a_run_without_dawn_needs_no_torch(copied_run):
    code = "import sys; from dawn_agent.cli import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, "report", str(copied_run), "worst=1"]).returncode == 0


def test_other_weights_imagine_nothing(dawn_run, tmp_path, capsys):
    from dawn_agent import Planner
    from dawn_agent.runs.dawn import Dawn

    run, other = shutil.copytree(dawn_run, tmp_path / "run"), tmp_path / "other.safetensors"
    Planner.untrained("tiny", seed=1).save(other)
    assert main(["report", str(run), f"agent.checkpoint_path={other}"]) == 1
    assert "are not the run's" in capsys.readouterr().err
    view = page_data(write_report(run, Dawn(str(other))))["protocols"][0]["views"][0]
    assert "imagined" not in view
    assert len(view["rounds"]) == 5


def test_a_perfect_imagination_is_shown_as_the_real_future(dawn_run):
    from dawn_agent.planner import Plan, Planner

    clip, planner, rounds = Run(dawn_run).dataset().clips[0], Planner.untrained("tiny"), np.zeros((2, 8, 3))
    futures = np.array([[planner.latents(clip.image(step)) for step in range(1, 9)]])
    planner.plan_batches = lambda batches, futures_=futures, **_: [[Plan(None, None, None, rounds, futures_)]]
    found = imagined(planner, clip, rounds, Album())
    assert [found["frames"][index]["time"] for index in found["nearest"][0]] == [0.5 * step for step in range(1, 9)]
    with pytest.raises(ValueError, match="another plan"):
        imagined(planner, clip, rounds + 1, Album())


def test_12000_scenes_of_real_roads_stay_under_15_mb(av2, tmp_path):
    """The run's rows are repeated under new tokens, each copy in logs of its own and with evidence of its own."""
    options = ["protocol=[v1,v2,v2_reactive]", "train_test_split.scene_filter.max_scenes=40"]
    run = evaluate(av2, tmp_path / "run", *options, split="av2")
    Run(run).scenes.to_csv(run / "scenes.csv")
    manifest, summary = (json.loads((run / name).read_text()) for name in ("manifest.json", "summary.json"))
    random = np.random.default_rng(0)
    for name in ("scenes", "failures", *summary["protocols"]):
        table = pd.read_csv(run / f"{name}.csv", dtype={"token": str})
        rows = table[table["token"].isin(manifest["tokens"])]
        copies = pd.concat([rows.assign(token=rows["token"] + f"{copy:03}") for copy in range(299)], ignore_index=True)
        if "log" in copies:
            copies["log"] += copies["token"].str[-3:]
        if "score" in copies:  # so that the scenes which can be drawn are the worst
            table["score"], copies["score"] = 0.0, random.uniform(0.1, 1, len(copies))
        for column in {"progress", "depth", "peak", "ego_speed"} & set(copies):
            copies[column] *= random.uniform(0.1, 2, len(copies))
        pd.concat([table, copies]).to_csv(run / f"{name}.csv", index=False)
    manifest["tokens"] = pd.read_csv(run / "scenes.csv", dtype=str)["token"].tolist()
    for result in summary["protocols"].values():
        result["scenes"] = 12000
    (run / "manifest.json").write_text(json.dumps(manifest))
    (run / "summary.json").write_text(json.dumps(summary))
    path = write_report(run)
    for protocol in page_data(path)["protocols"]:
        assert (len(protocol["columns"][0]["values"]), len(protocol["views"])) == (12000, 10)
    assert path.stat().st_size < 15e6
