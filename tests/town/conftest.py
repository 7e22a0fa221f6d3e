import pytest

from dawn_agent.cli import main

SMALL = ["train_scenes=40", "val_scenes=4", "test_scenes=24", "two_stage_scenes=2"]


@pytest.fixture(scope="session")
def small_town(tmp_path_factory):
    root = tmp_path_factory.mktemp("town")
    assert main(["town", "seed=3", f"output_dir={root}", *SMALL]) == 0
    return root
