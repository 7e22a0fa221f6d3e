"""Checking what a caller gives the planner."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from dawn_agent.data.observation import Observation
from dawn_agent.errors import DawnError
from dawn_agent.frames import Frame
from dawn_agent.model.config import FRAMES

ORIGIN_TOLERANCE = 0.01  # m and rad


def numbers(name: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A finite float32 array of the given shape."""
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(value).astype(np.float32, casting="same_kind")
    except (TypeError, ValueError, RuntimeError) as error:
        raise DawnError(f"{name} must be an array of numbers with shape {shape}.") from error
    if array.shape != shape:
        raise DawnError(f"{name} must have shape {shape}, not {array.shape}.")
    if not np.isfinite(array).all():
        raise DawnError(f"{name} holds NaN or infinity.")
    return array


def checked_seed(seed: Any) -> int:
    if not isinstance(seed, (int, np.integer)) or not 0 <= seed < 2**63:
        raise DawnError(f"The seed must be a whole number from 0, not {seed!r}.")
    return int(seed)


def checked_frame(frame: Any) -> Frame:
    if isinstance(frame, (str, os.PathLike)):
        return Path(frame)
    image = np.asarray(frame)
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise DawnError(f"A frame must be a file or an (H, W, 3) RGB uint8 image, not {image.shape} {image.dtype}.")
    return image


def checked_frames(frames: Any) -> list[Frame]:
    if isinstance(frames, str) or not hasattr(frames, "__len__") or len(frames) != FRAMES:
        raise DawnError(f"frames must be a sequence of {FRAMES} images, oldest first.")
    return [checked_frame(frame) for frame in frames]


def ego_arrays(observation: Observation) -> tuple[np.ndarray, np.ndarray]:
    """The model's `history` (4, 3) and `status` (8,) for a scene."""
    history = numbers("history", observation.history, (FRAMES, 3))
    if np.abs(history[-1]).max() > ORIGIN_TOLERANCE:
        raise DawnError(f"history must be in the current ego frame, oldest first: it ends at {history[-1]}, not 0.")
    command = numbers("command", observation.command, (4,))
    if sorted(command) != [0, 0, 0, 1]:
        raise DawnError(f"command must be one-hot over left, straight, right and unknown, not {command}.")
    kinematics = [numbers(name, getattr(observation, name), (2,)) for name in ("velocity", "acceleration")]
    return history, np.concatenate([command, *kinematics])
