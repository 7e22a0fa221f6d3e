"""The three ways in which the networks write motion, and the ego status.

trajectory (..., P, 3)   x, y, yaw
states     (..., P, 6)   x, y, vx, vy, cos yaw, sin yaw: what the denoiser predicts
actions    (..., n, 3)   Δx, Δy, Δyaw of a step, in the axes of the pose that it starts from
status     (B, 8)        one-hot command (left, straight, right, unknown), vx, vy, ax, ay
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .config import STEP_SECONDS
from .layers import Float32Linear, mlp

STATE = 6
TYPICAL_SPEED = 5.0  # m/s
TYPICAL_ACCELERATION = 2.0  # m/s²
TYPICAL_TURN = 0.1  # rad a step


def from_origin(trajectory: Tensor) -> Tensor:
    """Put the present pose before a trajectory."""
    return F.pad(trajectory, (0, 0, 1, 0))


def to_states(trajectory: Tensor) -> Tensor:
    velocity = from_origin(trajectory)[..., :2].diff(dim=-2) / STEP_SECONDS
    yaw = trajectory[..., 2:]
    return torch.cat([trajectory[..., :2], velocity, yaw.cos(), yaw.sin()], -1)


def to_trajectory(states: Tensor) -> Tensor:
    return torch.cat([states[..., :2], torch.atan2(states[..., 5:], states[..., 4:5])], -1)


def to_actions(poses: Tensor) -> Tensor:
    """The steps between poses (..., n + 1, 3). Logged and planned motion both pass here, so their units agree."""
    dx, dy, turn = poses.diff(dim=-2).unbind(-1)
    cos, sin = poses[..., :-1, 2].cos(), poses[..., :-1, 2].sin()
    return torch.stack([cos * dx + sin * dy, cos * dy - sin * dx, torch.atan2(turn.sin(), turn.cos())], -1)


def from_actions(actions: Tensor) -> Tensor:
    """The trajectory (..., n, 3) that steps (..., n, 3) lead along from the origin."""
    ahead, aside, turn = actions.unbind(-1)
    before = turn.cumsum(-1) - turn
    cos, sin = before.cos(), before.sin()
    return torch.stack([cos * ahead - sin * aside, sin * ahead + cos * aside, turn], -1).cumsum(-2)


def cruise(status: Tensor, poses: int) -> Tensor:
    """States (B, 1 + poses, 6) of keeping the present velocity, the present first."""
    seconds = torch.arange(poses + 1, device=status.device)[:, None] * STEP_SECONDS
    velocity = status[:, None, 4:6].expand(-1, poses + 1, -1)
    cos = torch.ones_like(velocity[..., :1])
    return torch.cat([velocity * seconds, velocity, cos, torch.zeros_like(cos)], -1)


class StatusEmbedding(nn.Module):
    """Status (B, 8) -> a command and a kinematics vector, (B, 2, width).

    Kinematics are divided by constants: a LayerNorm would embed a steady 2 m/s and 20 m/s alike.
    """

    def __init__(self, width: int, hidden: int = 128) -> None:
        super().__init__()
        self.command = mlp(4, hidden, width)
        self.kinematics = nn.Sequential(Float32Linear(4, hidden), nn.GELU(), nn.Linear(hidden, width))

    def forward(self, status: Tensor) -> Tensor:
        kinematics = torch.cat([status[:, 4:6] / TYPICAL_SPEED, status[:, 6:] / TYPICAL_ACCELERATION], -1)
        return torch.stack([self.command(status[:, :4]), self.kinematics(kinematics)], 1).float()
