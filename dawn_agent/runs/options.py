"""The options that commands on a split share, under NAVSIM's names."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib import import_module, resources
from pathlib import Path
from typing import Any

from dawn_agent.config import load_config, take
from dawn_agent.data.dataset import Dataset
from dawn_agent.data.locations import Locations
from dawn_agent.data.nuscenes import NuScenes
from dawn_agent.data.nuscenes_split import is_infos
from dawn_agent.data.plans import POSES
from dawn_agent.data.splits import Split, load_split
from dawn_agent.errors import DawnError
from dawn_agent.runs.agents import Agent
from dawn_agent.runs.progress import watched


@dataclass(frozen=True)
class Options:
    """A command's config. The split and the agent are not Hydra groups of ours, since users bring their own."""

    config: dict[str, Any]
    split_overrides: list[str]  # such as "scene_filter.max_scenes=10"
    agent_overrides: list[str]  # such as "agent.checkpoint_path=FILE"

    @classmethod
    def parse(cls, command: str, arguments: Sequence[str]) -> Options:
        of_split, rest = _children(arguments, "train_test_split")
        of_agent, rest = _children(rest, "agent")
        named, rest = take(rest, "agent")  # Hydra would look it up in our folder alone
        rest = [re.sub("^traffic_agents_policy=", "traffic_agents=", o) for o in rest]  # as in v2's script for humans
        config = load_config(command, rest)
        if named and "agent" not in config:
            raise DawnError(f"Bad option: `dawn {command}` takes no agent.")
        if named:
            config["agent"] = named[-1].partition("=")[2]
        return cls(config, [override.partition(".")[2] for override in of_split], of_agent)

    def locations(self) -> Locations:
        return Locations.of(self.config)

    def split(self) -> Split:
        if not self.config["train_test_split"]:
            raise DawnError("Give train_test_split: a split's name, such as navtest, or the path of its file.")
        if is_infos(self.config["train_test_split"]):
            raise DawnError("A nuScenes infos file is for `dawn train` and `dawn evaluate` only.")
        return load_split(self.config["train_test_split"], self.locations().data_root, self.split_overrides)

    def dataset(self) -> Dataset:
        return Dataset(self.split(), self.locations(), watched)

    def output_dir(self) -> Path:
        """As in NAVSIM, a new folder for each run unless one is named."""
        name, now = self.config["experiment_name"] or "dawn", datetime.now().strftime("%Y.%m.%d.%H.%M.%S")
        default = Path(os.environ.get("NAVSIM_EXP_ROOT") or "exp", name, now)
        return Path(self.config["output_dir"] or default).expanduser().absolute()

    def agent(self, name: str, dataset: Dataset | NuScenes) -> Agent:
        """One of navsim_configs/agent, or else of the installed devkit's."""
        ours = {file.name.removesuffix(".yaml") for file in (resources.files("navsim_configs") / "agent").iterdir()}
        if name not in ours:
            if isinstance(dataset, NuScenes):
                raise DawnError(
                    f"A devkit's agent reads NAVSIM's logs. For nuScenes there are: {', '.join(sorted(ours))}."
                )
            from dawn_agent.devkit_agents import DevkitAgent  # imports torch and the devkit

            return DevkitAgent(name, self.agent_overrides, dataset)
        settings = load_config(f"agent/{name}", self.agent_overrides)["agent"]
        module, _, kind = settings.pop("_target_").rpartition(".")
        agent = getattr(import_module(module), kind)(**settings)
        agent.set_horizon(dataset.poses if isinstance(dataset, NuScenes) else POSES)
        return agent


def _children(arguments: Sequence[str], option: str) -> tuple[list[str], list[str]]:
    """Separates `option.key=value` from the rest, which keeps `option=value`."""
    mine, rest = take(arguments, option)
    children = [override for override in mine if override.lstrip("+~").startswith(f"{option}.")]
    return children, rest + [override for override in mine if override not in children]
