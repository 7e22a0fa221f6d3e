"""Stages 2 to 4: the resampler, the World Predictor, and world and action together."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dawn_agent.model.config import FRAMES
from dawn_agent.model.dawn import Dawn, Deliberation, Situation
from dawn_agent.model.denoiser import ActionDenoiser
from dawn_agent.model.layers import normalise
from dawn_agent.model.resampler import ResamplerDecoder
from dawn_agent.training.diagnostics import latent_variance, rollout_errors
from dawn_agent.training.losses import Future, LossWeights, joint_loss, proposal_loss, world_loss
from dawn_agent.training.objective import (
    DawnObjective,
    Terms,
    follow,
    future_of,
    planning_noise,
    situation_of,
    teacher_of,
)
from dawn_agent.training.samples import Batch
from dawn_agent.training.settings import Settings

COSINE_WEIGHT = 0.25


class Resampling(DawnObjective):
    """The latents must give back the encoder's tokens, and let a small diffusion head plan."""

    title = "resampler"

    def __init__(self, model: Dawn, settings: Settings) -> None:
        config = model.config
        trained = [model.resampler, model.encoder if settings.train_encoder else None]
        super().__init__(model, settings, [*trained, model.denoiser if settings.keep_head else None])
        self.decoder = ResamplerDecoder(config) if config.use_resampler else None
        small = config.updated({"denoiser": {"depth": settings.head_depth}})
        self.head = None if settings.keep_head else ActionDenoiser(small)

    def forward(self, batch: Batch, progress: float) -> Terms:
        return self._terms(batch, progress, self.settings.reconstructed_share)[0]

    def examine(self, batch: Batch) -> Terms:
        terms, (latents, _, status) = self._terms(batch, 1.0, 1.0)
        head, noise = self.head or self.model.denoiser, planning_noise(self.model, status)
        states, logits = head.propose(head.observe(latents, status), noise, self.model.config.sampler_steps)
        plans = Deliberation(states[:, None], logits[:, None], latents).chosen()[:, 0]
        return {**terms, "latent_variance": latent_variance(latents), "plans": plans}

    def _terms(self, batch: Batch, progress: float, reconstructed_share: float) -> tuple[Terms, Situation]:
        model, settings = self.model, self.settings
        tokens = model.encoder(batch["frames"][:, None])  # (F, N, width)
        latents = normalise(model.resampler(tokens).float())
        situation = situation_of(batch, latents)
        planning = proposal_loss(
            self.head or model.denoiser,
            situation.latents,
            situation.status,
            batch["trajectory"][:, : model.config.poses],
            settings.temperature_at(progress),
            settings.noise_bias,
        )
        terms = {"loss": settings.head_weight * planning, "planning": planning}
        if self.decoder is not None:
            some = torch.randperm(len(tokens), device=tokens.device)[: math.ceil(len(tokens) * reconstructed_share)]
            # An encoder that learns must not make its tokens easier to rebuild by emptying them.
            source = (
                normalise(model.resampler(tokens[some].detach()).float()) if tokens.requires_grad else latents[some]
            )
            rebuilt, target = self.decoder(source).float(), tokens[some].detach().float()
            cosine = F.cosine_similarity(rebuilt, target, dim=-1).mean()
            terms["loss"] = terms["loss"] + F.smooth_l1_loss(rebuilt, target) + COSINE_WEIGHT * (1 - cosine)
            terms["reconstruction_cosine"] = cosine
        return terms, situation


class _OnLatents(DawnObjective):
    """Reads the latent store or, with `train_encoder`, pixels: then EMA teachers encode the future."""

    def __init__(self, model: Dawn, settings: Settings, trained: list[nn.Module | None]) -> None:
        eyes = nn.Sequential(model.encoder, model.resampler) if settings.train_encoder else None
        super().__init__(model, settings, [*trained, eyes])
        self.teacher = None if eyes is None else teacher_of(eyes)
        self.reads = "latents" if eyes is None else "pixels"
        self.future_frames = model.config.future_steps if model.config.use_predictor else 0

    def see(self, batch: Batch) -> tuple[Situation, Future]:
        frames = batch["frames"]
        if self.teacher is None:
            return situation_of(batch, frames), future_of(batch, frames)
        observed, index = batch["index"][:, :FRAMES].unique(return_inverse=True)
        with torch.no_grad():
            targets = normalise(self.teacher(frames[:, None]).float())
        return situation_of({**batch, "index": index}, self.model.encode(frames[observed])), future_of(batch, targets)

    def after_step(self, progress: float) -> None:
        if self.teacher is not None:
            eyes = nn.Sequential(self.model.encoder, self.model.resampler)
            follow(self.teacher, eyes, self.settings.momentum_at(progress))


class Predicting(_OnLatents):
    title = "World Predictor"

    def __init__(self, model: Dawn, settings: Settings) -> None:
        super().__init__(model, settings, [model.world()])

    def forward(self, batch: Batch, progress: float) -> Terms:
        situation, future = self.see(batch)
        loss = world_loss(self.model.world(), situation, future, self.settings.action_dropout)
        return {"loss": loss, "future_share": future.present.float().mean()}

    def examine(self, batch: Batch) -> Terms:
        return _world_figures(self.model, *self.see(batch))


class Joint(_OnLatents):
    title = "world and action together"
    criterion = "score"

    def __init__(self, model: Dawn, settings: Settings) -> None:
        super().__init__(model, settings, [model.denoiser, model.predictor if settings.world_weight else None])

    def forward(self, batch: Batch, progress: float) -> Terms:
        (situation, future), settings = self.see(batch), self.settings
        weights = LossWeights(
            world=settings.world_weight, action_dropout=settings.action_dropout, noise_bias=settings.noise_bias
        )
        temperature = settings.temperature_at(progress)
        return joint_loss(self.model, situation, self.model(situation), future, temperature, weights)

    def examine(self, batch: Batch) -> Terms:
        situation, future = self.see(batch)
        plans = self.model(situation, planning_noise(self.model, situation.status)).chosen()[:, -1]
        return {"plans": plans, **(_world_figures(self.model, situation, future) if self.future_frames else {})}


def _world_figures(model: Dawn, situation: Situation, future: Future) -> dict[str, Tensor]:
    errors = rollout_errors(model, situation, future)
    means = {name: (x * future.present).sum() / future.present.sum().clamp(min=1) for name, x in errors.items()}
    return {**means, "latent_variance": latent_variance(situation.latents)}
