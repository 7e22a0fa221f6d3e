"""NAVSIM's blind baseline: an MLP from velocity, acceleration and command to a plan."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dawn_agent import checkpoint
from dawn_agent.data.dataset import Clip
from dawn_agent.errors import DawnError
from dawn_agent.inputs import ego_arrays
from dawn_agent.lightning_file import read_state_dict
from dawn_agent.runs.agents import POSES, Agent

FORMAT_VERSION = 1
KIND = "ego_status_mlp"
IN_DEVKIT_CHECKPOINT = "agent._mlp."


class EgoStatusMlp(nn.Sequential):
    """Status (B, 8) as DAWN takes it -> poses (B, P, 3). Layers are numbered, and inputs ordered, as in NAVSIM's."""

    def __init__(self, hidden: int = 512, poses: int = POSES) -> None:
        layers = [layer for inputs in (8, hidden, hidden) for layer in (nn.Linear(inputs, hidden), nn.ReLU())]
        super().__init__(*layers, nn.Linear(hidden, 3 * poses))

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.roll(4, -1)).unflatten(-1, (-1, 3))


def save_mlp(path: Path, network: EgoStatusMlp, labels: Sequence[str]) -> None:
    description = {"format_version": FORMAT_VERSION, "kind": KIND, "labels": list(labels)}
    checkpoint.save_weights(path, network, json.dumps(description))


def load_mlp(file: str | Path | None) -> tuple[EgoStatusMlp, list[str]]:
    """The network and labels of a file from `dawn train`, or from NAVSIM's own trainer."""
    if not file or file == "demo":
        raise DawnError(
            "ego_status_mlp_agent needs agent.checkpoint_path=FILE. `dawn train agent=ego_status_mlp_agent` makes one."
        )
    path = checkpoint.checkpoint_file(file)
    try:
        if zipfile.is_zipfile(path):
            about: dict[str, Any] = {"format_version": FORMAT_VERSION, "kind": KIND, "labels": []}
            weights = {name.removeprefix(IN_DEVKIT_CHECKPOINT): x for name, x in read_state_dict(path).items()}
        else:
            description, weights = checkpoint.read_safetensors(path)
            about = json.loads(description or "{}")
        if about["kind"] != KIND or about["format_version"] > FORMAT_VERSION:
            raise DawnError(f"{path} is of another kind, or needs a newer dawn-agent.")
        network = EgoStatusMlp(len(weights["0.bias"]), len(weights["6.bias"]) // 3)
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise DawnError(f"{path} is not a checkpoint of ego_status_mlp_agent.") from error
    checkpoint.load_weights(network, weights, path)
    return network, about["labels"]


class EgoStatusMlpAgent(Agent):
    def __init__(self, checkpoint_path: str | Path | None = None) -> None:
        self.network, self.labels = load_mlp(checkpoint_path)

    @property
    def info(self) -> dict[str, Any]:
        return {"weights_hash": checkpoint.weights_hash(self.network), "labels": self.labels}

    @torch.inference_mode()
    def plan(self, clip: Clip) -> dict[str, np.ndarray]:
        return {"plans": self.network(torch.from_numpy(ego_arrays(clip.observation())[1])).numpy()}
