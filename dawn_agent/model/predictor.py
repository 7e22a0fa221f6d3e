"""The World Predictor: a causal transformer from a step's latents and action to the next step's latents."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .config import FRAMES, STEP_SECONDS, ModelConfig
from .layers import Block, Float32Linear, Memory, Rope, grid_positions, layer_norm, learned, normalise, zeroed
from .motion import TYPICAL_SPEED, TYPICAL_TURN, StatusEmbedding, to_actions

CONDITIONS = 3  # the tokens before a step's latents: action, command, kinematics


class Past(NamedTuple):
    """What every rollout from a scene shares, whatever the plan."""

    memories: list[Memory]  # by block, of the steps before the present
    latents: Tensor  # (B, L, D) of the present, whose step cannot be run before its action is known
    status: Tensor  # (B, 2, width)
    rope: Rope
    branches: dict[int, list[Memory]]  # by K: a copy of `memories` for each plan, with room, kept from round to round


class WorldPredictor(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.size, self.grid, self.predict_change = config.predictor, config.latent_grid, config.predict_change
        latents, latent_width = config.latent_shape
        self.step_tokens, self.most_steps = CONDITIONS + latents, FRAMES + config.future_steps
        self.action_in = Float32Linear(3, self.size.width)
        self.unknown_action = learned(self.size.width)
        self.status_in = StatusEmbedding(self.size.width)
        self.latents_in = nn.Linear(latent_width, self.size.width)
        self.blocks = nn.ModuleList(Block(self.size) for _ in range(self.size.depth))
        self.norm = layer_norm(self.size.width)
        self.latents_out = nn.Linear(self.size.width, latent_width)
        if config.predict_change:
            zeroed(self.latents_out)  # training starts from copying the last latents

    def forward(self, latents: Tensor, actions: Tensor, status: Tensor, known: Tensor | None = None) -> Tensor:
        """Predict the successor of every step at once: latents (B, n, L, D) -> the same shape, one step later.

        Action (B, n, 3) i leads from step i to the next. Where `known` (B, n) is false it is withheld.
        """
        tokens = self._tokens(latents, self._embed_actions(actions, known), self.status_in(status))
        x, _ = self._transform(tokens, self._rope(latents.device))
        return self._successors(x, latents)

    def observe(self, latents: Tensor, history: Tensor, status: Tensor) -> Past:
        """Run the steps that no plan can change. Latents are (B, T, L, D), and `history` (B, T, 3) their poses."""
        status, rope = self.status_in(status), self._rope(latents.device)
        tokens = self._tokens(latents[:, :-1], self._embed_actions(to_actions(history)), status)
        return Past(self._transform(tokens, rope)[1], latents[:, -1], status, rope, {})

    def rollout(self, past: Past, actions: Tensor, known: Tensor | None = None) -> Tensor:
        """Imagine (B, K, S, L, D) under K action sequences a scene, (B, K, S, 3), running each step once."""
        scenes, plans, steps, _ = actions.shape
        embedded, memories = self._embed_actions(actions, known).flatten(0, 1), self._branch(past, plans)
        latents, status = _for_each(past.latents, plans)[:, None], _for_each(past.status, plans)
        future = []
        for step in range(steps):
            tokens = self._tokens(latents, embedded[:, step, None], status)
            x, memories = self._transform(tokens, past.rope, memories)
            latents = self._successors(x, latents)
            future.append(latents)
        return torch.cat(future, 1).unflatten(0, (scenes, plans))

    def _branch(self, past: Past, plans: int) -> list[Memory]:
        copies = (Memory(_for_each(x.keys, plans), _for_each(x.values, plans)) for x in past.memories)
        if torch.is_grad_enabled():
            return list(copies)
        if plans not in past.branches:
            past.branches[plans] = [x.with_room((self.most_steps - 1) * self.step_tokens) for x in copies]
        return past.branches[plans]

    def _embed_actions(self, actions: Tensor, known: Tensor | None = None) -> Tensor:
        scaled = torch.cat([actions[..., :2] / (TYPICAL_SPEED * STEP_SECONDS), actions[..., 2:] / TYPICAL_TURN], -1)
        embedded = self.action_in(scaled)
        return embedded if known is None else torch.where(known[..., None], embedded, self.unknown_action)

    def _tokens(self, latents: Tensor, actions: Tensor, status: Tensor) -> Tensor:
        """(B, n, step tokens, width)."""
        status = status[:, None].expand(-1, latents.shape[1], -1, -1)
        return torch.cat([actions[:, :, None], status, self.latents_in(latents).float()], 2)

    def _rope(self, device: torch.device) -> Rope:
        """Latents are placed by time and cell, the conditions by time alone."""
        positions = grid_positions(self.most_steps, *self.grid, device=device).unflatten(0, (self.most_steps, -1))
        conditions = positions[:, :1].expand(-1, CONDITIONS, -1)
        return Rope.at(torch.cat([conditions, positions], 1).flatten(0, 1), self.size)

    def _transform(
        self, tokens: Tensor, rope: Rope, past: Sequence[Memory] | None = None
    ) -> tuple[Tensor, list[Memory]]:
        """Run several steps from the start, or one more after `past`. A token sees its step and all earlier ones."""
        x, mask = tokens.flatten(1, 2), None
        if past is None:
            step = torch.arange(x.shape[1], device=x.device) // self.step_tokens
            mask = step[:, None] >= step
        start = 0 if past is None else past[0].keys.shape[1]
        rope = rope.tokens(start, start + x.shape[1])
        memories = []
        for index, block in enumerate(self.blocks):
            x, memory = block(x, rope, mask, None if past is None else past[index])
            memories.append(memory)
        return x.view_as(tokens), memories

    def _successors(self, x: Tensor, latents: Tensor) -> Tensor:
        output = self.latents_out(self.norm(x[:, :, CONDITIONS:])).float()
        return normalise(latents + output if self.predict_change else output)


def _for_each(x: Tensor, plans: int) -> Tensor:
    """(B, ...) -> (B * plans, ...)."""
    return x[:, None].expand(-1, plans, *x.shape[1:]).flatten(0, 1)


def horizon(actions: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """Cut or pad actions (..., n, 3) to `steps`, and say which are known, (..., steps)."""
    known = torch.arange(steps, device=actions.device) < actions.shape[-2]
    return F.pad(actions, (0, 0, 0, steps - actions.shape[-2])), known.expand(*actions.shape[:-2], steps)
