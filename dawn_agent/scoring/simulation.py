"""Drives plans as the devkit does: resampled to 10 Hz, followed by its tracker, on a kinematic bicycle."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from dawn_agent.scoring.boxes import store, wrap
from dawn_agent.scoring.jit import inner, kernel
from dawn_agent.scoring.linear import product, solve
from dawn_agent.scoring.polylines import pose_at
from dawn_agent.scoring.vehicle import AX, COS, HEADING, SIN, STATE, STEP, STEPS, VX, WHEELBASE, YAW_RATE, X, Y

_FITS, _HORIZON = STEPS - 1, 10  # fitted speeds and curvatures; steps that the tracker looks ahead
_TICK = 100_000 * 1e-6  # the bicycle's step, one bit short of 0.1 s
_STOPPED, _MOST_STEERING = 0.2, math.pi / 3


def clock(start: int, count: int, interval: float) -> np.ndarray:
    """(count,) times in µs from `start`. The devkit takes them through float seconds, so some fall 1 µs early."""
    return np.trunc((np.arange(count) * interval + start * 1e-6) * 1e6) - start


def sampled_plans(plans: np.ndarray, interval: float, ego: np.ndarray, start: int) -> np.ndarray:
    """Plans (K, P, 3) in the frame of the state `ego`, at time `start` µs, as (K, STEPS, 3) world poses."""
    knots = clock(start, plans.shape[1] + 1, interval)
    knots[0] = 0
    return resampled(_placed(plans, ego), knots, clock(start, STEPS, STEP))


def sampled_paths(paths: np.ndarray, start: int) -> np.ndarray:
    """World poses (K, P, 3) that begin at `start` and are exactly 0.1 s apart, on the simulation's clock."""
    return resampled(paths, np.arange(paths.shape[1]) * 1e5, clock(start, STEPS, STEP))


def simulate(poses: np.ndarray, ego: np.ndarray) -> np.ndarray:
    """States (K, STEPS, STATE) from following world poses (K, STEPS or more, 3). `ego` is the first seven columns."""
    return _drive(poses, ego, _speed_fit())


@kernel
def _placed(plans: np.ndarray, ego: np.ndarray) -> np.ndarray:
    world = np.empty((len(plans), plans.shape[1] + 1, 3))
    cos, sin = math.cos(ego[HEADING]), math.sin(ego[HEADING])
    for k in range(len(plans)):
        store(world[k, 0], (ego[X], ego[Y], ego[HEADING]))
        for i in range(plans.shape[1]):
            x, y, heading = plans[k, i, 0], plans[k, i, 1], plans[k, i, 2]
            pose = x * cos - y * sin + ego[X], x * sin + y * cos + ego[Y], wrap(heading + ego[HEADING])
            store(world[k, i + 1], pose)
    return world


@kernel
def resampled(poses: np.ndarray, knots: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Poses (K, P, 3) at `knots`, interpolated to `times`. A short path holds its last pose."""
    samples = np.empty((len(poses), len(times), 3))
    for k in range(len(poses)):
        for i in range(len(times)):
            store(samples[k, i], pose_at(poses[k], knots, times[i]))
    return samples


@cache
def _speed_fit() -> np.ndarray:
    """(_FITS, _FITS): row i is what a unit displacement in step i adds to the fitted speeds.

    The devkit means to penalise jerk, but one assignment overwrites another: it penalises the first 37
    accelerations, and only the last difference.
    """
    identity = np.eye(_FITS)
    accelerations = np.diff(identity, axis=0) / STEP
    penalised = np.vstack([accelerations[:-2], accelerations[-1] - accelerations[-2]])
    return solve(STEP**2 * identity + 1e-4 * product(penalised.T, penalised), STEP * identity).T.copy()


@inner
def _fit_curvatures(poses: np.ndarray, speeds: np.ndarray, curvatures: np.ndarray, excess: np.ndarray) -> None:
    """Least squares on the turns, with rates penalised by 1e-2 and the first curvature by 1e-10.

    The system is tridiagonal. Keeping each pivot's excess over the coupling loses no digits at a standstill.
    """
    coupling = 1e-2 / STEP**2
    carried, right = 1e-10, 0.0
    for i in range(_FITS):
        travel = speeds[i] * STEP
        excess[i] = travel**2 + carried
        curvatures[i] = travel * wrap(poses[i + 1, 2] - poses[i, 2]) + right
        share = coupling / (excess[i] + coupling)
        carried, right = share * excess[i], share * curvatures[i]
    curvatures[-1] /= excess[-1]
    for i in range(_FITS - 2, -1, -1):
        curvatures[i] = (curvatures[i] + coupling * curvatures[i + 1]) / (excess[i] + coupling)


@inner
def _steering_rate(
    offset: float, error: float, steering: float, speed: float, acceleration: float, curvatures: np.ndarray
) -> float:
    """The constant rate that minimises offset² + 10 heading error² + rate² after a linearised rollout."""
    offset_gain = error_gain = steering_gain = 0.0
    for i in range(_HORIZON):
        travel = (speed + i * acceleration * STEP) * STEP
        offset += travel * error
        error += travel * (steering * (1 / WHEELBASE) - curvatures[min(i, len(curvatures) - 1)])
        offset_gain += travel * error_gain
        error_gain += travel * steering_gain * (1 / WHEELBASE)
        steering_gain += STEP
    return -(offset_gain * offset + 10 * error_gain * wrap(error)) / (offset_gain**2 + 10 * error_gain**2 + 1)


@kernel
def _drive(poses: np.ndarray, ego: np.ndarray, speed_fit: np.ndarray) -> np.ndarray:
    states = np.zeros((len(poses), STEPS, STATE))
    speeds, curvatures, scratch = np.empty(_FITS), np.empty(_FITS), np.empty(_FITS)
    directions = np.empty((_FITS, 2))
    for k in range(len(poses)):
        path = poses[k]
        for j in range(_FITS):
            speeds[j] = 0.0
        for i in range(_FITS):  # speed is displacement along the supplied heading
            cos, sin = math.cos(path[i, 2]), math.sin(path[i, 2])
            store(directions[i], (cos, sin))
            travel = (path[i + 1, 0] - path[i, 0]) * cos + (path[i + 1, 1] - path[i, 1]) * sin
            for j in range(_FITS):
                speeds[j] += speed_fit[i, j] * travel
        _fit_curvatures(path, speeds, curvatures, scratch)

        for column in range(len(ego)):
            states[k, 0, column] = ego[column]
        states[k, 0, COS], states[k, 0, SIN] = math.cos(ego[HEADING]), math.sin(ego[HEADING])
        steering = 0.0  # even in mid-turn
        for i in range(_FITS):
            old = states[k, i]
            speed, target = old[VX], speeds[min(i + _HORIZON, _FITS - 1)]
            if target <= _STOPPED and speed <= _STOPPED:
                command, rate = 0.5 * (target - speed), 0.0
            else:
                command = 10 / 11 * (target - speed)
                offset = (old[Y] - path[i, 1]) * directions[i, 0] - (old[X] - path[i, 0]) * directions[i, 1]
                error = wrap(old[HEADING] - path[i, 2])
                rate = _steering_rate(offset, error, steering, speed, command, curvatures[i:])
            # The pose moves with the old speed and steering, the speed with the new acceleration.
            acceleration = _TICK / (_TICK + 0.2) * (command - old[AX]) + old[AX]
            steering = min(max(steering + _TICK / (_TICK + 0.05) * _TICK * rate, -_MOST_STEERING), _MOST_STEERING)
            x, y = old[X] + speed * old[COS] * _TICK, old[Y] + speed * old[SIN] * _TICK
            heading = wrap(old[HEADING] + old[YAW_RATE] * _TICK)
            speed += acceleration * _TICK
            yaw_rate = speed * math.tan(steering) / WHEELBASE
            motion = speed, 0.0, acceleration, 0.0, yaw_rate, (yaw_rate - old[YAW_RATE]) / _TICK
            store(states[k, i + 1], (x, y, heading) + motion + (math.cos(heading), math.sin(heading)))  # noqa: RUF005
    return states
