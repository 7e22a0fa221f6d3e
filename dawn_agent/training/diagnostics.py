"""Whether the world model has learned anything, and whether its latents have collapsed."""

from __future__ import annotations

from torch import Tensor

from dawn_agent.model.dawn import Dawn, Situation
from dawn_agent.model.motion import from_origin, to_actions
from dawn_agent.model.predictor import horizon
from dawn_agent.training.losses import Future


def latent_variance(latents: Tensor) -> Tensor:
    """Of present latents from scene to scene, given (B, T, L, D). They are normalised: 1 is the most, 0 a collapse."""
    return latents[:, -1].var(0, unbiased=False).mean()


def rollout_errors(model: Dawn, situation: Situation, future: Future) -> dict[str, Tensor]:
    """Mean absolute errors (B, S) of the rollout under the logged actions, under another scene's, and of no rollout."""
    actions, known = horizon(to_actions(from_origin(future.trajectory)), future.present.shape[1])
    past = model.world().observe(*situation)
    guesses = {
        "rollout_error": model.world().rollout(past, actions[:, None], known[:, None])[:, 0],
        "shuffled_error": model.world().rollout(past, actions.roll(1, 0)[:, None], known[:, None])[:, 0],
        "copy_error": situation.latents[:, -1:],
    }
    return {name: (guess - future.latents).abs().mean((2, 3)) for name, guess in guesses.items()}
