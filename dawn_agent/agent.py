"""DAWN as a NAVSIM agent, for the scoring, submission and training scripts of both v1.1 and v2."""

from __future__ import annotations

import inspect
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from navsim.agents.abstract_agent import AbstractAgent
from navsim.common.dataclasses import AgentInput, SensorConfig, Trajectory
from nuplan.planning.simulation.trajectory.trajectory_sampling import TrajectorySampling
from pytorch_lightning.callbacks import ModelCheckpoint
from torch import Tensor

from dawn_agent import checkpoint
from dawn_agent.builders import DawnFeatureBuilder, DawnTargetBuilder, FrozenEncoder, observation_of
from dawn_agent.errors import DawnError
from dawn_agent.model.config import FRAMES, STEP_SECONDS
from dawn_agent.model.dawn import Deliberation, Situation
from dawn_agent.planner import Planner
from dawn_agent.town.folder import LABEL, labels_of
from dawn_agent.training.losses import Future, joint_loss, mode_temperature

logger = logging.getLogger(__name__)

NAVSIM_POSES = 8
TRAINED_PARTS = ("predictor", "denoiser")  # stage 4
WEIGHT_DECAY = 0.04
WARM_UP_SHARE = 8 / 150  # of the epochs, during which the learning rate rises from half its peak


class DawnAgent(AbstractAgent):
    """Options are described in `navsim_configs/devkit/agent/dawn_agent.yaml`."""

    def __init__(
        self,
        checkpoint_path: str | None = None,
        device: str | None = None,
        precision: str | None = None,
        seed: int = 0,
        lr: float = 1e-4,
        epochs: int = 150,
        log_path: str | None = None,
        sensor_path: str | None = None,
        **switches: Any,
    ) -> None:
        sampling = TrajectorySampling(num_poses=NAVSIM_POSES, interval_length=STEP_SECONDS)
        is_v2 = "trajectory_sampling" in inspect.signature(AbstractAgent.__init__).parameters
        super().__init__(requires_scene=False, **({"trajectory_sampling": sampling} if is_v2 else {}))
        self._sampling, self._path = sampling, checkpoint.checkpoint_file(checkpoint_path)
        self._device, self._precision, self._seed = device, precision, seed
        self._lr, self._epochs, self._log_path, self._sensor_path = lr, epochs, log_path, sensor_path
        self._planner: Planner | None = None
        self.epoch = 0
        self.loss_terms: dict[str, Tensor] = {}

        # Weights load here because the training scripts never call initialize().
        model, self.labels = checkpoint.load_checkpoint(self._path)
        if model.config.poses != NAVSIM_POSES:
            raise DawnError(f"NAVSIM needs {NAVSIM_POSES} poses, but {self._path} plans {model.config.poses}.")
        self.model = checkpoint.switched(model, switches).train()
        for name, part in self.model.named_children():
            part.requires_grad_(name in TRAINED_PARTS)
        longest = checkpoint.describe(self.model.config, (*self.labels, LABEL))  # training may add that one
        self.register_buffer("description", self._description(len(longest)))

    def name(self) -> str:
        labels = self.labels + ((checkpoint.RANKED,) if self.model.config.use_ranker else ())
        return type(self).__name__ + (f" ({', '.join(labels)})" if labels else "")

    def get_sensor_config(self) -> SensorConfig:
        sensors = SensorConfig.build_no_sensors()
        sensors.cam_f0 = list(range(FRAMES))  # a tuple would load nothing, and True the future too
        return sensors

    def initialize(self) -> None:
        self._planner = Planner(self.model, self._device, self._precision, labels=self.labels, seed=self._seed)
        level = logging.WARNING if self._planner.labels else logging.INFO
        logger.log(level, "%s plans on %s in %s", self.name(), self._planner.device, self._planner.precision)

    def compute_trajectory(self, agent_input: AgentInput) -> Trajectory:
        if self._planner is None:
            self.initialize()
        assert self._planner is not None
        return Trajectory(self._planner.plan(**vars(observation_of(agent_input))).trajectory, self._sampling)

    def get_feature_builders(self) -> list[DawnFeatureBuilder]:
        return [DawnFeatureBuilder(self._encoder)]

    def get_target_builders(self) -> list[DawnTargetBuilder]:
        if self._log_path is None or self._sensor_path is None:
            raise DawnError("Training needs agent.log_path and agent.sensor_path, to find the future frames.")
        return [DawnTargetBuilder(self._encoder, Path(self._log_path), Path(self._sensor_path))]

    def forward(self, features: dict[str, Tensor]) -> dict[str, Tensor]:
        """`trajectory` (B, 8, 3), and the rest of the deliberation for the loss. Only training varies the noise."""
        situation, noise = _situation(features), None
        if not self.training:
            noise = self.model.noise(1, torch.Generator().manual_seed(self._seed)).to(situation.status.device)
            noise = noise.expand(len(situation.status), -1, -1, -1)
        with _uncached_casts():
            deliberation = self.model(situation, noise)
        return {"trajectory": deliberation.chosen()[:, -1], **deliberation._asdict()}

    def compute_loss(
        self, features: dict[str, Tensor], targets: dict[str, Tensor], predictions: dict[str, Tensor]
    ) -> Tensor:
        deliberation = Deliberation(*(predictions[name] for name in Deliberation._fields))
        future = Future(targets["trajectory"], targets["future_latents"].float(), targets["future_present"])
        terms = joint_loss(self.model, _situation(features), deliberation, future, mode_temperature(self.epoch))
        self.loss_terms = {name: term.detach() for name, term in terms.items() if name != "loss"}
        return terms["loss"]

    def get_optimizers(self) -> dict[str, Any]:
        if self.model.config.use_ranker:
            raise DawnError("Stage 4 trains the denoiser's own confidences. Give agent.use_ranker=false.")
        weights = [weight for weight in self.parameters() if weight.requires_grad]
        groups = [
            {"params": [weight for weight in weights if weight.dim() > 1], "weight_decay": WEIGHT_DECAY},
            {"params": [weight for weight in weights if weight.dim() <= 1], "weight_decay": 0.0},
        ]
        optimiser = torch.optim.AdamW(groups, self._lr)
        return {"optimizer": optimiser, "lr_scheduler": torch.optim.lr_scheduler.LambdaLR(optimiser, self._lr_share)}

    def get_training_callbacks(self) -> list[pl.Callback]:
        # Lightning's usual "epoch=1-step=2.ckpt" cannot be typed as a Hydra override.
        return [_Progress(), ModelCheckpoint(filename="epoch_{epoch:03d}", auto_insert_metric_name=False)]

    def begin_epoch(self, epoch: int) -> None:
        """Anneal the mode temperature, and forget what held only for the weights as they were loaded."""
        self.epoch, self._planner = epoch, None
        # Logs are in <data root>/navsim_logs/<split>.
        self.labels = labels_of(Path(self._log_path).parent.parent) if self._log_path else ()
        stored = self.get_buffer("description")
        stored.copy_(self._description(len(stored)))

    @cached_property
    def _encoder(self) -> FrozenEncoder:
        return FrozenEncoder(self.model, self._path, self._device, self._precision)

    def _description(self, length: int) -> Tensor:
        """The config and labels as bytes. NAVSIM's trainer saves no config, so they travel with the weights."""
        text = checkpoint.describe(self.model.config, self.labels).ljust(length)
        return torch.tensor(list(text.encode()), dtype=torch.uint8)

    def _lr_share(self, epoch: int) -> float:
        progress = epoch / self._epochs if self._epochs and self._epochs > 0 else WARM_UP_SHARE  # endless: constant
        if progress < WARM_UP_SHARE:
            return (1 + progress / WARM_UP_SHARE) / 2
        return (1 + math.cos(math.pi * min(1.0, (progress - WARM_UP_SHARE) / (1 - WARM_UP_SHARE)))) / 2


def _situation(features: dict[str, Tensor]) -> Situation:
    return Situation(features["latents"].float(), features["history"], features["status"])


@contextmanager
def _uncached_casts() -> Iterator[None]:
    """The sampler runs first, without gradients. Torch 2.0's autocast would keep its casts, and nothing would learn."""
    enabled = torch.is_autocast_cache_enabled()
    torch.set_autocast_cache_enabled(False)
    try:
        yield
    finally:
        torch.set_autocast_cache_enabled(enabled)


class _Progress(pl.Callback):
    """Tells the agent the epoch, and logs the loss's terms, which the devkit's module does not."""

    def on_train_epoch_start(self, trainer: pl.Trainer, module: Any) -> None:
        module.agent.begin_epoch(trainer.current_epoch)

    def on_train_batch_end(self, trainer: pl.Trainer, module: Any, outputs: Any, batch: Any, index: int) -> None:
        terms = {f"train/{name}": term for name, term in module.agent.loss_terms.items()}
        module.log_dict(terms, on_step=False, on_epoch=True, sync_dist=True, batch_size=len(batch[0]["status"]))
