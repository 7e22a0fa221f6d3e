"""The whole model: see, propose, then imagine and refine in turn."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .config import SWITCHES, ModelConfig
from .denoiser import ActionDenoiser, Hypothesis
from .encoder import Encoder
from .layers import normalise
from .motion import STATE, from_origin, to_actions, to_states, to_trajectory
from .predictor import Past, WorldPredictor, horizon
from .ranker import Ranker, expected_merit
from .resampler import Resampler


class Situation(NamedTuple):
    """Everything that a plan may depend on."""

    latents: Tensor  # (B, T, L, D) of the observed frames, oldest first
    history: Tensor  # (B, T, 3) their poses
    status: Tensor  # (B, 8) one-hot command, vx, vy, ax, ay


class Deliberation(NamedTuple):
    """The hypothesis after the proposal and after each of R rounds, and what each round imagined."""

    states: Tensor  # (B, 1 + R, M, P, 6)
    logits: Tensor  # (B, 1 + R, M)
    futures: Tensor  # (B, R, S, L, D) under the mode that led when the round began; R is 0 if nothing is imagined

    def chosen(self) -> Tensor:
        """The most confident trajectory at each stage, (B, 1 + R, P, 3). Averaging could fall between manoeuvres."""
        best = self.logits.argmax(2)[:, :, None, None, None]
        return to_trajectory(self.states.take_along_dim(best, 2)[:, :, 0])


class Dawn(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = Encoder(config)
        self.resampler = Resampler(config) if config.use_resampler else nn.Identity()
        self.predictor = WorldPredictor(config) if config.use_predictor else None
        self.denoiser = ActionDenoiser(config)
        self.ranker = Ranker(config) if config.ranker else None

    def encode(self, images: Tensor) -> Tensor:
        """Prepared RGB uint8 images (..., H, W, 3) -> latents (..., L, D). Each frame is encoded alone."""
        tokens = self.encoder(images.reshape(-1, 1, *images.shape[-3:]))
        return normalise(self.resampler(tokens).float()).view(*images.shape[:-3], *self.config.latent_shape)

    def forward(
        self,
        situation: Situation,
        noise: Tensor | None = None,
        initial: Tensor | None = None,
        world_gradient: bool = False,
    ) -> Deliberation:
        """Plan from noise (B, M, P, 6), random unless given, or refine trajectories `initial` (B, P, 3).

        Training runs this same loop. Gradients pass from round to round, never into the sampler, and into the
        predictor only with `world_gradient`.
        """
        config = self.config
        observed = self.denoiser.observe(situation.latents, situation.status)
        with torch.no_grad():
            if initial is None:
                noise = self.noise(len(situation.status)).to(situation.status.device) if noise is None else noise
                hypotheses = [self.denoiser.propose(observed, noise, config.sampler_steps)]
            else:
                states = to_states(initial)[:, None].expand(-1, config.modes, -1, -1)
                hypotheses = [Hypothesis(states, states.new_zeros(states.shape[:2]))]

        if not torch.is_grad_enabled():
            observed = observed.with_room(config.imagined_modes * config.rollout_steps * config.latent_shape[0])
        world_gradient = world_gradient and torch.is_grad_enabled()
        past, futures = None, []
        for _ in range(config.active_rounds):
            (states, logits), context = hypotheses[-1], observed
            if config.world_to_action:
                modes = logits.argsort(dim=1, descending=True, stable=True)[:, : config.imagined_modes]
                with torch.set_grad_enabled(world_gradient):
                    past = past or self.world().observe(*situation)
                    future = self.imagine(past, to_trajectory(states.take_along_dim(modes[..., None, None], 1)))
                context = self.denoiser.foresee(observed, future, modes)
                futures.append(future[:, 0])
            hypotheses.append(self.denoiser.refine(context, states))
        if config.use_ranker:
            merit = expected_merit(self.verdicts(situation, to_trajectory(hypotheses[-1].states)[:, :, None])[:, :, 0])
            hypotheses[-1] = hypotheses[-1]._replace(logits=merit.clamp(min=1e-12).log())

        states, logits = (torch.stack(parts, 1) for parts in zip(*hypotheses))
        nothing = states.new_zeros(len(states), 0, config.rollout_steps, *config.latent_shape)
        return Deliberation(states, logits, torch.stack(futures, 1) if futures else nothing)

    def imagine(self, past: Past, trajectories: Tensor) -> Tensor:
        """The future (B, K, S, L, D) of each of K plans a scene, (B, K, P, 3). `past` is from `world().observe`."""
        actions, known = horizon(to_actions(from_origin(trajectories)), self.config.rollout_steps)
        if self.config.action_to_world:
            return self.world().rollout(past, actions, known)
        future = self.world().rollout(past, actions[:, :1], torch.zeros_like(known[:, :1]))
        return future.expand(-1, actions.shape[1], -1, -1, -1)

    def verdicts(self, situation: Situation, plans: Tensor) -> Tensor:
        """The ranker's logits (B, M, V, 13) for plans (B, M, V, P, 3). A future is imagined for each first version."""
        if self.ranker is None:
            raise ValueError("this model has no ranker")
        futures = self.imagine(self.world().observe(*situation), plans[:, :, 0])
        return self.ranker(plans, futures, *situation)

    def world(self) -> WorldPredictor:
        if self.predictor is None:
            raise ValueError("this model has no World Predictor")
        return self.predictor

    def noise(self, scenes: int, generator: torch.Generator | None = None) -> Tensor:
        """Starting noise (scenes, M, P, 6), drawn on the CPU so that a seed means the same on every device."""
        return torch.randn(scenes, self.config.modes, self.config.poses, STATE, generator=generator)

    def switched(self, **switches: Any) -> Dawn:
        """A model that shares these weights and uses them differently; see `SWITCHES`."""
        for name in switches:
            if name not in SWITCHES:
                raise ValueError(f"{name!r} cannot be switched on trained weights; only {', '.join(SWITCHES)} can")
        model = copy.copy(self)
        model._modules = self._modules.copy()
        model.config = self.config.updated(switches)
        model.predictor = self.world() if model.config.use_predictor else None
        return model


def random_model(config: ModelConfig, seed: int = 0) -> Dawn:
    """A model with no zeroed layer. Training starts with closed gates, which give one plan for every input."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(seed)
        model = Dawn(config)
        for module in model.modules():
            if isinstance(module, nn.Linear) and not module.weight[0].any():
                module.reset_parameters()
    return model
