"""The paper's ablations, and the checks that a model really sees and foresees, measured on one split."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from dawn_agent.model.dawn import Dawn
from dawn_agent.model.motion import to_trajectory
from dawn_agent.training.data import Pdms
from dawn_agent.training.diagnostics import rollout_errors
from dawn_agent.training.loop import Feed
from dawn_agent.training.objective import future_of, planning_noise, situation_of
from dawn_agent.training.processes import Machine
from dawn_agent.training.samples import Batch

BATCH = 32


class Ablation(NamedTuple):
    title: str
    switches: dict[str, Any]
    paper: float  # its PDMS on navtest, at 256x256


PAPER_FULL = 87.9
ABLATIONS = {
    "no_predictor": Ablation("No predictor", {"use_predictor": False}, 82.8),
    **{
        f"rounds_{n}": Ablation(f"{n} round{'s' * (n > 1)}", {"rounds": n}, paper)
        for n, paper in enumerate((85.2, 86.4, 86.9, 87.9, 87.2, 86.9), 1)
    },
    "no_world_to_action": Ablation("No world→action", {"world_to_action": False}, 81.6),
    "no_action_to_world": Ablation("No action→world", {"action_to_world": False}, 84.9),
    **{
        f"rollout_{s}s": Ablation(f"Rollout of {s} s", {"rollout_steps": 2 * s}, paper)
        for s, paper in enumerate((82.8, 84.7, 87.3, 87.5, 87.9))
    },
    **{
        f"rollout_{s}s_no_interaction": Ablation(
            f"Rollout of {s} s, no interaction", {"rollout_steps": 2 * s, "interaction": False}, paper
        )
        for s, paper in enumerate((83.9, 84.3, 84.6, 85.2), 1)
    },
}


@dataclass(frozen=True)
class Bench:
    """Test scenes with their stored latents. Every result is an array whose first axis is the scene."""

    feed: Feed
    pdms: Pdms
    machine: Machine

    def scores(self, model: Dawn, other_images: bool = False) -> np.ndarray:
        """With `other_images`, each scene is planned from the frames of a distant one."""

        def score(batch: Batch, tokens: list[str]) -> Mapping[str, Any]:
            seen = {**batch, "index": batch["index"].roll(len(tokens) // 2, 0)} if other_images else batch
            result = model(situation_of(seen, batch["frames"]), planning_noise(model, batch["status"]))
            return {"score": self.pdms(tokens, _array(result.chosen()[:, -1]))}

        return self.feed.by_sample(score, BATCH, self.machine)["score"]

    def best_modes(self, model: Dawn) -> np.ndarray:
        """The score of whichever mode the scorer likes best: what a perfect ranker would reach."""

        def score(batch: Batch, tokens: list[str]) -> Mapping[str, Any]:
            result = model(situation_of(batch, batch["frames"]), planning_noise(model, batch["status"]))
            modes = _array(to_trajectory(result.states[:, -1]))
            return {"score": [self.pdms.sub_scores(*scene)["score"].max() for scene in zip(tokens, modes)]}

        return self.feed.by_sample(score, BATCH, self.machine)["score"]

    def world(self, model: Dawn) -> dict[str, np.ndarray]:
        """`rollout_errors` (N, S), where the future image is `present`, and the present `latents` (N, L, D)."""

        def measure(batch: Batch, tokens: list[str]) -> Mapping[str, Any]:
            situation, future = situation_of(batch, batch["frames"]), future_of(batch, batch["frames"])
            errors = {name: _array(x) for name, x in rollout_errors(model, situation, future).items()}
            return {**errors, "present": future.present.cpu().numpy(), "latents": _array(situation.latents[:, -1])}

        return self.feed.by_sample(measure, BATCH, self.machine)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.float().cpu().numpy()
