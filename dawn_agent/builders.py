"""Feature and target builders for NAVSIM's own training scripts.

They store latents, not images. Stage 4 leaves the encoder and resampler frozen, so this loses nothing, takes a
twelfth of the disk, and spares each training step twelve passes through the encoder.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from navsim.common.dataclasses import AgentInput, Scene
from navsim.planning.training.abstract_feature_target_builder import AbstractFeatureBuilder, AbstractTargetBuilder
from torch import Tensor, nn
from torch.utils.data import get_worker_info

from dawn_agent.checkpoint import weights_hash
from dawn_agent.data.cameras import read_image
from dawn_agent.data.logs import read_log
from dawn_agent.data.observation import Observation
from dawn_agent.errors import DawnError
from dawn_agent.frames import Frame
from dawn_agent.inputs import checked_frames, ego_arrays
from dawn_agent.model.dawn import Dawn
from dawn_agent.planner import Planner

FORMAT_VERSION = 1


def observation_of(agent_input: AgentInput) -> Observation:
    now = agent_input.ego_statuses[-1]
    return Observation(
        frames=[cameras.cam_f0.image for cameras in agent_input.cameras],
        history=np.array([status.ego_pose for status in agent_input.ego_statuses]),
        velocity=now.ego_velocity,
        acceleration=now.ego_acceleration,
        command=now.driving_command,
    )


class FrozenEncoder:
    """A checkpoint's way from frames to latents, shared by both builders so that each frame is encoded once."""

    def __init__(self, model: Dawn, path: Path, device: str | None, precision: str | None) -> None:
        self.config, self._options = model.config, (path, device, precision)
        self._planner: Planner | None = None
        # The devkit knows a cache entry only by its name, so that has to change with whatever changes the latents.
        weights = weights_hash(nn.ModuleList([model.encoder, model.resampler]))
        identity = f"{weights} {self.config.image_size} {self.config.encoder} {self.config.resampler}"
        self.name = f"v{FORMAT_VERSION}_{hashlib.sha256(identity.encode()).hexdigest()[:16]}"

    def __call__(self, frames: Sequence[Frame]) -> Tensor:
        """(frames, L, D) float16, which holds normalised latents to a part in 2,000."""
        if self._planner is None:
            # Read again from the file: the trainer moves the agent's own weights, and a forked loader has no CUDA.
            path, device, precision = self._options
            device = "cpu" if get_worker_info() else device
            self._planner = Planner.load(path, device, precision, use_predictor=False, use_ranker=False)
        return torch.from_numpy(np.stack([self._planner.latents(frame) for frame in frames])).half()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_planner": None}


class DawnFeatureBuilder(AbstractFeatureBuilder):
    def __init__(self, encoder: FrozenEncoder) -> None:
        self._encoder = encoder

    def get_unique_name(self) -> str:
        return f"dawn_features_{self._encoder.name}"

    def compute_features(self, agent_input: AgentInput) -> dict[str, Tensor]:
        """`latents` (4, L, D), `history` (4, 3) and `status` (8,)."""
        observation = observation_of(agent_input)
        history, status = map(torch.from_numpy, ego_arrays(observation))
        return {"latents": self._encoder(checked_frames(observation.frames)), "history": history, "status": status}


class DawnTargetBuilder(AbstractTargetBuilder):
    """Finds future frames through the log. The devkit's loader raises on a missing one, and navtrain lacks many."""

    def __init__(self, encoder: FrozenEncoder, log_path: Path, sensor_path: Path) -> None:
        self._encoder, self._log_path, self._sensor_path = encoder, log_path, sensor_path

    def get_unique_name(self) -> str:
        config = self._encoder.config
        return f"dawn_targets_{self._encoder.name}_{config.poses}x{config.future_steps}"

    def compute_targets(self, scene: Scene) -> dict[str, Tensor]:
        """`trajectory` (P or more, 3), `future_latents` (S, L, D), and `future_present` (S,): the image exists."""
        config, about = self._encoder.config, scene.scene_metadata
        if about.num_future_frames < config.poses:
            raise DawnError(f"Training needs {config.poses} future frames; the split gives {about.num_future_frames}.")
        future = scene.frames[about.num_history_frames :]
        images = _front_images(self._log_path / f"{about.log_name}.pkl")
        latents = torch.zeros(config.future_steps, *config.latent_shape, dtype=torch.float16)
        present = torch.zeros(config.future_steps, dtype=torch.bool)
        for step, frame in enumerate(future[: config.future_steps]):
            path = self._sensor_path / images.get(frame.token, "")  # synthetic frames are in no log
            if path.is_file():
                latents[step], present[step] = self._encoder([_recent_image(path)])[0], True
        poses = scene.get_future_trajectory(min(len(future), max(config.poses, config.future_steps))).poses
        return {"trajectory": torch.tensor(poses).float(), "future_latents": latents, "future_present": present}


@lru_cache(maxsize=16)  # a scene's future is mostly the last scene's
def _recent_image(path: Path) -> np.ndarray:
    """Pixels and not the file, so that the frame is recognised when the devkit gives it as a later scene's past."""
    return read_image(path)


@lru_cache(maxsize=2048)  # more logs than OpenScene's trainval has, as a shuffling loader visits them all
def _front_images(log_file: Path) -> dict[str, str]:
    log = read_log(log_file)
    return dict(zip(log.tokens, log.images))
