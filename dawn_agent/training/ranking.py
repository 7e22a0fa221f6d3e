"""Stage 5, beyond the paper: the ranker learns the simulator's sub-scores of a finished planner's own modes."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from dawn_agent.errors import DawnError
from dawn_agent.model.dawn import Dawn
from dawn_agent.model.motion import to_trajectory
from dawn_agent.model.ranker import EP, OUTPUTS, SUB_SCORES, expected_merit, merit
from dawn_agent.training.data import SubScores
from dawn_agent.training.loop import Feed
from dawn_agent.training.objective import DawnObjective, Terms, planning_noise, situation_of
from dawn_agent.training.processes import Machine
from dawn_agent.training.samples import Batch
from dawn_agent.training.settings import Settings
from dawn_agent.training.variations import with_variations

VARIATIONS = 7  # of each mode. A good planner's own modes seldom fail, and so hardly show where failure begins.
FIT_WEIGHT = 2.0  # of the sub-scores' mean cross-entropy, beside the regret
REGRET_SHARPNESS = 10.0  # of the soft choice among modes, by unit of expected merit


class Ranking(DawnObjective):
    """The planner is frozen, so its modes are planned and scored once, before the first step."""

    title = "ranker"
    reads = "latents"
    criterion = "ranked_score"

    def __init__(self, model: Dawn, settings: Settings) -> None:
        super().__init__(model, settings, [model.ranker])

    def labelled(self, feed: Feed, sub_scores: SubScores | None, machine: Machine) -> Feed:
        """The feed with each scene's final modes and their variations, and the scorer's verdict on them all.

        It gains `plans` (M, V, P, 3), the modes' `logits` (M,), `truth` (M, V, 13) of `OUTPUTS`, and `scores`
        (M, V, 2), which are PDMS and EPDMS.
        """
        if sub_scores is None:
            raise DawnError("The ranker learns from NAVSIM's sub-scores, which this dataset does not give.")
        planner, size = self.model.switched(use_ranker=False), self.settings.batch_size

        def rate(token: str, plans: np.ndarray) -> np.ndarray:
            rows = {protocol: sub_scores(token, plans, protocol) for protocol in SUB_SCORES}
            columns = [rows[protocol][column] for protocol, column in OUTPUTS]
            return np.stack([*columns, *(row["score"] for row in rows.values())], -1)

        def label(batch: Batch, tokens: list[str]) -> dict[str, np.ndarray]:
            result = planner(situation_of(batch, batch["frames"]), planning_noise(planner, batch["status"]))
            plans = with_variations(to_trajectory(result.states[:, -1]).cpu(), VARIATIONS)
            rated = np.array([rate(*scene) for scene in zip(tokens, plans.flatten(1, 2).numpy())], np.float32)
            truth, scores = np.split(rated.reshape(*plans.shape[:3], -1), [len(OUTPUTS)], -1)
            logits = result.logits[:, -1].cpu().numpy()
            return {"plans": plans.numpy(), "logits": logits, "truth": truth, "scores": scores}

        machine.say(f"  planning and scoring {len(feed.samples):,} scenes")
        return Feed(feed.samples.with_arrays(**feed.by_sample(label, size, machine)), feed.read)

    def forward(self, batch: Batch, progress: float) -> Terms:
        """Sub-scores mostly tell hard scenes from easy ones, so a second term asks for the right choice in each."""
        logits, truth, worth = self._logits(batch), batch["truth"], merit(*batch["scores"].unbind(-1))
        # v1 zeroes the progress of a plan that crashes or leaves the road. `expected_merit` counts that apart.
        weight = torch.ones_like(truth)
        weight[..., OUTPUTS.index(("v1", EP))] = truth[..., :2].prod(-1)
        fit = F.binary_cross_entropy_with_logits(logits, truth, weight)
        choice = torch.softmax(REGRET_SHARPNESS * expected_merit(logits), 1)
        regret = (worth.amax(1) - (choice * worth).sum(1)).mean()
        return {"loss": FIT_WEIGHT * fit + regret, "sub_scores": fit, "regret": regret}

    def examine(self, batch: Batch) -> Terms:
        pdms = batch["scores"][:, :, 0, 0]
        by = {
            "confident_score": batch["logits"],
            "ranked_score": expected_merit(self._logits(batch)[:, :, 0]),
            "best_score": pdms,
        }
        return {name: pdms.take_along_dim(x.argmax(1, keepdim=True), 1).mean() for name, x in by.items()}

    def _logits(self, batch: Batch) -> Tensor:
        return self.model.verdicts(situation_of(batch, batch["frames"]), batch["plans"])
