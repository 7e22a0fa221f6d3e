"""Our cache: files of plain arrays, each named by a digest of what it was made from."""

from __future__ import annotations

import hashlib
import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy

from dawn_agent.files import atomic_path

FORMAT = 1  # raise it whenever the same inputs would give other contents
T = TypeVar("T")


def file_digest(path: Path) -> str:
    """Keys follow contents, not paths or dates, so data and cache can both move."""
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()[:32]


@dataclass(frozen=True)
class Cache:
    """Holds dataclasses whose fields are numeric arrays or JSON values. Any number of processes may share it."""

    folder: Path

    def get(self, kind: type[T], key: str, build: Callable[[], T]) -> T:
        """The entry for `key`; built and stored when absent or damaged."""
        path = self.folder / f"v{FORMAT}" / kind.__name__.lower() / key[:2] / f"{key}.bin"
        try:
            stored = path.read_bytes()
        except FileNotFoundError:
            stored = b""
        if stored[:4] == _checksum(key, stored[4:]):
            arrays: dict[str, Any] = safetensors.numpy.load(stored[4:])
            values = json.loads(arrays.pop("json").tobytes())
            return kind(**arrays, **values)
        entry = build()
        body = _serialised(entry)
        with atomic_path(path) as scratch:
            scratch.write_bytes(_checksum(key, body) + body)
        return entry


def _checksum(key: str, body: bytes) -> bytes:
    return zlib.crc32(body, zlib.crc32(key.encode())).to_bytes(4, "little")


def _serialised(entry: Any) -> bytes:
    values = {field.name: getattr(entry, field.name) for field in fields(entry)}
    arrays = {name: np.ascontiguousarray(v) for name, v in values.items() if isinstance(v, np.ndarray)}
    text = json.dumps({name: v for name, v in values.items() if name not in arrays}, separators=(",", ":"))
    return safetensors.numpy.save({**arrays, "json": np.frombuffer(text.encode(), np.uint8)})
