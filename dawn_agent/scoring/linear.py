"""Small linear algebra without the BLAS, which in NAVSIM's pinned NumPy multiplies wrongly on some processors."""

import numpy as np


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a[:, :, None] * b).sum(axis=1)


def solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Gauss-Jordan elimination for a positive definite matrix (N, N) and right-hand sides (N, M)."""
    rows = np.hstack([matrix, right]).astype(np.float64)
    for i in range(len(matrix)):
        pivot = rows[i] / rows[i, i]
        rows -= rows[:, i, None] * pivot
        rows[i] = pivot
    return rows[:, len(matrix) :]
