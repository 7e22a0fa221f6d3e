"""What training learns from, as arrays, and the batches that each step takes of them."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from dawn_agent.data.observation import Observation
from dawn_agent.errors import DawnError, listed
from dawn_agent.inputs import ego_arrays
from dawn_agent.model.config import FRAMES

MISSING = -1  # in place of a frame's number
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png")
Batch = dict[str, Tensor]


class Example(Protocol):
    """All that training asks of a scene. `dawn_agent.data.dataset.Clip` is one."""

    @property
    def token(self) -> str: ...

    @property
    def future(self) -> int:
        """How many frames follow the present one."""

    def observation(self) -> Observation: ...

    def image(self, offset: int) -> Path:
        """The front camera's file, `offset` frames from now. Future ones may not exist."""

    def poses(self, first: int, last: int) -> np.ndarray:
        """(last - first + 1, 3) logged poses at these offsets from now, in the current ego frame."""


@dataclass(frozen=True)
class Samples:
    """N samples in the order of their logs, so that neighbours share frames."""

    tokens: list[str]
    files: list[Path]  # every frame once
    frames: np.ndarray  # (N, T + S) numbers in `files` of the observed and future frames, or MISSING
    arrays: dict[str, np.ndarray]  # (N, ...) each; of scenes: history (T, 3), status (8,), trajectory (P or more, 3)

    @classmethod
    def of_scenes(cls, scenes: Sequence[Example], poses: int, future_frames: int, blind: bool = False) -> Samples:
        """Scenes with at least `poses` logged poses, and as many of `future_frames` images as exist."""
        if short := [scene.token for scene in scenes if scene.future < poses]:
            raise DawnError(f"Training needs {poses} future poses, which these scenes lack: {listed(short)}.")
        logged = max(poses, min(future_frames, *(scene.future for scene in scenes)))
        numbers: dict[Path, int] = {}
        exists = lru_cache(None)(Path.is_file)
        frames = np.full((len(scenes), 0 if blind else FRAMES + future_frames), MISSING)
        absent: dict[Path, None] = {}
        for row, scene in zip(frames, [] if blind else scenes):
            for column, offset in enumerate(range(1 - FRAMES, min(future_frames, logged) + 1)):
                if exists(path := scene.image(offset)):
                    row[column] = numbers.setdefault(path, len(numbers))
                elif offset <= 0:
                    absent[path] = None
        if absent:
            raise DawnError(f"{len(absent)} observed images are missing: {listed(absent, 3)}. Check the download.")
        history, status = map(np.stack, zip(*(ego_arrays(scene.observation()) for scene in scenes)))
        trajectory = np.array([scene.poses(1, logged) for scene in scenes], np.float32)
        arrays = {"history": history, "status": status, "trajectory": trajectory}
        return cls([scene.token for scene in scenes], list(numbers), frames, arrays)

    @classmethod
    def of_videos(cls, folder: Path) -> Samples:
        """Every window of T frames in the folders under `folder`. Numbers in names sort by value: 2 before 10."""
        images = [path for path in folder.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES and path.name[0] != "."]
        files = sorted(images, key=lambda path: (path.parent, _by_value(path.stem), path.name))
        starts = [i for i in range(len(files) - FRAMES + 1) if files[i].parent == files[i + FRAMES - 1].parent]
        if not starts:
            raise DawnError(f"No folder under {folder} holds a sequence of {FRAMES} or more JPEG or PNG frames.")
        tokens = [str(files[start].relative_to(folder)) for start in starts]
        return cls(tokens, files, np.add.outer(starts, np.arange(FRAMES)), {})

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def future_share(self) -> float:
        """Of the future images that the world loss could use, those that exist."""
        return float((self.frames[:, FRAMES:] != MISSING).mean())

    def with_arrays(self, **arrays: np.ndarray) -> Samples:
        return replace(self, arrays={**self.arrays, **arrays})

    def digest(self, frame_keys: Sequence[str]) -> str:
        digest = hashlib.sha256(" ".join([*self.tokens, *frame_keys]).encode())
        for array in (self.frames, *self.arrays.values()):
            digest.update(array.tobytes())
        return digest.hexdigest()

    def batch(self, rows: np.ndarray, read: Callable[[int], np.ndarray]) -> Batch:
        """The rows' arrays, with each frame once: `frames[index]` is (B, T + S, ...), valid where `present`."""
        batch = {name: array[rows] for name, array in self.arrays.items()}
        if self.files:
            numbers = self.frames[rows]
            present = numbers != MISSING
            distinct, index = np.unique(np.where(present, numbers, numbers[:, :1]), return_inverse=True)
            frames = np.stack([read(number) for number in distinct.tolist()])
            batch.update(frames=frames, index=index.reshape(numbers.shape), present=present)
        return {name: torch.from_numpy(array) for name, array in batch.items()}


def _by_value(name: str) -> list[tuple[int, str]]:
    return [(int(digits or 0), text) for text, digits in re.findall(r"(\D*)(\d*)", name)]


class Batches(torch.utils.data.Dataset):
    """Batch k of an endless shuffled stream. It depends on k alone, so a run can resume anywhere.

    Samples are shuffled in runs of `run` neighbours, whose shared frames are then encoded once.
    """

    def __init__(self, samples: Samples, read: Callable[[int], np.ndarray], size: int, run: int, seed: int) -> None:
        self.samples, self.read, self.size, self.run, self.seed = samples, read, size, run, seed
        self._epoch, self._order = -1, np.empty(0, int)

    def __getitem__(self, number: int) -> Batch:
        return self.samples.batch(self.rows(number), self.read)

    def rows(self, number: int) -> np.ndarray:
        epochs, places = np.divmod(number * self.size + np.arange(self.size), len(self.samples))
        return np.concatenate([self._shuffled(epoch)[places[epochs == epoch]] for epoch in np.unique(epochs).tolist()])

    def _shuffled(self, epoch: int) -> np.ndarray:
        if epoch != self._epoch:
            generator = np.random.default_rng([self.seed, epoch])
            runs = (np.arange(len(self.samples)) + generator.integers(self.run)) // self.run
            self._epoch, self._order = epoch, np.argsort(generator.permutation(runs[-1] + 1)[runs], kind="stable")
        return self._order
