"""`dawn train`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dawn_agent.checkpoint import model_config
from dawn_agent.config import load_config, take
from dawn_agent.data.locations import Locations
from dawn_agent.data.nuscenes_split import is_infos
from dawn_agent.devices import choose_precision
from dawn_agent.errors import DawnError
from dawn_agent.inputs import checked_seed
from dawn_agent.nuscenes.training import nuscenes_data, nuscenes_options
from dawn_agent.training.data import navsim_data
from dawn_agent.training.processes import Machine, launch
from dawn_agent.training.recipe import STAGES, Recipe, train_blind, train_dawn

AGENTS = ("dawn_agent", "ego_status_mlp_agent")
_SPLIT = "train_test_split"
_LEAST = {"devices": 1, "num_nodes": 1, "val_scenes": 0, "training.loader_workers": 0}


def main(arguments: Sequence[str]) -> None:
    # Hydra would take `agent` for the group of configs that `dawn evaluate` builds agents from.
    agent = [AGENTS[0], *(x.removeprefix("agent=") for x in arguments if x.startswith("agent="))][-1]
    if agent not in AGENTS:
        raise DawnError(f"The agent to train must be {' or '.join(AGENTS)}, not {agent!r}.")
    rest = [
        x.replace("agent.", "", x.startswith("agent.checkpoint_path=")) for x in arguments if not x.startswith("agent=")
    ]
    options, split_overrides = read_options("train", rest)
    if infos := is_infos(options[_SPLIT]):
        options = nuscenes_options(options)
    recipe, stages = recipe_of(options), stages_of(options)
    blind = agent != AGENTS[0]
    data = nuscenes_data(options, split_overrides, not blind) if infos else navsim_data(options, split_overrides)
    with started(options, recipe.output_dir) as machine:
        path = train_blind(recipe, data, machine) if blind else train_dawn(recipe, stages, data, machine)
        machine.say(f"Checkpoint: {path}")


def read_options(config: str, arguments: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """The options, and the overrides that belong to the split's own file."""
    of_split = [argument for argument in take(arguments, _SPLIT)[0] if argument.lstrip("+").startswith(f"{_SPLIT}.")]
    options = load_config(config, [argument for argument in arguments if argument not in of_split])
    for name, least in _LEAST.items():
        group, _, leaf = name.rpartition(".")
        if type(value := options.get(group, options)[leaf]) is not int or value < least:
            raise DawnError(f"{name} must be a whole number from {least}, not {value!r}.")
    if type(minutes := options["save_minutes"]) not in (int, float) or not minutes >= 0:
        raise DawnError(f"save_minutes must be a number from 0, not {minutes!r}.")
    return options, [override.partition(".")[2] for override in of_split]


def recipe_of(options: Mapping[str, Any]) -> Recipe:
    experiments = os.environ.get("NAVSIM_EXP_ROOT")
    if not options["output_dir"] and not (experiments and options["experiment_name"]):
        raise DawnError("Give output_dir, or experiment_name with NAVSIM_EXP_ROOT set.")
    output_dir = Path(options["output_dir"] or Path(str(experiments), options["experiment_name"])).expanduser()
    videos = Path(options["video_dir"]).expanduser() if options["video_dir"] else None
    seed = checked_seed(options["seed"])
    return Recipe(options["model"], options["training"], output_dir, seed, options["checkpoint_path"], videos)


def stages_of(options: Mapping[str, Any]) -> list[int]:
    given = options["training"]["stages"] if options["stage"] is None else options["stage"]
    stages = [1, 2, 3, 4] if given == "all" else given if isinstance(given, list) else [given]
    known = stages and all(type(stage) is int and stage in STAGES for stage in stages)
    if not known or stages != list(range(stages[0], stages[-1] + 1)):
        raise DawnError(f"stage must be all, a number from 1 to {len(STAGES)}, or a run such as [3,4], not {given!r}.")
    if options["video_dir"] and 1 not in stages:
        raise DawnError("video_dir is for stage 1, which is not among these stages. Give stage=1 or stage=all.")
    return stages


@contextmanager
def started(options: Mapping[str, Any], output_dir: Path) -> Iterator[Machine]:
    """Start the processes, with `output_dir` theirs alone."""
    training = options["training"]
    fabric = launch(options["device"], options["devices"], options["num_nodes"])
    with ExitStack() as held:
        if fabric.is_global_zero:
            output_dir.mkdir(parents=True, exist_ok=True)
            try:
                held.enter_context(FileLock(output_dir / ".lock", timeout=0))
            except Timeout as error:
                raise DawnError(f"Another run is training in {output_dir}.") from error
        yield Machine(
            fabric,
            Locations.of(options).cache_dir,
            choose_precision(options["precision"], fabric.device, model_config(options["model"]["preset"])),
            bool(training["activation_checkpointing"]),
            bool(training["store_pixels"]),
            training["loader_workers"],
            options["save_minutes"],
        )
