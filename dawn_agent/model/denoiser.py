"""The Action Denoiser: a DiT over poses that proposes plans from noise and refines them, with the same weights."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .config import FRAMES, ModelConfig, Size
from .layers import (
    CrossAttention,
    Float32Linear,
    Memory,
    Recomputable,
    SelfAttention,
    feed_forward,
    layer_norm,
    learned,
    mlp,
    normalise,
    sinusoids,
    zeroed,
)
from .motion import STATE, StatusEmbedding, cruise
from .sampler import FIRST_TIME, add_noise, solve

PROPOSE, REFINE = 0, 1  # roles
REFINE_TIME = 0.5  # refinement adds no noise, so its time is a constant
TIME_FEATURES = 256


class Hypothesis(NamedTuple):
    states: Tensor  # (B, M, P, 6)
    logits: Tensor  # (B, M) confidence


class Context(NamedTuple):
    """What the denoiser knows of a scene, projected once for all its passes."""

    memories: list[Memory]  # by block
    status: Tensor  # (B, width)
    cruise: Tensor  # (B, 1, 1 + P, 6) states at constant velocity; the first is the anchor

    def with_room(self, tokens: int) -> Context:
        """A copy into which `foresee` writes up to so many more tokens, each time over the last. No gradient passes."""
        return self._replace(memories=[x.with_room(x.keys.shape[1] + tokens) for x in self.memories])


def modulate(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return torch.addcmul(shift, normalise(x), 1 + scale)


class DitBlock(Recomputable):
    """Self-attention, cross-attention and an MLP, each shifted, scaled and gated by the conditioning."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.modulation = zeroed(nn.Linear(size.width, 9 * size.width))
        self.attention, self.cross, self.mlp = SelfAttention(size), CrossAttention(size), feed_forward(size)

    def forward(self, x: Tensor, condition: Tensor, memory: Memory) -> Tensor:
        modulation = self.modulation(condition).float().chunk(9, -1)
        shift, scale, gate = modulation[:3], modulation[3:6], modulation[6:]
        x = x + gate[0] * self.attention(modulate(x, shift[0], scale[0]))[0]
        x = x + gate[1] * self.cross(modulate(x, shift[1], scale[1]), memory)
        return x + gate[2] * self.mlp(modulate(x, shift[2], scale[2]))


class ActionHead(nn.Module):
    """Tokens (B, P, width) -> every mode's poses (B, M, P, 6) and confidence logit (B, M)."""

    def __init__(self, size: Size, modes: int) -> None:
        super().__init__()
        width, hidden = size.width, size.width * size.mlp_ratio
        self.modulation = zeroed(nn.Linear(width, 2 * width))
        self.split = mlp(width, width, modes * width)
        self.regress = nn.Sequential(nn.Linear(width, hidden), nn.GELU(), zeroed(Float32Linear(hidden, STATE)))
        self.score = nn.Sequential(mlp(width, width, width), nn.GELU(), Float32Linear(width, 1))

    def forward(self, x: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        x = modulate(x, *self.modulation(condition).float().chunk(2, -1))
        modes = self.split(x).unflatten(-1, (-1, x.shape[-1])).transpose(1, 2)
        return self.regress(modes), self.score(modes).mean((2, 3))


class ActionDenoiser(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        size, width, latent_width = config.denoiser, config.denoiser.width, config.latent_shape[1]
        self.modes, self.poses = config.modes, config.poses
        self.pose_scale, self.cruise_prior = config.pose_scale, config.cruise_prior
        self.residual = config.residual_refinement
        self.context_in = nn.Sequential(layer_norm(latent_width), mlp(latent_width, width, width))
        self.context_step = learned(FRAMES + config.future_steps, 1, width, deviation=0.1)
        self.context_source = learned(1 + config.modes, 1, 1, width, deviation=0.1)  # observed, or a mode's future
        self.time_in, self.status_in = mlp(TIME_FEATURES, width, width), StatusEmbedding(width)
        self.poses_in = nn.Sequential(Float32Linear(config.modes * STATE, 256), nn.GELU(), nn.Linear(256, width))
        self.role_queries = learned(2, 1 + config.poses, width, deviation=0.5)
        self.role_condition = learned(2, width, deviation=0.5)
        self.blocks = nn.ModuleList(DitBlock(size) for _ in range(size.depth))
        self.head = ActionHead(size, config.modes)

    def observe(self, latents: Tensor, status: Tensor) -> Context:
        """The context of observed latents (B, T, L, D) and status (B, 8)."""
        memories = self._remember(self.context_in(latents) + self.context_step[:FRAMES] + self.context_source[0])
        return Context(list(memories), self.status_in(status).sum(1), cruise(status, self.poses)[:, None])

    def foresee(self, context: Context, futures: Tensor, modes: Tensor) -> Context:
        """Extend a context by the futures (B, K, S, L, D) that were imagined for some modes (B, K)."""
        steps = self.context_step[FRAMES : FRAMES + futures.shape[2]]
        imagined = self._remember(self.context_in(futures) + steps + self.context_source[1 + modes])
        return context._replace(memories=[seen.then(new) for seen, new in zip(context.memories, imagined)])

    def forward(self, x: Tensor, time: Tensor, role: int, context: Context) -> tuple[Tensor, Tensor]:
        """One pass over modes (B, M, P, 6) in the noise's units, at times (B,) -> the same shape, and logits."""
        anchor = self._scaled(context.cruise[:, :, :1]).expand(-1, self.modes, -1, -1)
        tokens = self.poses_in(torch.cat([anchor, x], 2).transpose(1, 2).flatten(2)) + self.role_queries[role]
        condition = self.time_in(sinusoids(time, TIME_FEATURES)) + context.status + self.role_condition[role]
        condition = F.silu(condition)[:, None]  # (B, 1, width)
        for block, memory in zip(self.blocks, context.memories):
            tokens = block(tokens, condition, memory)  # (B, 1 + P, width)
        return self.head(tokens[:, 1:], condition)

    def propose(self, context: Context, noise: Tensor, steps: int) -> Hypothesis:
        """Sample from noise (B, M, P, 6). A closing pass gives the clean modes and their confidences."""

        def predict(x: Tensor, time: float) -> tuple[Tensor, Tensor]:
            return self(x, x.new_full((len(x),), time), PROPOSE, context)

        clean, logits = predict(solve(lambda x, time: predict(x, time)[0], noise, steps), FIRST_TIME)
        return Hypothesis(self._to_states(clean, context), logits)

    def denoise(self, context: Context, states: Tensor, noise: Tensor, time: Tensor) -> Hypothesis:
        """For training: noise the true states (B, P, 6) in every mode to times (B,), and predict them back."""
        noisy = add_noise(self._from_states(states[:, None], context), noise, time)
        clean, logits = self(noisy, time, PROPOSE, context)
        return Hypothesis(self._to_states(clean, context), logits)

    def refine(self, context: Context, states: Tensor) -> Hypothesis:
        """Correct modes (B, M, P, 6) in one pass."""
        x = self._from_states(states, context)
        output, logits = self(x, x.new_full((len(x),), REFINE_TIME), REFINE, context)
        return Hypothesis(self._to_states(x + output if self.residual else output, context), logits)

    def _remember(self, context: Tensor) -> Iterator[Memory]:
        context = normalise(context.flatten(1, -2))
        return (cast(DitBlock, block).cross.remember(context) for block in self.blocks)

    def _scaled(self, states: Tensor, power: int = -1) -> Tensor:
        return torch.cat([states[..., :4] * self.pose_scale**power, states[..., 4:]], -1)

    def _from_states(self, states: Tensor, context: Context) -> Tensor:
        return self._scaled(states - context.cruise[:, :, 1:] if self.cruise_prior else states)

    def _to_states(self, x: Tensor, context: Context) -> Tensor:
        states = self._scaled(x, power=1)
        return states + context.cruise[:, :, 1:] if self.cruise_prior else states
