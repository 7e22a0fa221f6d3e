"""The variance-preserving noise schedule, and DPM-Solver++ (second order, multistep) to reverse it."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Tensor

BETA_START, BETA_END = 0.1, 20.0
FIRST_TIME = 1e-3  # time runs from here, almost clean, to 1, almost pure noise
_QUADRATIC, _LINEAR = (BETA_END - BETA_START) / 4, BETA_START / 2


def _log_alpha(time: Tensor | float) -> Tensor | float:
    return -_QUADRATIC * time**2 - _LINEAR * time


def add_noise(clean: Tensor, noise: Tensor, time: Tensor) -> Tensor:
    """Diffuse samples (B, ...) to their times (B,)."""
    log_alpha = torch.as_tensor(_log_alpha(time)).view(-1, *[1] * (clean.dim() - 1))
    return log_alpha.exp() * clean + (-torch.expm1(2 * log_alpha)).sqrt() * noise


def log_snr(time: float) -> float:
    """λ = log(α / σ)."""
    log_alpha = float(_log_alpha(time))
    return log_alpha - 0.5 * math.log(-math.expm1(2 * log_alpha))


def alpha_sigma(level: float) -> tuple[float, float]:
    """The shares of signal and noise at a log-SNR."""
    return (1 + math.exp(-2 * level)) ** -0.5, (1 + math.exp(2 * level)) ** -0.5


def _time(level: float) -> float:
    log_alpha = -0.5 * math.log1p(math.exp(-2 * level))
    return (math.sqrt(_LINEAR**2 - 4 * _QUADRATIC * log_alpha) - _LINEAR) / (2 * _QUADRATIC)


def solve(predict_clean: Callable[[Tensor, float], Tensor], noise: Tensor, steps: int) -> Tensor:
    """Carry noise from time 1 to FIRST_TIME in steps of equal log-SNR, with one prediction a step."""
    start = log_snr(1.0)
    stride = (log_snr(FIRST_TIME) - start) / steps
    x, previous = noise, None
    for step in range(steps):
        level = start + step * stride
        clean = estimate = predict_clean(x, _time(level))
        # With few steps, a second-order last step overshoots.
        if previous is not None and (steps >= 10 or step < steps - 1):
            estimate = 1.5 * clean - 0.5 * previous
        (_, sigma), (next_alpha, next_sigma) = alpha_sigma(level), alpha_sigma(level + stride)
        x = next_sigma / sigma * x - next_alpha * math.expm1(-stride) * estimate
        previous = clean
    return x
