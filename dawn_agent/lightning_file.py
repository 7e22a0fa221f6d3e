"""The tensors of a Lightning checkpoint, read as data.

`torch.load` runs whatever a file's pickle names, and before torch 2.6 even `weights_only=True` can be made to.
"""

from __future__ import annotations

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dawn_agent.errors import DawnError

_STORAGE_TYPES = {
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "ByteStorage": torch.uint8,
    "LongStorage": torch.int64,
    "BoolStorage": torch.bool,
}


class _Inert(dict):
    """Stands in for every class and function that the pickle names, and only keeps its arguments."""

    def __init__(self, *arguments: Any, **_: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        """Callbacks' and optimisers' state is of no use to a planner."""

    append = extend = __setstate__
    __hash__ = object.__hash__  # type: ignore[assignment]


class _TensorUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _STORAGE_TYPES:
            return _STORAGE_TYPES[name]
        return OrderedDict if (module, name) == ("collections", "OrderedDict") else type("Inert", (_Inert,), {})

    def persistent_load(self, pid: Any) -> Any:
        return pid


def read_state_dict(path: Path) -> dict[str, Tensor]:
    """The `state_dict` entry. Nothing that the file names is imported or called, and optimiser state is not read."""
    try:
        with zipfile.ZipFile(path) as archive:
            folder = archive.namelist()[0].partition("/")[0]
            with archive.open(f"{folder}/data.pkl") as file:
                state = _TensorUnpickler(file).load()["state_dict"]
            return {str(name): _tensor(archive, folder, *record.arguments[:4]) for name, record in state.items()}
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise DawnError(f"{path} is damaged, or is not a Lightning checkpoint ({error!r}).") from error


def _tensor(archive: zipfile.ZipFile, folder: str, storage: Any, offset: int, shape: Any, strides: Any) -> Tensor:
    _, dtype, key, *_ = storage
    values = torch.frombuffer(bytearray(archive.read(f"{folder}/data/{key}")), dtype=dtype)
    return values.as_strided(shape, strides, offset)
