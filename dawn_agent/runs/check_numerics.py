"""Tests the installed NumPy's linear algebra against plain elementwise arithmetic."""

from __future__ import annotations

import numpy as np

from dawn_agent.errors import DawnError, listed

# (rows, inner, columns): the devkit's pose transforms and tracker, NumPy's bug 24903 as reported, and larger ones.
_SHAPES = ((3, 3, 3), (40, 2, 2), (40, 80, 40), (40, 40, 80), (625, 5, 625), (200, 200, 200), (513, 300, 401))
_TOLERANCE = 1e-8


def check_numerics() -> str:
    random, wrong = np.random.default_rng(0), []
    for rows, inner, columns in _SHAPES:
        left, right, probe = (random.normal(size=size) for size in ((rows, inner), (inner, columns), columns))
        expected = _applied(left, _applied(right, probe))
        products = [np.matmul(one, other) for one in _layouts(left) for other in _layouts(right)]
        if not all(_close(_applied(product, probe), expected) for product in products):
            wrong.append(f"a {rows}x{inner} by {inner}x{columns} product")
    for size in (8, 40, 100):
        noise, probe = random.normal(size=(size, size)), random.normal(size=size)
        matrix = noise + noise.T + size * np.eye(size)
        try:
            right_inverse = _close(_applied(np.linalg.pinv(matrix), _applied(matrix, probe)), probe)
        except np.linalg.LinAlgError:
            right_inverse = False
        if not right_inverse:
            wrong.append(f"a {size}x{size} pseudo-inverse")
    if wrong:
        raise DawnError(
            f"NumPy {np.__version__} gets {listed(wrong, 3)} wrong on this processor. Our scorer does not rely on "
            "them, but the devkit's scores and metric caches from here are wrong. Set OPENBLAS_CORETYPE=Haswell or "
            "install a newer NumPy, and make official caches again."
        )
    return f"NumPy {np.__version__} multiplies and inverts matrices correctly on this processor"


def _layouts(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A BLAS has other kernels for transposed operands."""
    return matrix, np.asfortranarray(matrix)


def _applied(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Matrix times vector without the BLAS."""
    return (matrix * vector).sum(1)


def _close(actual: np.ndarray, expected: np.ndarray) -> bool:
    return bool(np.abs(actual - expected).max() <= _TOLERANCE * np.abs(expected).max())
