"""Beyond the paper: a head that predicts the simulator's verdict on each mode from the future imagined for it."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from .config import FRAMES, ModelConfig
from .denoiser import Hypothesis
from .layers import Float32Linear, layer_norm, learned
from .motion import STATE, TYPICAL_SPEED, StatusEmbedding
from .resampler import ReaderBlock

DEPTH = 2
# NAVSIM v1's columns, in the order of the ranker's outputs.
SUB_SCORES = (
    "no_at_fault_collisions",
    "drivable_area_compliance",
    "ego_progress",
    "time_to_collision_within_bound",
    "comfort",
)


class Ranker(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        size, width = config.denoiser, config.denoiser.width
        self.latents_in = nn.Linear(config.latent_shape[1], width)
        self.steps = learned(FRAMES + config.future_steps, 1, width, deviation=0.3)
        self.poses_in = nn.Sequential(Float32Linear(2 * STATE + 1, width), nn.GELU(), nn.Linear(width, width))
        self.places, self.status_in = learned(config.poses, width, deviation=0.3), StatusEmbedding(width)
        self.blocks = nn.ModuleList(ReaderBlock(size) for _ in range(DEPTH))
        self.verdict = nn.Sequential(layer_norm(width), Float32Linear(width, len(SUB_SCORES)))

    def forward(self, candidates: Hypothesis, observed: Tensor, futures: Tensor, status: Tensor) -> Tensor:
        """Logits (B, M, 5) of `SUB_SCORES`, from observed latents (B, T, L, D) and each mode's (B, M, S, L, D)."""
        states, logits = candidates
        leader = states.take_along_dim(logits.argmax(1)[:, None, None, None], 1)
        confidence = logits.softmax(1)[..., None, None].expand(*states.shape[:3], 1)
        scaled = torch.cat([states[..., :4] / TYPICAL_SPEED, states[..., 4:]], -1)
        x = self.poses_in(torch.cat([scaled, states - leader, confidence], -1)) + self.places
        x = x + self.status_in(status).sum(1)[:, None, None]  # (B, M, P, width)
        latents = torch.cat([observed[:, None].expand(-1, states.shape[1], -1, -1, -1), futures], 2)
        world = (self.latents_in(latents) + self.steps[: latents.shape[2]]).flatten(2, 3).flatten(0, 1)
        x = x.flatten(0, 1)
        for block in self.blocks:
            x = block(x, world)
        return self.verdict(x.mean(1)).unflatten(0, states.shape[:2])


def expected_pdms(logits: Tensor) -> Tensor:
    """NAVSIM v1's formula on predicted sub-scores: (..., 5) logits -> (...)."""
    collision, drivable, progress, time_to_collision, comfort = logits.sigmoid().unbind(-1)
    return collision * drivable * (5 * progress + 5 * time_to_collision + 2 * comfort) / 12
