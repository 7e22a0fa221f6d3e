import importlib.util
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("slow: give --slow to run it")
    if item.get_closest_marker("devkit") and not all(map(importlib.util.find_spec, ("navsim", "nuplan"))):
        pytest.skip("the NAVSIM devkit is not on the import path")
    if item.get_closest_marker("gpu") and not importlib.import_module("torch").cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def shared():
    """The reference data, which is not part of the project."""
    if not SHARED.is_dir():
        pytest.skip("the reference data (../shared/data) is absent")
    return SHARED


@pytest.fixture(scope="session")
def av2(shared):
    """A NAVSIM data root of real roads, with the devkit's own scores in `expected/`."""
    return shared / "av2"


@pytest.fixture(scope="session")
def cache_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="session")
def small_town(tmp_path_factory):
    """A generated data root with the splits town_test and town_two_stage. Copy it before changing it."""
    from dawn_agent.town.generate import write_town

    root = tmp_path_factory.mktemp("town") / "town"
    write_town(root, 3, {"test": 40, "two_stage": 2})
    return root
