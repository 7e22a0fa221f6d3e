"""How the scoring code is compiled: float64, no fast math, cached on disk."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from dawn_agent.data.locations import user_cache

F = TypeVar("F", bound=Callable[..., Any])
_CONFIG: Any = numba.config


def _cache_folder() -> str:
    """Numba notices a change only in a kernel's own file, so the folder is named after all the compiled files."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
    digest = hashlib.sha256(b"".join(source for source in sources if b"scoring.jit import" in source)).hexdigest()
    return str(Path(_CONFIG.CACHE_DIR or user_cache() / "kernels", digest[:16]))


_FOLDER = _cache_folder()


def kernel(function: F) -> F:
    """An entry point that Python calls."""
    previous, _CONFIG.CACHE_DIR = _CONFIG.CACHE_DIR, _FOLDER
    try:
        return cast(F, numba.njit(cache=True, error_model="numpy")(function))
    finally:
        _CONFIG.CACHE_DIR = previous


def inner(function: F) -> F:
    """A part of kernels. It may not allocate, and in return counts no references."""
    return register_jitable(_nrt=False, error_model="numpy")(function)


def inline(function: F) -> F:
    """An `inner` function on the hottest paths, where passing arrays to it would cost more than its work."""
    return register_jitable(_nrt=False, error_model="numpy", forceinline=True)(function)
