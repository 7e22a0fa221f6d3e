"""Training the blind baseline, with NAVSIM's loss."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from torch.nn import functional as F

from dawn_agent.ego_status_mlp import EgoStatusMlp, save_mlp
from dawn_agent.training.objective import Objective, Terms
from dawn_agent.training.samples import Batch
from dawn_agent.training.settings import Settings


class Imitation(Objective):
    """The last step is kept, not the best by PDMS: a network that has not yet learned to move can score higher."""

    title = "Ego status MLP"

    def __init__(self, network: EgoStatusMlp, settings: Settings) -> None:
        super().__init__(settings)
        self.network = network

    def forward(self, batch: Batch, progress: float) -> Terms:
        return {"loss": F.l1_loss(self.network(batch["status"]).float(), batch["trajectory"])}

    def examine(self, batch: Batch) -> Terms:
        return {**self(batch, 1.0), "plans": self.network(batch["status"])}

    def save(self, path: Path, labels: Sequence[str]) -> None:
        save_mlp(path, self.network, labels)
