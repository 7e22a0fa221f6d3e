import json
import pickle
import re
import shutil

import pytest

from dawn_agent.cli import main
from dawn_agent.data.dataset import Dataset

HOSTILE = """=1+1</script><img src=x onerror="document.title='run'">{{ 7 * 7 }}<!--"""


def evaluate(root, output, *options, split="town_test", status=0):
    folders = [f"data_root={root}", f"cache_dir={output.parent / 'cache'}", f"output_dir={output}"]
    arguments = ["evaluate", f"train_test_split={split}", "worker=sequential", "report=false", *folders, *options]
    assert main(arguments) == status
    return output


def page_data(path):
    text = path.read_text(encoding="utf-8")
    return json.loads(re.search(r'<script id="data" type="application/json">(.*?)</script>', text, re.DOTALL)[1])


@pytest.fixture(scope="session")
def streets(tmp_path_factory):
    """A town in which one log has a hostile name."""
    root = tmp_path_factory.mktemp("analysis") / "town"
    sizes = ["train_scenes=0", "val_scenes=0", "test_scenes=60", "two_stage_scenes=0"]
    assert main(["town", "seed=1", f"output_dir={root}", *sizes]) == 0
    path = Dataset.open("town_test", data_root=root, cache_dir=root.parent / "cache").clips[0].source.path
    path.write_bytes(pickle.dumps([frame | {"log_name": HOSTILE} for frame in pickle.loads(path.read_bytes())]))
    return root


@pytest.fixture(scope="session")
def straight_run(streets):
    """Constant velocity, with its report."""
    options = ["protocol=[v1,v2,v2_reactive]", f"experiment_name={HOSTILE}"]
    run = evaluate(streets, streets.parent / "straight", *options)
    assert main(["report", str(run)]) == 0
    return run


@pytest.fixture(scope="session")
def two_stage_run(av2, tmp_path_factory):
    return evaluate(av2, tmp_path_factory.mktemp("analysis") / "two_stage", split="av2_two_stage")


@pytest.fixture(scope="session")
def dawn_run(streets):
    from dawn_agent import Planner

    checkpoint = streets.parent / "epoch=1-step=2.safetensors"
    Planner.untrained("tiny").save(checkpoint)
    options = ["agent=dawn_agent", f"agent.checkpoint_path={checkpoint}", "train_test_split.scene_filter.max_scenes=6"]
    run = evaluate(streets, streets.parent / "dawn", "protocol=v1", *options)
    assert main(["report", str(run), "worst=2"]) == 0
    return run


@pytest.fixture
def copied_run(straight_run, tmp_path):
    return shutil.copytree(straight_run, tmp_path / "lr=0.1")
