"""Stage 5, beyond the paper: the ranker learns the simulator's sub-scores of a finished planner's own modes."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from dawn_agent.errors import DawnError
from dawn_agent.model.dawn import Dawn
from dawn_agent.model.denoiser import Hypothesis
from dawn_agent.model.motion import to_trajectory
from dawn_agent.model.ranker import SUB_SCORES, expected_pdms
from dawn_agent.training.data import SubScores
from dawn_agent.training.loop import Feed
from dawn_agent.training.objective import DawnObjective, Terms, planning_noise, situation_of
from dawn_agent.training.processes import Machine
from dawn_agent.training.samples import Batch
from dawn_agent.training.settings import Settings

REGRET_SHARPNESS = 20.0  # of the soft choice among modes, by unit of expected PDMS


class Ranking(DawnObjective):
    """The planner is frozen, so its modes are planned and scored once, before the first step."""

    title = "ranker"
    reads = "latents"
    criterion = "ranked_score"

    def __init__(self, model: Dawn, settings: Settings) -> None:
        super().__init__(model, settings, [model.ranker])

    def labelled(self, feed: Feed, sub_scores: SubScores | None, machine: Machine) -> Feed:
        """The feed with each scene's final modes, and the scorer's `SUB_SCORES` and PDMS for each."""
        if sub_scores is None:
            raise DawnError("The ranker learns from NAVSIM's sub-scores, which this dataset does not give.")
        planner, size = self.model.switched(use_ranker=False), self.settings.batch_size

        def label(batch: Batch, tokens: list[str]) -> dict[str, np.ndarray]:
            result = planner(situation_of(batch, batch["frames"]), planning_noise(planner, batch["status"]))
            states, logits = result.states[:, -1].cpu(), result.logits[:, -1].cpu()
            scores = [sub_scores(token, plans) for token, plans in zip(tokens, to_trajectory(states).numpy())]
            truth = np.array([[scene[name] for name in (*SUB_SCORES, "score")] for scene in scores], np.float32)
            return {"states": states.numpy(), "logits": logits.numpy(), "truth": truth.swapaxes(1, 2)}

        return Feed(feed.samples.with_arrays(**feed.by_sample(label, size, machine)), feed.read)

    def forward(self, batch: Batch, progress: float) -> Terms:
        """Sub-scores mostly tell hard scenes from easy ones, so a second term asks for the right choice in each."""
        logits, pdms = self._logits(batch), batch["truth"][..., -1]
        fit = F.binary_cross_entropy_with_logits(logits, batch["truth"][..., :-1])
        choice = torch.softmax(REGRET_SHARPNESS * expected_pdms(logits), 1)
        regret = (pdms.amax(1) - (choice * pdms).sum(1)).mean()
        return {"loss": fit + regret, "sub_scores": fit, "regret": regret}

    def examine(self, batch: Batch) -> Terms:
        pdms = batch["truth"][..., -1]
        by = {
            "confident_score": batch["logits"],
            "ranked_score": expected_pdms(self._logits(batch)),
            "best_score": pdms,
        }
        return {name: pdms.take_along_dim(merit.argmax(1, keepdim=True), 1).mean() for name, merit in by.items()}

    def _logits(self, batch: Batch) -> Tensor:
        return self.model.verdicts(situation_of(batch, batch["frames"]), Hypothesis(batch["states"], batch["logits"]))
