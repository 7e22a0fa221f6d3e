"""What a run asks of a planner, and the two baselines that need no model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Union

import numpy as np

from dawn_agent.data.dataset import Clip
from dawn_agent.data.plans import INTERVAL, POSES
from dawn_agent.errors import DawnError

Planned = Union[dict[str, np.ndarray], DawnError]  # one scene's rows of plans.npz: "plans" (P, 3) and any others


class Agent:
    """The `_target_` of a file in navsim_configs/agent, whose other keys are the constructor's arguments."""

    batch_size = 256
    poses = POSES  # of each plan

    @property
    def info(self) -> dict[str, Any]:
        """Everything that decides the plans, as JSON values. Its "labels" are shown with every result."""
        return {}

    def set_horizon(self, poses: int) -> None:
        """Asks for plans of so many poses. Raises if the agent cannot plan that far."""
        self.poses = poses

    def files(self, clip: Clip) -> list[Path]:
        """The sensor files that planning a scene reads, so that missing ones are named before work starts."""
        return []

    def adopt_sampling(self, clips: Sequence[Clip]) -> float:
        """The seconds between the poses of its plans, which it may learn by planning one of these scenes."""
        return INTERVAL

    def plan(self, clip: Clip) -> dict[str, np.ndarray]:
        raise NotImplementedError

    def plan_batches(self, batches: Iterable[Sequence[Clip]]) -> Iterator[list[Planned]]:
        """A scene that cannot be planned has its error in its place."""

        def attempt(clip: Clip) -> Planned:
            try:
                return self.plan(clip)
            except DawnError as error:
                return error

        return ([attempt(clip) for clip in batch] for batch in batches)


class ConstantVelocity(Agent):
    """Straight ahead at the present speed, in float32 like NAVSIM's."""

    def plan(self, clip: Clip) -> dict[str, np.ndarray]:
        speed = (clip.log.dynamics[clip.frame, :2] ** 2).sum() ** 0.5
        poses = np.zeros((self.poses, 3), np.float32)
        poses[:, 0] = np.arange(1, self.poses + 1) * INTERVAL * float(speed)
        return {"plans": poses}


class Human(Agent):
    """The logged future."""

    def plan(self, clip: Clip) -> dict[str, np.ndarray]:
        if clip.synthetic or clip.future < self.poses:
            raise DawnError(f"The scene {clip.token} has no logged future of {self.poses} poses.")
        return {"plans": clip.poses(1, self.poses)}
