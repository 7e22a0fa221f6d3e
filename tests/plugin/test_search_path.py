"""The plugin's folder is on the search path of every Hydra application."""

import subprocess
import sys
from importlib import resources

import pytest
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra

from dawn_agent.model.config import SWITCHES


@pytest.fixture
def application(tmp_path):
    (tmp_path / "main.yaml").write_text("defaults: [_self_, {agent: null}]")
    with initialize_config_dir(str(tmp_path), version_base=None):
        yield


@pytest.mark.usefixtures("application")
@pytest.mark.parametrize("sensor_option", ["sensor_blobs_path", "original_sensor_path"])
def test_any_application_finds_the_agent_and_gives_it_its_paths(sensor_option):
    agent = compose("main", ["agent=dawn_agent", "+navsim_log_path=logs", f"+{sensor_option}=blobs"]).agent
    assert (agent._target_, agent.log_path, agent.sensor_path) == ("dawn_agent.agent.DawnAgent", "logs", "blobs")
    assert all(agent[switch] is None for switch in SWITCHES)


@pytest.mark.usefixtures("application")
def test_nothing_else_is_exposed_to_shadow_the_devkits_configs():
    loader = GlobalHydra.instance().config_loader()
    assert (loader.get_group_options("agent"), loader.get_group_options("worker")) == (["dawn_agent"], [])
    exposed = resources.files("navsim_configs.devkit").rglob("*.yaml")
    assert [path.name for path in exposed] == ["dawn_agent.yaml"]


def test_the_installation_is_found_from_any_folder_without_loading_torch(tmp_path):
    """Hydra lists `hydra_plugins`, which an editable installation leaves empty unless setup.py names it too."""
    program = (
        "import hydra, sys\n"
        "with hydra.initialize_config_dir(sys.argv[1], version_base=None):\n"
        "    print(hydra.compose(overrides=['+agent=dawn_agent']).agent._target_, 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-I", "-c", program, tmp_path], cwd=tmp_path, text=True)
    assert output.split() == ["dawn_agent.agent.DawnAgent", "False"]
