"""The options of one training stage, checked. navsim_configs/training/paper.yaml describes each."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from dawn_agent.errors import DawnError, listed

_POSITIVE = {"epochs", "batch_size", "accumulate", "neighbours", "lr", "validations", "head_depth", "hidden_width"}
_POSITIVE |= {"noise_bias", "first_temperature", "last_temperature", "hidden_share", "reconstructed_share"}
_SHARES = {"warm_up", "first_lr_share", "first_momentum", "last_momentum", "action_dropout"}
_SHARES |= {"hidden_share", "reconstructed_share"}
OPTIMISERS = ("adamw", "muon")


@dataclass(frozen=True)
class Settings:
    """Everything besides data and starting weights that decides a stage's result."""

    epochs: float
    max_steps: int
    max_scenes: int
    batch_size: int
    accumulate: int
    neighbours: int
    optimiser: str
    lr: float
    warm_up: float
    first_lr_share: float
    weight_decay: float
    clip: float
    validations: int
    first_momentum: float
    last_momentum: float
    first_temperature: float
    last_temperature: float
    train_encoder: bool = False
    hidden_share: float = 0.75
    head_depth: int = 2
    keep_head: bool = False
    head_weight: float = 1.0
    reconstructed_share: float = 1.0
    noise_bias: float = 1.0
    world_weight: float = 1.0
    action_dropout: float = 0.15
    hidden_width: int = 512

    @classmethod
    def of(cls, training: Mapping[str, Any], section: str) -> Settings:
        """From `training.common` and one stage's section, whose values win unless they are null."""
        values = {**training["common"], **{k: v for k, v in training[section].items() if v is not None}}
        kinds = {field.name: str(field.type) for field in fields(cls)}
        for name, value in values.items():
            if name not in kinds:
                raise DawnError(f"There is no option training.{section}.{name}. There are {listed(kinds, 99)}.")
            if wanted := _fault(name, kinds[name], value):
                raise DawnError(f"training.{section}.{name} must be {wanted}, not {value!r}.")
        return cls(**values)

    def steps(self, samples: int, processes: int) -> int:
        """Optimiser steps in the whole stage."""
        steps = math.ceil(self.epochs * samples / (self.batch_size * self.accumulate * processes))
        return min(steps, self.max_steps or steps)

    def lr_at(self, progress: float) -> float:
        """A linear warm-up, then a cosine to zero. `progress` runs from 0 to 1 over the stage."""
        if progress < self.warm_up:
            return self.lr * (self.first_lr_share + (1 - self.first_lr_share) * progress / self.warm_up)
        return self.lr * (1 + math.cos(math.pi * (progress - self.warm_up) / (1 - self.warm_up))) / 2

    def momentum_at(self, progress: float) -> float:
        return self.first_momentum + (self.last_momentum - self.first_momentum) * progress

    def temperature_at(self, progress: float) -> float:
        return self.first_temperature * (self.last_temperature / self.first_temperature) ** progress


def _fault(name: str, kind: str, value: Any) -> str | None:
    """What the value should have been, if it is not."""
    if kind == "bool":
        return None if isinstance(value, bool) else "true or false"
    if kind == "str":
        return None if value in OPTIMISERS else " or ".join(OPTIMISERS)
    number = type(value) in ((int,) if kind == "int" else (int, float))
    if (
        number
        and 0 <= value < math.inf
        and (value > 0 or name not in _POSITIVE)
        and (value <= 1 or name not in _SHARES)
    ):
        return None
    bounds = ("above 0" if name in _POSITIVE else "from 0") + (" up to 1" if name in _SHARES else "")
    return f"a {'whole ' if kind == 'int' else ''}number {bounds}"
