"""Beyond the paper: a head that predicts the simulator's verdict on each mode from the future imagined for it."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .config import FRAMES, ModelConfig
from .layers import Float32Linear, layer_norm, learned, normalise
from .motion import StatusEmbedding, from_origin, to_actions

SCENE_DEPTH, PLAN_DEPTH = 2, 3
MOTION = 6  # numbers that `_motion` gives for a pose
NC, DAC, EP, TTC = (
    "no_at_fault_collisions",
    "drivable_area_compliance",
    "ego_progress",
    "time_to_collision_within_bound",
)
# The ranker's outputs: NAVSIM's columns by protocol. The two versions compute even those of one name differently.
SUB_SCORES = {
    "v1": (NC, DAC, EP, TTC, "comfort"),
    "v2": (
        NC,
        DAC,
        "driving_direction_compliance",
        "traffic_light_compliance",
        EP,
        TTC,
        "lane_keeping",
        "history_comfort",
    ),
}
OUTPUTS = [(protocol, column) for protocol, columns in SUB_SCORES.items() for column in columns]
EPDMS_SHARE = 0.1  # of a plan's merit. PDMS alone is indifferent to red lights, oncoming lanes and lane keeping.


class Residual(nn.Module):
    """An MLP block, whose hidden layer a condition may shift."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)

    def forward(self, x: Tensor, shift: Tensor | float = 0.0) -> Tensor:
        return x + self.down(F.gelu(self.up(normalise(x)) + shift))


class Ranker(nn.Module):
    """The scene is read once, and a plan is one vector, so that training can afford many plans a scene."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width, (latents, latent_width) = config.denoiser.width, config.latent_shape
        self.frame_in = nn.Sequential(nn.Linear(latent_width, width), nn.Flatten(-2), nn.Linear(latents * width, width))
        self.observed_in, self.status_in = nn.Linear(FRAMES * width, width), StatusEmbedding(width)
        self.history_in = Float32Linear((FRAMES - 1) * MOTION, width)
        self.scene = nn.Sequential(*(Residual(width) for _ in range(SCENE_DEPTH)))
        self.shifts = nn.Linear(width, PLAN_DEPTH * 2 * width)
        self.future_step = learned(config.future_steps, width, deviation=0.3)
        self.future_in = nn.Linear(width, width)
        self.plan_in = Float32Linear(config.poses * MOTION, width)
        self.blocks = nn.ModuleList(Residual(width) for _ in range(PLAN_DEPTH))
        self.verdict = nn.Sequential(layer_norm(width), Float32Linear(width, len(OUTPUTS)))

    def forward(self, plans: Tensor, futures: Tensor, observed: Tensor, history: Tensor, status: Tensor) -> Tensor:
        """Logits (B, M, V, 13) of `OUTPUTS` for V versions of each mode, `plans` (B, M, V, P, 3).

        A mode's versions share its imagined future, `futures` (B, M, S, L, D). The rest is a `Situation`.
        """
        scene = self.history_in(_motion(history)) + self.status_in(status).sum(1)
        scene = self.scene(scene + self.observed_in(F.gelu(self.frame_in(observed)).flatten(1)))[:, None, None]
        future = F.gelu(self.frame_in(futures) + self.future_step[: futures.shape[2]]).mean(2, keepdim=True)
        x = self.plan_in(_motion(from_origin(plans))) + self.future_in(future) + scene  # (B, M, V, width)
        for block, shift in zip(self.blocks, self.shifts(normalise(scene)).chunk(PLAN_DEPTH, -1)):
            x = block(x, shift)
        return self.verdict(x)


def _motion(poses: Tensor) -> Tensor:
    """Poses (..., n + 1, 3) -> the last n, each with the step that led to it, at sizes near one: (..., n * 6)."""
    (x, y, yaw), (ahead, aside, turn) = poses[..., 1:, :].unbind(-1), to_actions(poses).unbind(-1)
    return torch.stack([x / 15, y / 3, 3 * yaw, ahead / 2.5, 5 * aside, 10 * turn], -1).flatten(-2)


def expected_merit(logits: Tensor) -> Tensor:
    """NAVSIM's two formulas on predicted sub-scores, (..., 13) logits -> (...). Extended comfort is left out."""
    v1, v2 = logits.sigmoid().split([len(columns) for columns in SUB_SCORES.values()], -1)
    pdms = v1[..., :2].prod(-1) * (5 * v1[..., 2:4].sum(-1) + 2 * v1[..., 4]) / 12
    epdms = v2[..., :4].prod(-1) * (5 * v2[..., 4:6].sum(-1) + 2 * v2[..., 6:].sum(-1)) / 14
    return merit(pdms, epdms)


def merit(pdms: Tensor, epdms: Tensor) -> Tensor:
    """What the ranker chooses by."""
    return (1 - EPDMS_SHARE) * pdms + EPDMS_SHARE * epdms
