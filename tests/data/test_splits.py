"""Split files as people save and type them."""

import pytest

from dawn_agent import DawnError
from dawn_agent.data.dataset import Dataset
from dawn_agent.data.splits import load_split

TOKENS = ["0123456789012345", "1234567890e12345", "00000000000000ff", "0b01010101010101"]
FILTER = "frame_interval: 1\nhas_route: true\nlog_names: null\ntokens:\n" + "".join(
    f"  - {token}\n" for token in TOKENS
)
SPLIT = "data_split: test\nscene_filter:\n" + "".join(f"  {line}\n" for line in FILTER.splitlines())


@pytest.mark.parametrize(
    "saved",
    [
        SPLIT.encode(),
        SPLIT.encode("utf-8-sig"),
        SPLIT.encode("utf-16"),
        SPLIT.replace("\n", "\r\n").encode(),
        SPLIT.replace("true", "True").replace("null", "").rstrip().encode(),
        f"{SPLIT}    - '{TOKENS[0]}'  # again\n".encode(),
        FILTER.encode(),
    ],
)
def test_variants_mean_the_same(tmp_path, saved):
    (tmp_path / "mine.yaml").write_bytes(saved)
    split = load_split(tmp_path / "mine.yaml", None)
    assert (split.tokens, split.log_names, split.frame_interval, split.has_route) == (TOKENS, None, 1, True)


def test_navsims_two_files_are_found_by_name_in_the_devkit(tmp_path, monkeypatch):
    folder = tmp_path / "navsim/planning/script/config/common/train_test_split"
    (folder / "scene_filter").mkdir(parents=True)
    (folder / "mine.yaml").write_text("defaults:\n  - scene_filter: mine\n\ndata_split: test\n")
    (folder / "scene_filter" / "mine.yaml").write_text(f"_target_: navsim.common.dataclasses.SceneFilter\n{FILTER}")
    monkeypatch.setenv("NAVSIM_DEVKIT_ROOT", str(tmp_path))
    split = load_split("mine", None, ["scene_filter.max_scenes=3"])
    assert (split.data_split, split.tokens, split.max_scenes) == ("test", TOKENS, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no settings"),
        ("tokens: [a\n", "not valid YAML"),
        ("tokens: [a]\ntokens: [b]\n", "tokens is set twice"),
        ("token: [a]\n", "no setting token"),
        ("tokens: a\n", "must be a list"),
        ("frame_interval: 0\n", "at least 1"),
        ("has_route: maybe\n", "true or false"),
        ("defaults:\n  - scene_filter: gone\n", "gone.yaml does not exist"),
    ],
)
def test_ambiguous_files_are_refused(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(DawnError, match=message):
        load_split(tmp_path / "mine.yaml", None)


def test_a_bare_filter_finds_its_logs_and_null_means_windows_that_do_not_overlap(small_town, cache_dir, tmp_path):
    (tmp_path / "bare.yaml").write_text("frame_interval: null\n")
    clips = Dataset.open(tmp_path / "bare.yaml", data_root=small_town, cache_dir=cache_dir).clips
    assert clips
    assert {clip.frame % 14 for clip in clips} == {3}


def test_a_split_that_matches_nothing_names_where_it_looked(small_town, cache_dir, tmp_path):
    (tmp_path / "none.yaml").write_text("data_split: mini\nscene_filter: {}\n")
    with pytest.raises(DawnError, match=r"matches no scene in .*navsim_logs/mini"):
        Dataset.open(tmp_path / "none.yaml", data_root=small_town, cache_dir=cache_dir)


def test_the_private_split_is_for_submission_only(small_town, cache_dir):
    with pytest.raises(DawnError, match=r"no annotations.*dawn submit"):
        Dataset.open("town_test", ["data_split=private_test_hard"], data_root=small_town, cache_dir=cache_dir)
