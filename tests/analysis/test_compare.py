import re
import shutil

import numpy as np
import pandas as pd
import pytest

from dawn_agent.analysis import score_files
from dawn_agent.analysis.comparison import compared
from dawn_agent.analysis.run import Run
from dawn_agent.analysis.sides import sides_of
from dawn_agent.cli import main
from dawn_agent.scoring.protocols import DAC, EP, NC, V1
from tests.analysis.conftest import HOSTILE, evaluate

TOKENS = ["a000000000000001", "1234567890123456", "12345678901234e5", "0000000000123456", "b000000000000002"]


def official(path, tokens=TOKENS, **columns):
    """A v1 file as the devkit writes it."""
    table = pd.DataFrame(dict.fromkeys(V1.metrics, 1.0) | {EP: 0.8125} | columns, tokens)
    table["score"] = V1.score(table)
    table.loc["average"] = table.mean()
    table.insert(0, "valid", table["score"].notna())
    table.rename_axis("token").reset_index().to_csv(path)
    return path


@pytest.fixture
def compare(capsys):
    def run(*arguments, status=0):
        capsys.readouterr()
        assert main(["compare", *map(str, arguments)]) == status
        return capsys.readouterr()[status]

    return run


@pytest.fixture
def pair(tmp_path):
    a = official(tmp_path / "a.csv", **{NC: [0, 1, 1, 1, 0.0]})
    return a, official(tmp_path / "b.csv", TOKENS[::-1], **{DAC: [1, 1, 1, 0, 1.0]})


def row(output, title):
    return re.search(rf"^{title}  +(.*)$", output, re.MULTILINE)[1].split()


def test_scenes_are_paired_by_token(compare, pair, tmp_path):
    output = compare(*pair, f"output_path={tmp_path / 'changes.csv'}")
    assert row(output, "PDMS")[:3] + row(output, "PDMS")[-2:] == ["55.31", "73.75", "+18.44", "2", "1"]
    assert row(output, "DAC")[2] == "-20.00"
    assert f"{TOKENS[0]} (NC), {TOKENS[4]} (NC)" in output
    assert f"1 broken, with a score of zero in B only: {TOKENS[1]} (DAC)" in output
    assert "intervals are too narrow" in output
    changes = pd.read_csv(tmp_path / "changes.csv", dtype=str).set_index("token")["change"]
    assert changes[TOKENS].tolist() == ["fixed", "broken", "same", "same", "fixed"]
    assert compare(*pair, f"output_path={tmp_path / 'changes.csv'}") == output


def test_tokens_of_one_side_and_crashes_are_named_and_left_out(compare, tmp_path):
    a = official(tmp_path / "a.csv", TOKENS[:4], **{NC: [0, 1, np.nan, 1]})
    output = compare(a, official(tmp_path / "b.csv", TOKENS[1:]))
    assert "2 paired scenes" in output
    assert row(output, "PDMS")[2] == "+0.00"
    assert "not scores of the whole split" in output
    for line in (f"1 only in A: {TOKENS[0]}", f"1 only in B: {TOKENS[4]}", f"1 crashed in A: {TOKENS[2]}"):
        assert line in output


def german(text):
    return text.replace(",", ";").replace(".", ",").replace("True", "WAHR")


SAVED = {
    "windows": lambda text: text.replace("\n", "\r\n").replace("True", "TRUE").encode("utf-8-sig"),
    "german": lambda text: f"sep=;\n{german(text)};;;\n".encode("cp1252"),
    "unicode text": lambda text: text.replace(",", "\t").encode("utf-16"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "quoted commas": lambda text: re.sub(r"(\d)\.(\d+)", r'"\1,\2"', text).encode(),
    "percent": lambda text: re.sub(r"\d\.\d+", lambda m: f"{100 * float(m[0]):.6f}%", text).encode(),
    "sorted": lambda text: "\n".join([text.split()[0], *text.split()[:0:-1]]).encode(),
    "index last": lambda text: re.sub(r"(?m)^(\d*),(.+)$", r"\2,\1", text).encode(),
    "no index": lambda text: re.sub(r"(?m)^\d*,", "", text).encode(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_saved_again_gives_the_same_output(compare, pair, name):
    expected = compare(*pair)
    pair[0].write_bytes(SAVED[name](pair[0].read_text()))
    assert compare(*pair) == expected


@pytest.mark.parametrize(
    ("index", "number"),
    [(1, "1.23457E+15"), (1, "1234567890123460"), (1, "1234567890123450"), (2, '"1,23E+18"'), (3, "123456")],
)
def test_tokens_that_became_numbers_are_named_never_guessed(compare, pair, index, number):
    pair[1].write_text(pair[1].read_text().replace(TOKENS[index], number))
    assert "into numbers: " + number.strip('"') in compare(*pair, status=1)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "needs a header"),
        (lambda text: text[:-40], "Line 7"),
        (lambda text: text.replace("0.8125", "8125", 1), "ego_progress is '8125'"),
        (lambda text: text.replace("0.8125", "", 1), "not every sub-score"),
        (lambda text: text.replace("0.921875", "0.0", 1), "do not follow from their rows"),
        (lambda text: text.replace(TOKENS[4], TOKENS[0]), f"several rows for {TOKENS[0]}"),
        (lambda text: text.replace("comfort", "comfy"), "lacks the columns comfort"),
        (lambda text: text.replace("valid", "score"), "several columns named score"),
        (lambda text: re.sub(r"(?m)^(\d),(?!av)", r"\1,f", text), "No scene is scored in both"),
    ],
)
def test_a_damaged_file_is_refused(compare, pair, damage, message):
    pair[0].write_text(damage(pair[0].read_text()))
    assert message in compare(*pair, status=1)


def test_bad_options_are_refused_and_no_input_is_overwritten(compare, pair, monkeypatch):
    before = pair[0].read_bytes()
    assert "not an earlier comparison" in compare(*pair, f"output_path={pair[0]}", status=1)
    assert pair[0].read_bytes() == before
    assert "Give two" in compare(pair[0], status=1)
    assert "name the CSV" in compare(pair[0], pair[0].parent, status=1)
    assert "text, markdown, latex" in compare(*pair, "format=pdf", status=1)
    assert "Not both have v2" in compare(*pair, "protocol=v2", status=1)
    monkeypatch.setattr(score_files, "MAX_BYTES", 100)
    assert "larger than the limit" in compare(*pair, status=1)


def test_names_stay_text_in_markdown_latex_and_csv(compare, tmp_path):
    tokens = [HOSTILE, "a|b\n\\input{x}", "c"]
    a, b = official(tmp_path / "50%_{a}.csv", tokens, **{NC: 0.0}), official(tmp_path / "b.csv", tokens)
    markdown = compare(a, b, "format=markdown", f"output_path={tmp_path / 'changes.csv'}")
    assert "| PDMS | 0.00 | 92.19 | +92.19 | [+92.19, +92.19] | 3 | 0 |" in markdown
    assert not re.search(r"(?<!\\)<|a\|b", markdown)
    assert f"'{HOSTILE}" in set(pd.read_csv(tmp_path / "changes.csv")["token"])
    latex = [line for line in compare(b, a, "format=latex").splitlines() if not line.startswith("%")]
    assert r"PDMS & 92.19 & 0.00 & $-$92.19 & [$-$92.19, $-$92.19] & 0 & 3 \\" in latex
    assert r"50\%\_\{a\}.csv" in latex[2]
    assert latex[-1] == r"\end{table}"


def test_runs_are_compared_by_log_under_each_protocol_and_never_across(compare, streets, straight_run, tmp_path):
    human = evaluate(streets, streets.parent / "human", "agent=human_agent")
    output = compare(straight_run, human)
    assert re.findall(r"under protocol (\w+)", output) == ["v1", "v2"]
    assert "town scores" in output
    assert f"resample {Run(human).scenes['log'].nunique()} logs" in output
    scores = [Run(run).summary["protocols"]["v2"]["score"] for run in (straight_run, human)]
    assert row(output, "EPDMS")[2] == f"{100 * (scores[1] - scores[0]):+.2f}"
    for name in ("v1.csv", "v2_reactive.csv"):
        assert "protocols differ" in compare(straight_run / name, human / "v2.csv", status=1)

    loose = shutil.copy(straight_run / "v2_reactive.csv", tmp_path)
    output = compare(straight_run, loose, "protocol=v2_reactive")
    assert "(traffic unknown)" in output
    assert row(output, "EPDMS")[2] == "+0.00"
    folders = [f"data_root={streets}", f"cache_dir={streets.parent / 'cache'}"]
    assert "The intervals resample" in compare(loose, loose, "train_test_split=town_test", *folders)


def test_two_stage_runs_differ_by_what_the_devkit_says(compare, av2, two_stage_run):
    expected = av2 / "expected" / "runs"
    plans = f"plans={expected / 'plans_wobbly.npz'}"
    wobbly = evaluate(av2, two_stage_run.parent / "wobbly", plans, split="av2_two_stage")
    files = [expected / f"v2_two_stage_{name}.csv" for name in ("constant_velocity", "wobbly")]
    ours, theirs = compare(two_stage_run, wobbly), compare(*files)
    assert row(ours, "combined EPDMS")[:3] == row(theirs, "combined EPDMS, as filed")
    assert row(ours, "stage two EPDMS")[:2] == [f"{100 * pd.read_csv(f)['score'].iloc[-2]:.2f}" for f in files]
    assert "fix" not in theirs.replace("fixed", "")


@pytest.mark.parametrize(
    ("name", "scenes", "old", "score"),
    [
        ("v1_navtest_onevl", 12145, False, 0.888422),
        ("v2_navtest_ltf", 12146, True, 0.878319),
        ("v2_navtest_diffusiondrive", 12146, True, 0.894254),
        ("v2_navhard_ltf", 5912, True, 0.302699),
    ],
)
def test_published_files_are_read_also_after_a_spreadsheet(shared, tmp_path, name, scenes, old, score):
    path, saved = shared / "published_scores" / f"{name}.csv", tmp_path / "saved.csv"
    text = re.sub(r"\b\d\.\d+", lambda number: f"{float(number[0]):.9g}", path.read_text())
    saved.write_bytes(german(text).replace("\n", "\r\n").encode("utf-8-sig"))
    (protocol, a), (_, b) = (next(iter(sides_of(file).items())) for file in (path, saved))
    assert (len(a.scored), a.before_fix is not None, a.labels) == (scenes, old, b.labels)
    headline = compared(protocol, a, b, a.scores.index.to_series().str[:2]).rows[0]
    assert (headline.a, headline.b) == pytest.approx((score, score), abs=1e-6)

    saved.write_text(re.sub(r",(\d{16}),", lambda token: f",{float(token[1]):.5E},", text))
    if numbers := re.findall(r",(\d{16}),", text):
        with pytest.raises(ValueError, match=f"turned {len(numbers)} of the tokens into numbers"):
            sides_of(saved)
