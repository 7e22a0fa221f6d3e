"""What the training loop asks of a stage, and what the stages share."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, nn

from dawn_agent.checkpoint import save_checkpoint
from dawn_agent.model.config import FRAMES
from dawn_agent.model.dawn import Dawn, Situation
from dawn_agent.training.losses import Future
from dawn_agent.training.samples import Batch
from dawn_agent.training.settings import Settings

Network = TypeVar("Network", bound=nn.Module)
Terms = dict[str, Tensor]


class Objective(nn.Module):
    """The networks that one stage trains, with their loss. Calling it with (batch, progress) gives the terms."""

    title: str
    reads = "pixels"  # what a batch's frames are: "pixels" or "latents"
    criterion: str | None = None  # the validation figure whose highest value picks the result; None keeps the last
    future_frames = 0

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings

    def forward(self, batch: Batch, progress: float) -> Terms:
        """Scalars, of which "loss" is minimised. `progress` runs from 0 to 1 over the stage."""
        raise NotImplementedError

    def examine(self, batch: Batch) -> Terms:
        """Validation figures, each a mean over the batch, and "plans" (B, P, 3) if there are any to judge."""
        return self(batch, 1.0)

    def after_step(self, progress: float) -> None:
        """Called when the weights have changed."""

    def save(self, path: Path, labels: Sequence[str]) -> None:
        raise NotImplementedError


class DawnObjective(Objective):
    """A stage that trains some of a DAWN model's networks and freezes the others."""

    def __init__(self, model: Dawn, settings: Settings, trained: Sequence[nn.Module | None]) -> None:
        super().__init__(settings)
        self.model = model.requires_grad_(False)
        for network in filter(None, trained):
            network.requires_grad_(True)

    def save(self, path: Path, labels: Sequence[str]) -> None:
        save_checkpoint(path, self.model, labels)


def teacher_of(student: Network) -> Network:
    return copy.deepcopy(student).requires_grad_(False)


@torch.no_grad()
def follow(teacher: nn.Module, student: nn.Module, momentum: float) -> None:
    """One step of the teacher's exponential moving average."""
    for average, weight in zip(teacher.parameters(), student.parameters()):
        average.lerp_(weight, 1 - momentum)


def gathered(frames: Tensor, index: Tensor) -> Tensor:
    """`frames[index]`, whose gradient on the CPU would be summed in an order that varies from run to run."""
    return frames.index_select(0, index.flatten()).unflatten(0, index.shape)


def situation_of(batch: Batch, latents: Tensor) -> Situation:
    """From the latents (F, L, D) of a batch's distinct frames."""
    return Situation(gathered(latents, batch["index"][:, :FRAMES]).float(), batch["history"], batch["status"])


def future_of(batch: Batch, latents: Tensor) -> Future:
    future = gathered(latents, batch["index"][:, FRAMES:]).float()
    return Future(batch["trajectory"], future, batch["present"][:, FRAMES:])


def planning_noise(model: Dawn, status: Tensor) -> Tensor:
    """The noise that a planner of seed 0 starts every scene from."""
    return model.noise(1, torch.Generator().manual_seed(0)).to(status.device).expand(len(status), -1, -1, -1)
