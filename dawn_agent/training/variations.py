"""Plans near a given one: faster, slower and to either side."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from dawn_agent.model.motion import from_actions, from_origin, to_actions

MOST_STRIDE = 0.8  # m a step: the largest deviation of the change in a step's length
MOST_HEADING = 0.1  # rad: that of the change in heading
WAVES = ((0.5, 1.0), (1.5, 0.6), (2.5, 0.3))  # half-periods within a plan, and weight
FULL_TURN_STRIDE = 1.5  # m: a shorter step turns less, and a car at rest not at all


def with_variations(plans: Tensor, count: int) -> Tensor:
    """Plans (..., P, 3) -> (..., 1 + count, P, 3): each, and then random smooth variations of it.

    The changes are made to the steps, so headings follow the path, as the scorer's tracker needs.
    """
    ahead, aside, turn = to_actions(from_origin(plans))[..., None, :, :].unbind(-1)
    shape = (*plans.shape[:-2], count, plans.shape[-2])
    stride = (ahead + MOST_STRIDE * _smooth_noise(shape)).clamp(min=0)
    stretch = ((stride + 0.1) / (ahead.clamp(min=0) + 0.1)).clamp(max=2)  # turning in proportion keeps a bend's radius
    heading = MOST_HEADING * _smooth_noise(shape)
    swerve = heading.diff(prepend=torch.zeros_like(heading[..., :1])) * (stride / FULL_TURN_STRIDE).clamp(max=1)
    actions = torch.stack([stride, aside * stretch**2 + stride * swerve / 2, turn * stretch + swerve], -1)
    return torch.cat([plans[..., None, :, :], from_actions(actions)], -3)


def _smooth_noise(shape: tuple[int, ...]) -> Tensor:
    """Curves along the last axis that start from zero. Their sizes are uniform, so many stay close to it."""
    phase = math.pi * (torch.arange(shape[-1]) + 0.5) / shape[-1]
    waves = torch.stack([weight * (halves * phase).sin() for halves, weight in WAVES])
    return torch.rand(*shape[:-1], 1) * (torch.randn(*shape[:-1], len(WAVES), 1) * waves).sum(-2)
