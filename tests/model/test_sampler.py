"""For Gaussian data the best denoiser is linear, and the flow from noise to data is known in closed form."""

import math

import pytest
import torch

from dawn_agent.model.sampler import add_noise, solve

MEAN, SPREAD = 3.0, 0.7
NOISE = torch.linspace(-2, 2, 9, dtype=torch.float64)


def schedule(time):
    alpha = math.exp(-4.975 * time**2 - 0.05 * time)
    return alpha, math.sqrt(1 - alpha**2)


def best_denoiser(x, time):
    alpha, sigma = schedule(time)
    return MEAN + alpha * SPREAD**2 / (alpha**2 * SPREAD**2 + sigma**2) * (x - alpha * MEAN)


def marginal(time):
    """The flow keeps each sample at its quantile."""
    alpha, sigma = schedule(time)
    return alpha * MEAN + math.hypot(alpha * SPREAD, sigma) * NOISE


def error(steps):
    return (solve(best_denoiser, marginal(1.0), steps) - marginal(1e-3)).abs().max().item()


def test_the_sampler_converges_at_second_order():
    assert error(160) < 1e-3
    assert error(80) / error(160) == pytest.approx(4, rel=0.1)


def test_five_steps_are_exact_for_a_single_point():
    times = []
    (first_alpha, first_sigma), (alpha, sigma) = schedule(1.0), schedule(1e-3)
    result = solve(lambda x, time: times.append(time) or x * 0 + MEAN, first_alpha * MEAN + first_sigma * NOISE, 5)
    torch.testing.assert_close(result, alpha * MEAN + sigma * NOISE)
    log_snr = torch.tensor([math.log(alpha / sigma) for alpha, sigma in map(schedule, [*times, 1e-3])])
    assert times[0] == pytest.approx(1)
    assert len(times) == 5
    assert log_snr.diff().std() < 1e-5


def test_training_adds_the_noise_that_the_sampler_removes():
    times = torch.linspace(1e-3, 1, 9, dtype=torch.float64)
    alpha, sigma = torch.tensor([schedule(time) for time in times.tolist()], dtype=torch.float64).T
    torch.testing.assert_close(add_noise(torch.full_like(NOISE, MEAN), NOISE, times), alpha * MEAN + sigma * NOISE)
