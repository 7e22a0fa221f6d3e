"""Command-line options: Hydra overrides on the configs in `navsim_configs`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hydra import compose, initialize_config_module
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dawn_agent.errors import DawnError

# Hydra's grammar rejects or rewrites values such as `epoch=1-step=2.ckpt` and `A, B`. These options bypass it.
_PATH_ENDINGS = ("_path", "_dir", "_root", "_split", "plans", "run", "weights", "checkpoint")
_TEXT_ENDINGS = ("_name", "authors", "email", "institution", "country", "address", "token")


def load_config(name: str, overrides: Sequence[str]) -> dict[str, Any]:
    """Compose `navsim_configs/<name>.yaml` with `key=value` overrides into plain containers."""
    grammar = []
    typed: dict[str, str] = {}
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals and not key.startswith("~"):
            raise DawnError(f"Options are written key=value, not {override!r}.")
        typed.pop(key.lstrip("+~"), None)  # the last value wins
        if key.endswith(_PATH_ENDINGS + _TEXT_ENDINGS) and value != "null":
            typed[key.lstrip("+")] = unquoted(value) if key.endswith(_PATH_ENDINGS) else value
            override = f"{key}=''"
        grammar.append(override)
    try:
        with initialize_config_module("navsim_configs", version_base=None):
            config: Any = OmegaConf.to_container(compose(name, grammar), resolve=True)
    except (HydraException, OmegaConfBaseException) as error:
        cause = str(error).split("\nConfig search path")[0].split("\nTo append")[0].strip()
        raise DawnError(f"Bad option: {cause}") from error
    for key, value in typed.items():
        *parents, leaf = key.split(".")
        node = config
        for parent in parents:
            node = node[parent]
        node[leaf] = value
    return config


def unquoted(path: str) -> str:
    """A path without the quotes that Hydra users put around one."""
    return path[1:-1] if len(path) > 1 and path[0] == path[-1] and path[0] in "'\"" else path


def take(overrides: Sequence[str], prefix: str) -> tuple[list[str], list[str]]:
    """Separate the overrides of one option and its children (`agent=`, `agent.x=`) from the rest."""
    mine = [o for o in overrides if o.lstrip("+~").partition("=")[0].partition(".")[0] == prefix]
    return mine, [o for o in overrides if o not in mine]
