"""What a run folder holds, and how bad input ends."""

import json
import os
import pickle

import numpy as np
import pandas as pd
import pytest

from dawn_agent import Scorer


def test_a_run_folder(evaluate, dawn_options, small_town, cache_dir):
    run = evaluate(*dawn_options, "protocol=[v1,v2,v2_reactive]")
    stored, manifest = np.load(run.folder / "plans.npz"), json.loads((run.folder / "manifest.json").read_text())
    assert run.status == 0
    assert manifest["format_version"] == 1
    assert manifest["tokens"] == stored["tokens"].tolist()
    assert manifest["identity"]["planner"]["weights_hash"]
    assert "untrained" in run.summary["labels"]
    assert "untrained" in run.out
    assert "before the 2025-09 fix" in run.out
    assert "untrained" in evaluate(f"plans={run.folder / 'plans.npz'}", "protocol=v1", into="again").out

    scorer, failures = (
        Scorer("town_test", small_town, cache_dir),
        pd.read_csv(run.folder / "failures.csv", dtype={"token": str}),
    )
    assert list(failures.columns[:4]) == ["token", "protocol", "metric", "points_lost"]
    for protocol in ("v1", "v2", "v2_reactive"):
        table = pd.read_csv(run.folder / f"{protocol}.csv", dtype={"token": str}).set_index("token").iloc[:-1]
        lost = failures[failures["protocol"] == protocol].groupby("token")["points_lost"].sum()
        assert lost.reindex(table.index, fill_value=0).to_numpy() == pytest.approx(1 - table["score"].to_numpy())
        assert run.summary["protocols"][protocol]["score"] == pytest.approx(table["score"].mean())
    rows = dict(zip(stored["tokens"], range(40)))
    for failure in failures[
        failures["metric"].isin(["no_at_fault_collisions", "drivable_area_compliance"])
    ].itertuples():
        modes = scorer.score(failure.token, stored["modes"][rows[failure.token]], failure.protocol)
        assert failure.other_mode_passes == (modes[failure.metric] == 1).any()
        assert failure.time >= 0


def test_the_fix_changes_only_forgiven_scenes(av2, evaluate):
    result = evaluate(f"data_root={av2}", "train_test_split=av2", "agent=human_agent", "protocol=v2").summary[
        "protocols"
    ]["v2"]
    assert result["score_before_2025_09_fix"] < result["score"]
    assert result["forgiven"]["traffic_light_compliance"] > 0
    result = evaluate(f"data_root={av2}", "train_test_split=av2_cached", "protocol=v2", into="b").summary["protocols"][
        "v2"
    ]
    assert not any(result["forgiven"].values())
    assert result["score_before_2025_09_fix"] == result["score"]


def test_scenes_with_no_neighbour_still_score(evaluate):
    result = evaluate("train_test_split.scene_filter.max_scenes=1").summary["protocols"]["v2"]
    assert (result["scenes"], result["scenes_with_extended_comfort"], result["two_frame_extended_comfort"]) == (
        1,
        0,
        None,
    )
    assert 0 <= result["score"] <= 1


def test_one_planner_a_device_changes_no_plan(evaluate, dawn_options):
    one = evaluate(*dawn_options, "agent.batch_size=2")
    two = evaluate(*dawn_options, "agent.batch_size=2", "agent.device=[cpu,cpu]", into="two")
    assert one.status == 0
    assert one.csvs() == two.csvs()


def test_nothing_is_written_into_the_data_root(evaluate, small_town, tmp_path):
    before = {file: file.stat().st_mtime_ns for file in small_town.rglob("*")}
    assert evaluate(f"cache_dir={tmp_path / 'fresh'}").status == 0
    assert before == {file: file.stat().st_mtime_ns for file in small_town.rglob("*")}


def truncate(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


@pytest.mark.parametrize("harm", [truncate, os.remove])
@pytest.mark.parametrize("pattern", ["navsim_logs/test/*.pkl", "maps/*/*/map.gpkg"])
def test_a_bad_log_or_map_is_named(evaluate, town_copy, small_town, cache_dir, pattern, harm):
    clip = Scorer("town_test", small_town, cache_dir).dataset.clips[0]
    (file,) = [f for f in town_copy.glob(pattern) if clip.city in f.parts or f.stem == clip.source.path.stem]
    harm(file)
    run = evaluate(f"data_root={town_copy}")
    assert (run.status, run.csvs()) == (1, {})
    assert file.stem in run.err


def test_images_that_are_missing_are_named_first_and_damaged_ones_crash_their_scenes(
    evaluate, dawn_options, town_copy, cache_dir
):
    image = Scorer("town_test", town_copy, cache_dir).dataset.clips[5].image()
    options, sound = (f"data_root={town_copy}", *dawn_options), image.read_bytes()
    image.unlink()
    run = evaluate(*options)
    assert (run.status, run.csvs()) == (1, {})
    assert image.name in run.err

    image.write_bytes(sound[:300])
    run = evaluate(*options)
    table = pd.read_csv(run.folder / "v1.csv")
    assert (run.status, run.summary["complete"], run.summary["protocols"]["v1"]["score"]) == (1, False, None)
    assert "no PDMS" in run.out
    assert image.name in run.err
    assert np.isnan(table["score"].iloc[-1])
    assert 35 < table["valid"].sum() == 40 - len(pd.read_csv(run.folder / "crashes.csv"))

    image.write_bytes(sound)
    assert evaluate(*options).csvs() == evaluate(*options, into="unbroken").csvs()


def test_a_scene_that_cannot_be_prepared_crashes_alone(evaluate, town_copy, cache_dir):
    clip = Scorer("town_test", town_copy, cache_dir).dataset.clips[3]
    frames = pickle.loads(clip.source.path.read_bytes())
    frames[clip.frame]["roadblock_ids"] = ["987654321"]
    clip.source.path.write_bytes(pickle.dumps(frames))
    run = evaluate(f"data_root={town_copy}")
    assert (run.status, list(run.summary["crashes"])) == (1, [clip.token])
    assert "987654321" in run.err
    assert clip.token not in (run.folder / "failures.csv").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["train_test_split=navtset"], "No split 'navtset'"),
        (["train_test_split.scene_filter.tokens=[abc]"], "lacks 1 of its 1 tokens (abc)"),
        (["train_test_split.scene_filter.num_future_frames=900"], "tokens"),
        (["protocol=v3"], "No protocol v3"),
        (["protocol=v2_two_stage"], "needs a split with synthetic scenes"),
        (["protocol=v2", "traffic_agents=reactive"], "means protocol=v2_reactive"),
        (["agent=dawn_agent"], "checkpoint"),
        (["agent=dawn_agent", "agent.checkpoint_path=nowhere.safetensors"], "nowhere.safetensors"),
        (["agent.checkpoint_path=demo"], "checkpoint_path"),
        (["agent=human_agent", "plans=plans.npz"], "not both"),
        (["metric_cache_path=nowhere"], "holds no metric cache"),
        (["worker=auto", "worker.max_workers=-1"], "number of workers"),
        (["protocl=v1"], "protocl"),
    ],
)
def test_bad_options(evaluate, options, message):
    run = evaluate(*options)
    assert (run.status, run.csvs()) == (1, {})
    assert message in run.err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tokens, plans: (tokens[1:], plans[1:]), "no plan for 1 of the split's 40 scenes"),
        (lambda tokens, plans: (tokens, plans[:, :6]), "shape (K, 8, 3)"),
        (lambda tokens, plans: (tokens, plans * np.nan), "NaN"),
        (lambda tokens, plans: (tokens[[0, *range(40)]], plans[[0, *range(40)]]), "several plans for"),
        (lambda tokens, plans: (np.arange(40), plans), "of text"),
    ],
)
def test_bad_plans(evaluate, tmp_path, change, message):
    stored = np.load(evaluate(into="good").folder / "plans.npz")
    np.savez(tmp_path / "bad.npz", **dict(zip(("tokens", "plans"), change(stored["tokens"], stored["plans"]))))
    run = evaluate(f"plans={tmp_path / 'bad.npz'}")
    assert (run.status, run.csvs()) == (1, {})
    assert message in run.err


def test_a_hostile_log_name_stays_text(evaluate, town_copy, cache_dir):
    clip = Scorer("town_test", town_copy, cache_dir).dataset.clips[0]
    frames = pickle.loads(clip.source.path.read_bytes())
    clip.source.path.write_bytes(pickle.dumps([frame | {"log_name": '=cmd|"a",\r-1'} for frame in frames]))
    logs = pd.read_csv(evaluate(f"data_root={town_copy}").folder / "failures.csv")["log"]
    assert '\'=cmd|"a",\n-1' in set(logs)
