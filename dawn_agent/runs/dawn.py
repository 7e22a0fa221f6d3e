"""DAWN as the agent of a run: one planner on each device."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

from dawn_agent.data.dataset import HISTORY, Clip
from dawn_agent.errors import DawnError
from dawn_agent.planner import Plan, Planner
from dawn_agent.runs.agents import Agent, Planned

_TURN = 8  # consecutive batches that go to one device, so that it can reuse their frames


class Dawn(Agent):
    def __init__(
        self,
        checkpoint_path: str | None = None,
        device: str | list[str] | None = None,
        precision: str | None = None,
        batch_size: int = 32,
        seed: int = 0,
        **switches: Any,
    ) -> None:
        gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
        devices = [device] if isinstance(device, str) else device or gpus or ["cpu"]
        switches = {name: value for name, value in switches.items() if value is not None}
        self.planners = [Planner.load(checkpoint_path, one, precision, seed=seed, **switches) for one in devices]
        self.batch_size = batch_size
        if not isinstance(self.batch_size, int) or self.batch_size < 1:
            raise DawnError(f"agent.batch_size must be a whole number above zero, not {batch_size!r}.")

    @property
    def info(self) -> dict[str, Any]:
        first = self.planners[0]
        return first.info | {"device": first.device.type, "batch_size": self.batch_size}

    def set_horizon(self, poses: int) -> None:
        """A model that plans further gives its first poses."""
        if (planned := self.planners[0].config.poses) < poses:
            raise DawnError(f"This checkpoint plans {planned} poses, and this benchmark needs {poses}.")
        super().set_horizon(poses)

    def files(self, clip: Clip) -> list[Path]:
        return [clip.image(offset) for offset in range(1 - HISTORY, 1)]

    def plan_batches(self, batches: Iterable[Sequence[Clip]]) -> Iterator[list[Planned]]:
        if len(self.planners) == 1:
            yield from _planned(self.planners[0], batches, self.poses)
            return
        batches, turns = iter(batches), list[Future[list[list[Planned]]]]()
        with ThreadPoolExecutor(len(self.planners)) as threads:
            for planner in itertools.cycle(self.planners):
                if len(turns) == len(self.planners):  # the oldest turn is this planner's
                    yield from turns.pop(0).result()
                if not (turn := list(itertools.islice(batches, _TURN))):
                    break
                turns.append(threads.submit(list, _planned(planner, turn, self.poses)))
            for finishing in turns:
                yield from finishing.result()


def _planned(planner: Planner, batches: Iterable[Sequence[Clip]], poses: int) -> Iterator[list[Planned]]:
    for plans in planner.plan_batches([clip.observation() for clip in batch] for batch in batches):
        yield [_arrays(plan, poses) if isinstance(plan, Plan) else plan for plan in plans]


def _arrays(plan: Plan, poses: int) -> Planned:
    modes, rounds = plan.modes[:, :poses], plan.rounds[:, :poses]
    return {"plans": plan.trajectory[:poses], "modes": modes, "confidences": plan.confidences, "rounds": rounds}
