"""Checkpoints: safetensors that carry their config and labels, and the files that NAVSIM's trainer writes."""

from __future__ import annotations

import hashlib
import json
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from dawn_agent.errors import DawnError, listed
from dawn_agent.files import atomic_path
from dawn_agent.lightning_file import read_state_dict
from dawn_agent.model.config import PRESETS, ModelConfig
from dawn_agent.model.dawn import Dawn

FORMAT_VERSION = 1
DEMO = Path(__file__).with_name("demo.safetensors")
UNTRAINED = "untrained"  # the label of weights that have not learned to plan
RANKED = "ranker"  # the label of plans that the ranker chose, which the paper's model does not have
METADATA_KEY = "dawn_agent"
# Where NAVSIM's trainer puts DawnAgent's two members. It saves no config, so the description travels as a tensor.
AGENT_DESCRIPTION, AGENT_MODEL = "agent.description", "agent.model."


class Checkpoint(NamedTuple):
    model: Dawn
    labels: tuple[str, ...] = ()  # printed with every result, such as "untrained" or "town"


def model_config(preset: str | ModelConfig = "paper", changes: Mapping[str, Any] | None = None) -> ModelConfig:
    """A preset, or another config, with some values changed. A value of None keeps its own."""
    if not isinstance(preset, ModelConfig) and preset not in PRESETS:
        raise DawnError(f"There is no preset {preset!r}. Choose from {listed(PRESETS)}.")
    try:
        return (preset if isinstance(preset, ModelConfig) else PRESETS[preset]).updated(_given(changes or {}))
    except ValueError as error:
        raise DawnError(f"Bad model option: {error}.") from error


def switched(model: Dawn, switches: Mapping[str, Any]) -> Dawn:
    """The same weights under other test-time switches. A value of None keeps the checkpoint's own."""
    try:
        return model.switched(**_given(switches))
    except ValueError as error:
        raise DawnError(f"Bad switch: {error}.") from error


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _given(x) if isinstance(x, Mapping) else x for name, x in options.items() if x is not None}


def describe(config: ModelConfig, labels: Sequence[str]) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, "config": asdict(config), "labels": list(labels)})


def save_checkpoint(path: str | Path, model: Dawn, labels: Sequence[str] = ()) -> None:
    save_weights(path, model, describe(model.config, labels))


def save_weights(path: str | Path, network: nn.Module, description: str) -> None:
    weights = {name: tensor.detach().cpu().contiguous() for name, tensor in network.state_dict().items()}
    with atomic_path(Path(path).expanduser()) as scratch:
        scratch.touch()
        mode = scratch.stat().st_mode
        try:
            save_file(weights, str(scratch), {METADATA_KEY: description})
        except SafetensorError as error:
            raise DawnError(f"Cannot write the checkpoint {path}: {error}") from error
        scratch.chmod(mode)  # safetensors may ignore the umask and make the file private


def checkpoint_file(path_or_demo: str | Path | None) -> Path:
    """The existing file that a `checkpoint_path` option names."""
    if not path_or_demo:
        raise DawnError("dawn_agent does not plan without weights. Give agent.checkpoint_path=FILE, or =demo.")
    path = DEMO if path_or_demo == "demo" else Path(path_or_demo).expanduser()
    if not path.is_file():
        what = "This installation lacks the demo checkpoint" if path == DEMO else "There is no checkpoint file"
        raise DawnError(f"{what} {path}.")
    return path


def load_checkpoint(path_or_demo: str | Path | None) -> Checkpoint:
    """Build the model that a file describes, on the CPU, with exactly the file's weights."""
    path = checkpoint_file(path_or_demo)
    description, weights = _read_lightning(path) if zipfile.is_zipfile(path) else read_safetensors(path)
    config, labels = _parse(description, path)
    with torch.device("meta"):
        model = Dawn(config)
    load_weights(model, weights, path)
    return Checkpoint(model.eval(), labels)


def load_weights(network: nn.Module, weights: Mapping[str, Tensor], source: object) -> None:
    """Give a network these weights, or say how they differ from what it needs."""
    wanted = network.state_dict()
    common = [name for name in wanted if name in weights]
    differences = {
        "missing": [name for name in wanted if name not in weights],
        "unexpected": [name for name in weights if name not in wanted],
        "of another shape": [
            f"{name} is {tuple(weights[name].shape)}, not {tuple(wanted[name].shape)}"
            for name in common
            if weights[name].shape != wanted[name].shape
        ],
        "with NaN or infinity": [name for name in common if not weights[name].float().sum().isfinite()],
    }
    if any(differences.values()):
        lines = "".join(f"\n  {len(names)} {kind}: {listed(names, 3)}" for kind, names in differences.items() if names)
        raise DawnError(f"The weights in {source} do not fit the model:{lines}")
    if any(tensor.is_meta for tensor in wanted.values()):
        network.to_empty(device="cpu")
    network.load_state_dict(weights)


def weights_hash(network: nn.Module) -> str:
    """SHA-256 of the weights alone, whichever kind of file they came from."""
    digest = hashlib.sha256()
    for name, tensor in sorted(network.state_dict().items()):
        digest.update(f"{name}{tuple(tensor.shape)}".encode())
        digest.update(tensor.detach().float().cpu().contiguous().numpy().data)
    return digest.hexdigest()


def read_safetensors(path: Path) -> tuple[str | None, dict[str, Tensor]]:
    try:
        with safe_open(str(path), "pt") as file:
            names = file.keys()
            return (file.metadata() or {}).get(METADATA_KEY), {name: file.get_tensor(name) for name in names}
    except (SafetensorError, OSError) as error:
        raise DawnError(f"The checkpoint {path} is truncated, damaged or not a checkpoint ({error}).") from error


def _read_lightning(path: Path) -> tuple[bytes | None, dict[str, Tensor]]:
    state = read_state_dict(path)
    description = state[AGENT_DESCRIPTION].numpy().tobytes() if AGENT_DESCRIPTION in state else None
    return description, {name.removeprefix(AGENT_MODEL): state[name] for name in state if name != AGENT_DESCRIPTION}


def _parse(description: str | bytes | None, path: Path) -> tuple[ModelConfig, tuple[str, ...]]:
    if description is None:
        raise DawnError(f"{path} is not a checkpoint of dawn_agent: it does not carry a model config.")
    try:
        fields = json.loads(description)
        if fields["format_version"] > FORMAT_VERSION:
            raise ValueError(f"its format {fields['format_version']} needs a newer dawn-agent")
        return ModelConfig().updated(fields["config"]), tuple(map(str, fields["labels"]))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DawnError(f"Cannot use the config in the checkpoint {path}: {error}.") from error
