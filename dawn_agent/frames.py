"""Encoding each frame once: consecutive scenes share three of their four frames."""

from __future__ import annotations

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Union

import numpy as np
import torch
from torch import Tensor

from dawn_agent.data.cameras import decode_image, image_bytes, prepare_image

REUSE_BYTES = 256 * 2**20  # 4,096 frames of the paper's latents, more than a NAVSIM log has
MOST_FRAMES = 16384

Frame = Union[Path, np.ndarray]


class Fetched(NamedTuple):
    """A frame that is ready for the model: either its latents were known, or its pixels are prepared."""

    key: bytes
    latents: Tensor | None
    pixels: np.ndarray | None


class FrameLatents:
    """Latents by the content of their frame, the least recently used being dropped first."""

    def __init__(self, encode: Callable[[Tensor], Tensor], image_size: tuple[int, int], capacity: int) -> None:
        self._encode, self._image_size, self._capacity = encode, image_size, capacity
        self._known: OrderedDict[bytes, Tensor] = OrderedDict()
        self._lock = threading.Lock()
        self.encoded = 0  # how many frames have been through the encoder

    def __len__(self) -> int:
        return len(self._known)

    def clear(self) -> None:
        with self._lock:
            self._known.clear()

    def fetch(self, frame: Frame) -> Fetched:
        """Do the part that needs no model, on any thread. A frame seen before is hashed but not decoded."""
        content = np.ascontiguousarray(frame).data if isinstance(frame, np.ndarray) else image_bytes(frame)
        key = hashlib.sha256(content).digest() + str(getattr(frame, "shape", "file")).encode()
        latents = self._recall(key)
        if latents is not None:
            return Fetched(key, latents, None)
        image = frame if isinstance(frame, np.ndarray) else decode_image(bytes(content), frame)
        return Fetched(key, None, prepare_image(image, self._image_size))

    def latents(self, fetched: Fetched) -> Tensor:
        """(L, D). Frames are encoded one at a time: in a batch, the last bits would depend on what else was new."""
        latents = self._recall(fetched.key) if fetched.latents is None else fetched.latents
        if latents is None:
            latents = self._encode(torch.from_numpy(fetched.pixels))
            self.encoded += 1
            with self._lock:
                self._known[fetched.key] = latents
                if len(self._known) > self._capacity:
                    self._known.popitem(last=False)
        return latents

    def _recall(self, key: bytes) -> Tensor | None:
        with self._lock:
            if key in self._known:
                self._known.move_to_end(key)
            return self._known.get(key)
