"""The scoring API: many plans for one scene, with the official numbers."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dawn_agent.data.dataset import Dataset
from dawn_agent.data.plans import INTERVAL, checked_plans
from dawn_agent.errors import DawnError
from dawn_agent.scoring.protocols import protocols_named
from dawn_agent.scoring.rating import rate
from dawn_agent.scoring.scenes import Scenes

_CHUNK = 512  # plans that are simulated together


class Scorer:
    """Scores plans on the scenes of a split. It pickles, and works in forked and spawned processes.

    `split` is a name or a path. `overrides` change it, as in `["scene_filter.max_scenes=100"]`. `folders` may name
    `maps_root` and NAVSIM's other folders. Scenes are prepared on first use, and kept in `cache_dir`.
    """

    def __init__(
        self,
        split: str | Path,
        data_root: str | Path | None = None,
        cache_dir: str | Path | None = None,
        *,
        overrides: Sequence[str] = (),
        **folders: str | Path | None,
    ) -> None:
        self.dataset = Dataset.open(split, overrides, data_root=data_root, cache_dir=cache_dir, **folders)
        self.scenes = Scenes(self.dataset.locations)
        self.tokens = [clip.token for clip in self.dataset.clips]

    def score(
        self, token: str, plans: Any, protocol: str = "v2", *, interval: float = INTERVAL
    ) -> dict[str, np.ndarray]:
        """Plans (K, 8, 3) to each official column (K,), every plan rated as the devkit would rate it alone.

        Poses are the rear axle's (x forward, y left, heading) in m and rad, in the current ego frame, `interval`
        seconds apart and without the present one. Extended comfort needs two scenes, and is left out.
        """
        if token not in self.dataset.by_token:
            raise DawnError(f"The split {self.dataset.split.name} has no scene {token!r}.")
        protocols, plans = protocols_named(str(protocol)), checked_plans(plans, interval)
        scene = self.scenes(self.dataset.by_token[token])
        chunks = [
            rate(scene, plans[start : start + _CHUNK], interval, protocols)[0][0].columns
            for start in range(0, max(len(plans), 1), _CHUNK)
        ]
        return {column: np.concatenate([chunk[column] for chunk in chunks]) for column in chunks[0]}
