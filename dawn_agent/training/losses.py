"""The planning loss, the world loss, and their sum for joint training. Shapes are named in `dawn_agent.model`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from dawn_agent.model.config import FRAMES
from dawn_agent.model.dawn import Dawn, Deliberation, Situation
from dawn_agent.model.denoiser import ActionDenoiser, Hypothesis
from dawn_agent.model.motion import STATE, from_origin, to_actions, to_states
from dawn_agent.model.predictor import WorldPredictor, horizon
from dawn_agent.model.sampler import FIRST_TIME

VELOCITY_WEIGHT = YAW_WEIGHT = 0.5
CONFIDENCE_TEMPERATURE = 1.5  # m
CONFIDENCE_REACH = 2.0  # m: if even the best mode is this far off, the order of the modes teaches nothing
CONFIDENCE_TIE = 0.2  # m: a mode this close to the best is not pushed down


@dataclass(frozen=True)
class LossWeights:
    world: float = 1.0
    proposal: float = 1.0
    early_round: float = 0.3  # the last round counts 1
    action_dropout: float = 0.15  # share of scenes imagined without their actions, so that the link can be cut
    noise_bias: float = 1.0  # see `proposal_loss`


class Future(NamedTuple):
    """What the log says happened next."""

    trajectory: Tensor  # (B, P or more, 3); poses past P only serve as the predictor's actions
    latents: Tensor  # (B, S, L, D); any values where the image is missing
    present: Tensor  # (B, S) bool: the image exists


def mode_temperature(epoch: float) -> float:
    """In metres. At first all modes learn from every scene, and later only the nearest, so that they specialise."""
    return max(0.1, 8.0 * 0.984**epoch)


def planning_loss(hypothesis: Hypothesis, trajectory: Tensor, temperature: float) -> Tensor:
    """Position, velocity, yaw and confidence losses of all modes against the logged trajectories (B, P, 3)."""
    states = hypothesis.states
    truth = to_states(trajectory)[:, None].expand_as(states)
    errors = F.smooth_l1_loss(states[..., :4], truth[..., :4], reduction="none")
    # The floor on the norm keeps the gradient finite while the head still outputs zeros.
    cosine = (F.normalize(states[..., 4:], dim=-1, eps=0.1) * truth[..., 4:]).sum(-1)
    by_pose = errors[..., :2].sum(-1) + VELOCITY_WEIGHT * errors[..., 2:].sum(-1) + YAW_WEIGHT * (1 - cosine) / 2
    distance = (states - truth).detach()[..., :2].norm(dim=-1).mean(-1)  # (B, M)
    regression = (torch.softmax(-distance / temperature, 1) * by_pose.mean(-1)).sum(1).mean()
    return regression + _confidence_loss(hypothesis.logits, distance)


def _confidence_loss(logits: Tensor, distance: Tensor) -> Tensor:
    nearest, winner = distance.min(1, keepdim=True)
    tied = (distance - nearest < CONFIDENCE_TIE).scatter(1, winner, False)
    target = torch.softmax((-distance / CONFIDENCE_TEMPERATURE).masked_fill(tied, -torch.inf), 1)
    log_confidence = torch.log_softmax(logits.masked_fill(tied, -torch.inf), 1).masked_fill(tied, 0)
    return _masked_mean(-(target * log_confidence).sum(1), nearest[:, 0] < CONFIDENCE_REACH)


def _masked_mean(values: Tensor, counted: Tensor) -> Tensor:
    """Zero when nothing counts, and still part of the graph, as distributed training needs."""
    return (values * counted).sum() / counted.sum().clamp(min=1)


def proposal_loss(
    denoiser: ActionDenoiser,
    latents: Tensor,
    status: Tensor,
    trajectory: Tensor,
    temperature: float,
    noise_bias: float = 1.0,
) -> Tensor:
    """The diffusion loss: recover logged trajectories (B, P, 3) from a random level of noise.

    A `noise_bias` of n draws the time as the largest of n uniform ones. Little noise gives the answer away, and so
    teaches nothing about the images.
    """
    scenes, device = len(status), status.device
    time = FIRST_TIME + (1 - FIRST_TIME) * torch.rand(scenes, device=device) ** (1 / noise_bias)
    noise = torch.randn(scenes, denoiser.modes, denoiser.poses, STATE, device=device)
    hypothesis = denoiser.denoise(denoiser.observe(latents, status), to_states(trajectory), noise, time)
    return planning_loss(hypothesis, trajectory, temperature)


def world_loss(predictor: WorldPredictor, situation: Situation, future: Future, action_dropout: float = 0.0) -> Tensor:
    """Mean absolute error of a full rollout plus that of teacher forcing, over the future images that exist.

    Both follow the logged actions, since the recorded future is the outcome of those alone.
    """
    scenes, steps = future.present.shape
    actions, known = horizon(to_actions(from_origin(future.trajectory)), steps)
    known = known & (torch.rand(scenes, 1, device=known.device) >= action_dropout)
    rolled = predictor.rollout(predictor.observe(*situation), actions[:, None], known[:, None])[:, 0]

    # A missing frame would spoil every later teacher-forced step, so the rollout stands in for it.
    truth = torch.where(future.present[..., None, None], future.latents, rolled).detach()
    forced = predictor(
        torch.cat([situation.latents, truth[:, :-1]], 1),
        torch.cat([to_actions(situation.history), actions], 1),
        situation.status,
        F.pad(known, (FRAMES - 1, 0), value=True),
    )[:, FRAMES - 1 :]
    return _masked_mean(((rolled - truth).abs() + (forced - truth).abs()).mean((2, 3)), future.present)


def joint_loss(
    model: Dawn,
    situation: Situation,
    deliberation: Deliberation,
    future: Future,
    temperature: float,
    weights: LossWeights = LossWeights(),
) -> dict[str, Tensor]:
    """Stage 4's `loss` for `deliberation = model(situation)`, with its terms and the share of future images."""
    trajectory = future.trajectory[:, : model.config.poses]
    proposal = proposal_loss(
        model.denoiser, situation.latents, situation.status, trajectory, temperature, weights.noise_bias
    )
    refinement = world = proposal.new_zeros(())
    rounds = deliberation.states.shape[1] - 1
    for index in range(1, rounds + 1):
        hypothesis = Hypothesis(deliberation.states[:, index], deliberation.logits[:, index])
        weight = 1.0 if index == rounds else weights.early_round
        refinement = refinement + weight * planning_loss(hypothesis, trajectory, temperature)
    if model.predictor is not None and weights.world:
        world = world_loss(model.predictor, situation, future, weights.action_dropout)
    return {
        "loss": weights.proposal * proposal + refinement + weights.world * world,
        "proposal": proposal,
        "refinement": refinement,
        "world": world,
        "future_share": future.present.sum() / max(future.present.numel(), 1),
    }
