import subprocess
import sys

import pytest

from dawn_agent.cli import COMMANDS, main
from dawn_agent.config import load_config


def test_help_loads_nothing_heavy():
    code = "import sys; from dawn_agent import cli; cli.main(['--help']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "evaluate" in loaded
    assert not {"torch", "numba", "ray", "numpy", "hydra"} & set(loaded)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_and_refuses_an_unknown_option(command, capsys):
    assert main([command, "--help"]) == 0
    assert COMMANDS[command][1] in capsys.readouterr().out
    assert main([command, "no_such_option=1"]) == 1
    assert capsys.readouterr().err.startswith(f"dawn {command}: ")


def test_an_unknown_command(capsys):
    assert main(["evalute"]) == 2
    assert "evaluate" in capsys.readouterr().err


def test_paths_arrive_as_typed_and_the_last_value_wins():
    config = load_config("evaluate", ["plans=a", "plans=null", "output_dir=x", "output_dir=epoch=1, ${b} [c]"])
    assert (config["plans"], config["output_dir"]) == (None, "epoch=1, ${b} [c]")
