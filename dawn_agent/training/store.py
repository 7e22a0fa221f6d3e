"""A frame's prepared pixels or its latents, made once and kept in the cache under the frame's contents."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from dawn_agent.checkpoint import weights_hash
from dawn_agent.data.cache import Cache, file_digest
from dawn_agent.data.cameras import prepare_image, read_image
from dawn_agent.errors import DawnError
from dawn_agent.model.dawn import Dawn
from dawn_agent.training.processes import Machine

THREADS = 4  # that read and decode
CHUNK = 1024  # frames between two lines of progress
MEMORY_BYTES = 256 * 2**20  # of latents that one reader keeps at hand
T = TypeVar("T")


@dataclass(frozen=True)
class Pixels:
    values: np.ndarray  # (H, W, 3) RGB uint8


@dataclass(frozen=True)
class Latents:
    values: np.ndarray  # (L, D) float16; they are normalised, so none exceeds the root of D


class FrameStore:
    """Gives frames by their number in `files`. It holds no model, so loader processes can have copies."""

    def __init__(self, files: Sequence[Path], size: tuple[int, int], machine: Machine) -> None:
        self.files, self.size, self.cache = files, size, Cache(machine.cache_dir)
        self.digests = machine.share_out(partial(_threaded, file_digest), files)
        self._keep_pixels, self._weights = machine.store_pixels, ""
        self._at_hand: dict[int, np.ndarray] = {}

    def pixels(self, number: int) -> np.ndarray:
        def prepare() -> Pixels:
            return Pixels(prepare_image(read_image(self.files[number]), self.size))

        return (self.cache.get(Pixels, self._key(number, ""), prepare) if self._keep_pixels else prepare()).values

    def latents(self, number: int) -> np.ndarray:
        """Of the model that last filled the store."""

        def lost() -> Latents:
            raise DawnError(f"Latents were removed from {self.cache.folder} during training. Run again to resume.")

        if (values := self._at_hand.get(number)) is None:
            values = self.cache.get(Latents, self._key(number, self._weights), lost).values
            if len(self._at_hand) * values.nbytes < MEMORY_BYTES:
                self._at_hand[number] = values
        return values

    def fill(self, model: Dawn, machine: Machine) -> int:
        """Encode the frames that these weights have not met, and return their number.

        Each is encoded alone, so that its last bits do not depend on where an earlier run was stopped.
        """
        self._weights = weights_hash(model.encoder) + weights_hash(model.resampler) + machine.precision
        self._weights += f"{model.config.encoder}{model.config.resampler}"  # the weights do not show the heads
        self._at_hand.clear()
        one_at_a_time = threading.Lock()

        def ensure(number: int) -> bool:
            made = []

            def encode() -> Latents:
                pixels = torch.from_numpy(self.pixels(number).copy()).to(machine.fabric.device)
                with one_at_a_time, torch.inference_mode(), machine.autocast():
                    made.append(number)
                    return Latents(model.encode(pixels).half().cpu().numpy())

            self.cache.get(Latents, self._key(number, self._weights), encode)
            return bool(made)

        distinct = list({digest: number for number, digest in enumerate(self.digests)}.values())
        chunk, encoded = max(CHUNK, len(distinct) // 10 + 1), 0
        for start in range(0, len(distinct), chunk):
            encoded += sum(machine.share_out(partial(_threaded, ensure), distinct[start : start + chunk]))
            if encoded and start + chunk < len(distinct):
                machine.say(f"  latent store: {start + chunk:,} of {len(distinct):,} frames")
        return encoded

    def _key(self, number: int, weights: str) -> str:
        return hashlib.sha256(f"{self.digests[number]}{self.size}{weights}".encode()).hexdigest()[:32]


def _threaded(function: Callable[..., T], items: Sequence[object]) -> list[T]:
    if torch.get_num_threads() == 1 and not torch.cuda.is_available():
        return [function(item) for item in items]
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(function, items))
