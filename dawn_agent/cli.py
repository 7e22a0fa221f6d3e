"""The `dawn` command. Each subcommand is a module with `main(arguments)`, imported only when it runs."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib import import_module, resources

from dawn_agent import __version__
from dawn_agent.errors import DawnError

# name: (module, job). `dawn NAME --help` prints navsim_configs/NAME.yaml, whose comments describe the options.
COMMANDS = {
    "evaluate": ("runs.evaluate", "plan a split and score it, or score plans=FILE"),
    "cache": ("runs.cache", "prepare a split's scenes ahead of scoring"),
    "report": ("analysis.report", "write the HTML report of a run, or draw one of its scenes with token=TOKEN"),
    "compare": ("analysis.compare", "compare two runs or official CSVs, scene by scene"),
    "submit": ("runs.submit", "write and validate a leaderboard's submission.pkl"),
    "check": ("runs.check", "test numerics, data, a checkpoint or a submission before a long job"),
    "train": ("training.command", "train DAWN, one stage or all four, or the blind baseline"),
    "ablate": ("training.ablate", "run the paper's ablations on a trained model"),
    "town": ("town.command", "generate a driving dataset in NAVSIM's formats"),
    "demo": ("runs.demo", "generate a town, drive it with the shipped checkpoint, and write a report"),
}


def usage() -> str:
    rows = "\n".join(f"  {name:<9} {job}" for name, (_, job) in COMMANDS.items())
    return f"usage: dawn COMMAND [key=value ...]\n\n{rows}\n\n`dawn COMMAND --help` lists a command's options."


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 0 done, 1 failed, 2 misused, 130 interrupted."""
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("-h", "--help", "--version"):
        print(f"dawn-agent {__version__}" if name == "--version" else usage())
        return 0
    if name not in COMMANDS:
        print(f"dawn: no command {name!r}\n\n{usage()}", file=sys.stderr)
        return 2
    module, job = COMMANDS[name]
    if "-h" in rest or "--help" in rest:
        options = (resources.files("navsim_configs") / f"{name}.yaml").read_text(encoding="utf-8")
        print(f"dawn {name}: {job}\n\n{options}")
        return 0
    try:
        import_module(f"dawn_agent.{module}").main(rest)
    except (DawnError, OSError) as error:
        print(f"dawn {name}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"dawn {name}: interrupted. Finished work is kept.", file=sys.stderr)
        return 130
    return 0
