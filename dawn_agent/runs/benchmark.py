"""What `dawn evaluate` asks of a benchmark. Agents, batches, the run folder and resuming are the same for all."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol, Union

from dawn_agent.data.dataset import Clip, Dataset
from dawn_agent.data.nuscenes import NuScenes
from dawn_agent.data.plans import Plans
from dawn_agent.runs.agents import Agent
from dawn_agent.runs.folder import RunFolder
from dawn_agent.runs.progress import Progress

Data = Union[Dataset, NuScenes]


class Benchmark(Protocol):
    """Made from a command's `Options`, whose split and protocols it opens and checks."""

    @property
    def dataset(self) -> Data: ...

    @property
    def clips(self) -> Sequence[Clip]:
        """The scenes that the protocols score."""

    @property
    def about(self) -> dict[str, Any]:
        """The manifest's `protocols`, `labels` and `official_metric_cache`."""

    def resume(self, protocols: Sequence[str]) -> None:
        """Takes on the protocols of an earlier run in the same folder."""

    def read_plans(self, file: Path) -> Plans:
        """A user's file, checked."""

    def check_files(self, agent: Agent, clips: Sequence[Clip]) -> None:
        """Raises if the agent lacks a sensor file for one of these scenes."""

    def score(self, shards: Iterable[list[Clip]], folder: RunFolder, interval: float, progress: Progress) -> Any:
        """Each shard arrives once its plans are in the folder. Returns what `write_results` takes as `scored`."""

    def write_results(self, folder: RunFolder, scored: Any, unplanned: dict[str, str]) -> dict[str, Any]:
        """Writes the tables, and returns the summary. `unplanned` has an error for each scene without a plan."""
