import json
import shutil

import pytest

from dawn_agent.cli import main


class Result:
    def __init__(self, status, out, err, folder):
        self.status, self.out, self.err, self.folder = status, out, err, folder

    @property
    def summary(self):
        return json.loads((self.folder / "summary.json").read_text())

    def csvs(self):
        return {file.name: file.read_bytes() for file in self.folder.glob("*.csv")}


@pytest.fixture(autouse=True)
def no_navsim_environment(monkeypatch):
    for name in ("OPENSCENE_DATA_ROOT", "NUPLAN_MAPS_ROOT", "NAVSIM_EXP_ROOT", "NAVSIM_DEVKIT_ROOT"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def arguments(small_town, cache_dir, tmp_path):
    """Of `dawn evaluate` on the small town into `tmp_path / into`. Later options win."""

    def of(*options, into="run"):
        usual = [f"data_root={small_town}", f"cache_dir={cache_dir}", "train_test_split=town_test", "report=false"]
        worker = [] if any(option.startswith("worker=") for option in options) else ["worker=sequential"]
        return ["evaluate", *usual, *worker, f"output_dir={tmp_path / into}", *options]

    return of


@pytest.fixture
def evaluate(arguments, tmp_path, capsys):
    def run(*options, into="run"):
        return Result(main(arguments(*options, into=into)), *capsys.readouterr(), tmp_path / into)

    return run


@pytest.fixture
def town_copy(small_town, tmp_path):
    return shutil.copytree(small_town, tmp_path / "town")


@pytest.fixture(scope="session")
def dawn_options(tmp_path_factory):
    from dawn_agent import Planner

    path = tmp_path_factory.mktemp("weights") / "epoch=1-step=2, last.safetensors"
    Planner.untrained("tiny", "cpu").save(path)
    return (
        "agent=dawn_agent",
        f"agent.checkpoint_path={path}",
        "agent.device=cpu",
        "agent.batch_size=4",
        "agent.rounds=2",
    )
