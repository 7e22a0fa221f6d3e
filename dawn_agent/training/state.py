"""The file from which a stage resumes: weights, optimiser state and progress, replaced as a whole."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import nn
from torch.optim import Optimizer

from dawn_agent.errors import DawnError, listed
from dawn_agent.files import atomic_path, write_text

FORMAT_VERSION = 1


@dataclass
class Progress:
    """How far a stage has come. When it is complete, this is its record beside its checkpoint."""

    recipe: dict[str, Any]  # everything that decides the result
    step: int = 0
    cpu_seconds: float = 0.0  # of the first process
    validations: list[dict[str, float]] = field(default_factory=list)
    chosen_step: int = 0
    future_share: float | None = None
    format_version: int = FORMAT_VERSION

    def write(self, path: Path) -> None:
        write_text(path, json.dumps(asdict(self), indent=1) + "\n")


def read_progress(path: Path, recipe: Mapping[str, Any]) -> Progress:
    """From a record or a state file, which must have been made by the same recipe."""
    try:
        if path.suffix == ".json":
            progress = Progress(**json.loads(path.read_bytes()))
        else:
            with safe_open(str(path), "pt") as file:
                progress = Progress(**json.loads(file.metadata()["progress"]))
    except (SafetensorError, ValueError, TypeError, KeyError) as error:
        raise DawnError(f"{path} is damaged ({error}). Delete it to train this stage anew.") from error
    if progress.format_version != FORMAT_VERSION:
        raise DawnError(f"{path} has format {progress.format_version}, and this dawn-agent reads {FORMAT_VERSION}.")
    if changed := [name for name in {**recipe, **progress.recipe} if recipe.get(name) != progress.recipe.get(name)]:
        changes = listed(f"{name} was {progress.recipe.get(name)} and is {recipe.get(name)}" for name in changed)
        raise DawnError(f"{path} belongs to another run: {changes}. Restore that, or give another output_dir.")
    return progress


def save_state(path: Path, progress: Progress, network: nn.Module, optimisers: Sequence[Optimizer]) -> None:
    tensors = {f"weights/{name}": tensor for name, tensor in network.state_dict().items()}
    for which, optimiser in enumerate(optimisers):
        for number, state in optimiser.state_dict()["state"].items():
            tensors.update({f"{which}/{number}/{name}": tensor for name, tensor in state.items()})
    with atomic_path(path) as scratch:
        try:
            tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
            save_file(tensors, str(scratch), {"progress": json.dumps(asdict(progress))})
        except SafetensorError as error:
            raise DawnError(f"Cannot write {path}: {error}. The last saved state is kept.") from error


def load_state(path: Path, network: nn.Module, optimisers: Sequence[Optimizer]) -> None:
    weights = {}
    states: list[dict[int, dict[str, Any]]] = [{} for _ in optimisers]
    for key, tensor in load_file(str(path)).items():
        owner, *rest = key.split("/")
        if owner == "weights":
            weights[rest[0]] = tensor
        else:
            states[int(owner)].setdefault(int(rest[0]), {})[rest[1]] = tensor.clone()
    network.load_state_dict(weights)
    for optimiser, state in zip(optimisers, states):
        optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
