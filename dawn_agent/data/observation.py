"""What a planner may see of a scene."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Observation:
    """The past and present of one scene. Poses are rear-axle (x forward, y left, yaw) in the current ego frame."""

    frames: Sequence[Path | np.ndarray]  # four front-camera images, oldest first: files or (H, W, 3) RGB uint8
    history: np.ndarray  # (4, 3) m and rad, 0.5 s apart; the last row is zero
    velocity: np.ndarray  # (2,) m/s
    acceleration: np.ndarray  # (2,) m/s²
    command: np.ndarray  # (4,) one-hot: left, straight, right, unknown
