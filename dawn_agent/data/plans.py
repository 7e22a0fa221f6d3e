"""Plans as users hand them in: arrays, `plans.npz` files and NAVSIM's submission pickles."""

from __future__ import annotations

import math
import zipfile
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dawn_agent.data.logs import expecting
from dawn_agent.data.pickles import MAX_BYTES, load_pickle
from dawn_agent.errors import DawnError, listed
from dawn_agent.files import atomic_path

POSES, INTERVAL = 8, 0.5  # of a NAVSIM plan; seconds between poses
HORIZON = POSES * INTERVAL  # s
MAX_PLANS = 1_000_000  # in one call or file
MAX_COORDINATE = 1e4  # m or rad
PREDICTION_KEYS = ("predictions", "first_stage_predictions", "second_stage_predictions")


@dataclass(frozen=True)
class Plans:
    """N scenes' plans. Poses are the rear axle's (x forward, y left, heading) in each scene's ego frame."""

    tokens: list[str]
    arrays: dict[str, np.ndarray]  # "plans" (N, P, 3), and what the agent added, each with N rows
    interval: float = INTERVAL


def checked_plans(plans: Any, interval: float = INTERVAL, names: list[str] | None = None) -> np.ndarray:
    """(K, P, 3) float64 plans that span 4 s. `names` label the rows in a message."""
    if not 0.01 <= interval <= HORIZON:
        raise DawnError(f"The interval between poses must be from 0.01 s to 4 s, not {interval}.")
    poses = round(HORIZON / interval)
    if not math.isclose(poses * interval, HORIZON, rel_tol=1e-6):
        raise DawnError(f"Poses {interval:g} s apart cannot end at 4 s. Use an interval that divides it.")
    try:
        if len(plans) > MAX_PLANS:
            raise DawnError(f"{len(plans)} plans are more than the limit of {MAX_PLANS} at a time.")
        array = np.array(np.asarray(plans), np.float64, order="C")
    except DawnError:
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        raise DawnError(f"Plans must be an array of numbers on the CPU: {error}") from error
    if array.shape[1:] != (poses, 3):
        raise DawnError(
            f"Plans must have the shape (K, {poses}, 3): x, y and heading every {interval:g} s for 4 s, without the "
            f"present pose. These have {array.shape}."
        )
    if not np.abs(array).max(initial=0) <= MAX_COORDINATE:
        rows = np.flatnonzero(~(np.abs(array) <= MAX_COORDINATE).all((1, 2)))
        raise DawnError(
            f"{len(rows)} of the plans hold NaN, infinity or a value beyond {MAX_COORDINATE:g}: "
            f"{listed(names[row] if names else f'row {row}' for row in rows)}. Poses are in the ego frame, in metres."
        )
    return array


def read_arrays(path: Path) -> Plans:
    """A `plans.npz` as it is, whatever its horizon."""
    if not path.is_file():
        raise DawnError(f"{path} does not exist.")
    try:
        with expecting("a plans.npz with `tokens` (N,) of text and `plans` (N, 8, 3)", path):
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                    raise ValueError(f"it decompresses to more than the limit of {MAX_BYTES >> 30} GiB")
            with np.load(path) as stored:
                arrays = dict(stored)
            tokens, interval = arrays.pop("tokens"), float(str(arrays.pop("interval", INTERVAL)))  # float32 0.1 is 0.1
            if tokens.dtype.kind not in "US" or tokens.shape != arrays["plans"].shape[:1]:
                raise ValueError(f"tokens are {tokens.dtype} {tokens.shape} and plans {arrays['plans'].shape}")
            names = tokens.astype(str).tolist()
            arrays = {name: array for name, array in arrays.items() if np.shape(array)[:1] == tokens.shape}
    except (zipfile.BadZipFile, OSError, EOFError, MemoryError, NotImplementedError, RuntimeError, zlib.error) as error:
        raise DawnError(f"Cannot read {path}; it may be truncated: {error}") from error
    if repeated := [token for token, count in Counter(names).items() if count > 1]:
        raise DawnError(f"{path} has several plans for {listed(repeated)}.")
    return Plans(names, arrays, interval)


def read_plans(path: Path) -> Plans:
    """A checked `plans.npz`, or a submission of one seed."""
    if path.suffix == ".npz":
        plans = read_arrays(path)
        checked_plans(plans.arrays["plans"], plans.interval, plans.tokens)
        return plans
    seeds = submitted_plans(load_pickle(path), path)
    if len(seeds) != 1:
        raise DawnError(f"{path} holds {len(seeds)} seeds. Like the devkit, we score a submission of exactly one.")
    return seeds[0]


def submitted_plans(submission: Any, path: Path) -> list[Plans]:
    """The checked plans of an unpickled submission, for each seed, with both stages together."""
    with expecting("a NAVSIM submission", path):
        stages = [submission[key] for key in PREDICTION_KEYS if key in submission]
        if not stages or not all(isinstance(stage, list) and len(stage) == len(stages[0]) for stage in stages):
            raise ValueError(f"it must have lists of equal length under {' or '.join(PREDICTION_KEYS)}")
        return [_seed({t: plan for stage in seed for t, plan in stage.items()}, path) for seed in zip(*stages)]


def interval_of(trajectory: Any, what: str) -> float:
    """The seconds between the poses of a devkit `Trajectory`, once its sampling is known to fit them and span 4 s."""
    sampling, count = trajectory.trajectory_sampling, len(trajectory.poses)
    declared = f"{sampling.num_poses} poses {sampling.interval_length:g} s apart over {sampling.time_horizon:g} s"
    if sampling.num_poses != count or not math.isclose(count * sampling.interval_length, sampling.time_horizon):
        raise DawnError(f"{what} has {count} poses, but declares {declared}. Correct its trajectory_sampling.")
    if not math.isclose(sampling.time_horizon, HORIZON):
        raise DawnError(f"{what} declares {declared}. Plans must span 4 s: correct its trajectory_sampling or poses.")
    return float(sampling.interval_length)


def _seed(trajectories: dict[str, Any], path: Path) -> Plans:
    intervals = {interval_of(plan, f"In {path}, the plan of {token}") for token, plan in trajectories.items()}
    if not intervals:
        raise DawnError(f"{path} holds no plans. The devkit leaves out each scene on which its agent crashed.")
    if len(intervals) != 1:
        raise DawnError(f"{path} must hold plans of one sampling, not of {len(intervals)}.")
    tokens, interval = [str(token) for token in trajectories], intervals.pop()
    plans = checked_plans([trajectory.poses for trajectory in trajectories.values()], interval, tokens)
    return Plans(tokens, {"plans": plans}, interval)


def write_plans(path: Path, plans: Plans) -> None:
    sampling = {} if plans.interval == INTERVAL else {"interval": np.array(plans.interval)}
    arrays: dict[str, Any] = {"tokens": np.array(plans.tokens, str), **plans.arrays, **sampling}
    with atomic_path(path) as scratch:
        np.savez(scratch, **arrays)
