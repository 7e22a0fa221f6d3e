"""Writes pickles that NAVSIM can load, whatever is installed here.

The standard pickler names `numpy._core` under NumPy 2, which NAVSIM's NumPy 1.23.4 lacks, and it can only name classes
that it can import. This one emits protocol 4 itself, so equal contents give equal bytes on every version.
"""

from __future__ import annotations

import pickle
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dawn_agent.files import atomic_path


@dataclass(frozen=True)
class Instance:
    """Loads as an object of the class `name` ("package.module.Class") with these attributes; no constructor runs."""

    name: str
    attributes: dict[str, Any]
    slots: bool = False  # whether the class keeps them in __slots__


@dataclass(frozen=True)
class Call:
    """Loads as the result of calling `name` with `args`. An enum member is a call of its class with its value."""

    name: str
    args: tuple[Any, ...]


def pickled(value: Any) -> bytes:
    """Takes None, bools, numbers, text, bytes, lists, tuples, dicts, numeric or text arrays, `Instance` and `Call`.

    NumPy scalars load as Python's. An object that occurs twice is stored once; none may contain itself.
    """
    writer = _Writer()
    writer.write(value)
    return pickle.PROTO + b"\x04" + bytes(writer.out) + pickle.STOP


def write_pickle(path: Path, value: Any) -> None:
    contents = pickled(value)
    with atomic_path(path) as scratch:
        scratch.write_bytes(contents)


class _Writer:
    def __init__(self) -> None:
        self.out = bytearray()
        self._memo: dict[Any, tuple[int, Any]] = {}  # holds each object, so that its id is not reused

    def write(self, value: Any) -> None:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None:
            self.out += pickle.NONE
        elif isinstance(value, bool):
            self.out += pickle.NEWTRUE if value else pickle.NEWFALSE
        elif isinstance(value, int):
            size = value.bit_length() // 8 + 1
            self.out += pickle.LONG1 + bytes([size]) + value.to_bytes(size, "little", signed=True)
        elif isinstance(value, float):
            self.out += pickle.BINFLOAT + struct.pack(">d", value)
        elif isinstance(value, bytes):
            self.out += pickle.BINBYTES + struct.pack("<I", len(value)) + value
        elif isinstance(value, tuple):
            self._items(pickle.MARK, value, pickle.TUPLE)
        else:
            key = value if isinstance(value, (str, np.dtype)) else id(value)
            if (known := self._memo.get((type(value), key))) is not None:
                self.out += pickle.LONG_BINGET + struct.pack("<I", known[0])
            else:
                self._object(value)
                self._memo[type(value), key] = len(self._memo), value
                self.out += pickle.MEMOIZE

    def _object(self, value: Any) -> None:
        if isinstance(value, str):
            encoded = value.encode("utf-8", "surrogatepass")
            self.out += pickle.BINUNICODE + struct.pack("<I", len(encoded)) + encoded
        elif isinstance(value, list):
            self._items(pickle.EMPTY_LIST + pickle.MARK, value, pickle.APPENDS)
        elif isinstance(value, dict):
            self._items(pickle.EMPTY_DICT + pickle.MARK, [x for item in value.items() for x in item], pickle.SETITEMS)
        elif isinstance(value, Call):
            self._name(value.name)
            self._items(b"", [value.args], pickle.REDUCE)
        elif isinstance(value, Instance):
            self._name(value.name)
            state = (None, value.attributes) if value.slots else value.attributes
            self._items(pickle.EMPTY_TUPLE + pickle.NEWOBJ, [state], pickle.BUILD)
        elif isinstance(value, np.dtype) and value.kind in "biufU":
            self._object(Call("numpy.dtype", (value.str,)))
        elif isinstance(value, np.ndarray):
            self._name("numpy.core.multiarray._reconstruct")
            self._name("numpy.ndarray")
            self._items(b"", [(0,), b"b"], pickle.TUPLE3 + pickle.REDUCE)
            self._items(b"", [(1, value.shape, value.dtype, False, value.tobytes())], pickle.BUILD)
        else:
            raise TypeError(f"Cannot write {value!r} into a portable pickle.")

    def _name(self, name: str) -> None:
        self._items(b"", name.rsplit(".", 1), pickle.STACK_GLOBAL)

    def _items(self, before: bytes, items: Any, after: bytes) -> None:
        self.out += before
        for item in items:
            self.write(item)
        self.out += after
