"""Small data roots with NAVSIM's split names, made from a town, and a way to run commands on them."""

import pickle
import shutil

import pytest
import yaml

from dawn_agent import Planner
from dawn_agent.checkpoint import save_checkpoint
from dawn_agent.cli import main
from dawn_agent.data.dataset import Dataset
from dawn_agent.data.pickle_writer import write_pickle
from dawn_agent.data.pickles import load_pickle

TEAM = ["team_name=Team", "authors=Authors", "email=team@example.org", "institution=Institute", "country=Country"]
PRIVATE = "private_test_hard_two_stage"
_NEEDED = ("token", "cams", "ego2global_translation", "ego2global_rotation", "ego_dynamic_state", "driving_command")
_MADE = {}


def _add_private(root, cache):
    """Clips of five frames, with nothing that the devkit's loader does not read. One has four, and is no scene."""
    source = Dataset.open("navtest", data_root=root, cache_dir=cache).clips[0].source
    frames = load_pickle(source.path)
    metadata = {"log_name": "hidden", "map_location": None, "timestamp": 0, "roadblock_ids": [], "traffic_lights": []}

    def clip(name, start, count=5, **more):
        return [
            {key: frame[key] for key in _NEEDED} | {"token": f"{name}{i}", "scene_token": name, "frame_idx": i} | more
            for i, frame in enumerate(frames[start : start + count])
        ]

    first = [frame for args in (("a", 0), ("short", 1, 4), ("b", 2)) for frame in clip(*args, lidar_path=None)]
    write_pickle(root / "navsim_logs/private_test_hard/private_test_hard.pkl", first[::-1])
    (root / "sensor_blobs/private_test_hard").symlink_to(source.sensors.name)
    for name, start in (("c", 1), ("d", 3), ("unlisted", 0)):
        write_pickle(root / PRIVATE / f"openscene_meta_datas/{name}.pkl", clip(name, start, **metadata))
    (root / PRIVATE / "sensor_blobs").symlink_to(f"../sensor_blobs/{source.sensors.name}")
    scene_filter = {
        "_target_": "navsim.common.dataclasses.SceneFilter",
        "_convert_": "all",
        "num_future_frames": 8,
        "include_synthetic_scenes": True,
        "tokens": ["a3", "a4", "b3", "b4"],
        "reactive_synthetic_initial_tokens": ["c3", "c4", "d3", "d4"],
    }
    split = {"data_split": "private_test_hard", "reactive_all_mapping": None, "scene_filter": scene_filter}
    (root / f"splits/{PRIVATE}.yaml").write_text(yaml.safe_dump(split))


def _template(factory):
    if not _MADE:
        root = factory.mktemp("navsim_like")
        sizes = ["train_scenes=0", "val_scenes=0", "test_scenes=6", "two_stage_scenes=2"]
        assert main(["town", "seed=5", f"output_dir={root}", *sizes]) == 0
        shutil.copyfile(root / "splits/town_test.yaml", root / "splits/navtest.yaml")
        for name in ("navhard_two_stage", "warmup_two_stage"):
            shutil.copyfile(root / "splits/town_two_stage.yaml", root / f"splits/{name}.yaml")
            (root / name).symlink_to("town_two_stage")
        _add_private(root, factory.mktemp("cache"))
        (root / "town.json").rename(root / "was_town.json")
        _MADE["root"] = root
    return _MADE["root"]


@pytest.fixture
def root(tmp_path, tmp_path_factory, monkeypatch, capsys):
    """A test's own data root, which counts as real until `was_town.json` is named `town.json` again."""
    copy = shutil.copytree(_template(tmp_path_factory), tmp_path / "data", symlinks=True)
    monkeypatch.setenv("OPENSCENE_DATA_ROOT", str(copy))
    monkeypatch.setenv("NAVSIM_EXP_ROOT", str(tmp_path / "exp"))
    for name in ("NUPLAN_MAPS_ROOT", "NAVSIM_DEVKIT_ROOT"):
        monkeypatch.delenv(name, raising=False)
    capsys.readouterr()
    return copy


@pytest.fixture
def dawn(capsys):
    """Runs a command, asserts its exit status, and returns all that it printed."""

    def run(*arguments, status=0):
        actual = main([str(argument) for argument in arguments])
        printed = "".join(capsys.readouterr())
        assert actual == status, printed
        return printed

    return run


def tiny_checkpoint(path, seed=0, labels=()):
    """Random weights that pass for trained ones, unless labelled."""
    save_checkpoint(path, Planner.untrained("tiny", "cpu", seed=seed).model, labels)
    return path


def rewrite_logs(folder, change):
    for path in folder.glob("*.pkl"):
        path.write_bytes(pickle.dumps([change(frame) for frame in load_pickle(path)], protocol=4))
