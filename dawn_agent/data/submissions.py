"""NAVSIM's `submission.pkl`: what the leaderboards ask of one, and how it is written."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from dawn_agent.data.dataset import Dataset
from dawn_agent.data.pickle_writer import Instance, pickled
from dawn_agent.data.pickles import load_pickle
from dawn_agent.data.plans import HORIZON, PREDICTION_KEYS, Plans, checked_plans, submitted_plans
from dawn_agent.errors import DawnError, listed
from dawn_agent.files import atomic_path

SUBMISSION = "submission.pkl"
# By option, the key in the file.
TEAM = {name: name for name in ("team_name", "authors", "email", "institution")} | {"country": "country / region"}
_PLACEHOLDERS = ("", "MUST_SET", "???")  # of NAVSIM's scripts and configs
_TRAJECTORY = "navsim.common.dataclasses.Trajectory"
_SAMPLING = "nuplan.planning.simulation.trajectory.trajectory_sampling.TrajectorySampling"

Stages = dict[str, list[str]]  # the tokens that belong under each prediction key


def stages_of(first: list[str], second: list[str]) -> Stages:
    """v1's layout for a split of one stage, and v2's for a split of two."""
    return dict(zip(PREDICTION_KEYS[1:], (first, second))) if second else {PREDICTION_KEYS[0]: first}


def dataset_stages(dataset: Dataset) -> Stages:
    first, second = ([clip.token for clip in dataset.clips if clip.synthetic == stage] for stage in (False, True))
    return stages_of(first, second)


def missing_details(submission: Mapping[str, Any]) -> list[str]:
    """The options whose team detail is absent or a placeholder."""
    details = {option: submission.get(key) for option, key in TEAM.items()}
    return [option for option, text in details.items() if text is None or str(text).strip() in _PLACEHOLDERS]


def coverage_faults(tokens: Sequence[str], wanted: Sequence[str], what: str) -> Iterator[str]:
    present = set(tokens)
    if absent := [token for token in wanted if token not in present]:
        yield (
            f"{what} has {len(wanted) - len(absent)} of the split's {len(wanted)} scenes, and lacks {listed(absent)}. "
            "Plan the whole split."
        )


def same_plans(one: Plans, other: Plans) -> bool:
    if one.interval != other.interval or set(one.tokens) != set(other.tokens):
        return False
    first, second = (plans.arrays["plans"][np.argsort(plans.tokens)] for plans in (one, other))
    return np.array_equal(first, second)


def submission_faults(path: Path, stages: Stages) -> Iterator[str]:
    """Why a file would fail on this split's leaderboard, and what to do. Raises if its plans cannot be read."""
    submission = load_pickle(path)
    seeds = submitted_plans(submission, path)
    rewrite = "`dawn submit submission_pickles=FILE` writes it again"
    if missing := missing_details(submission):
        yield f"It lacks the team's {listed(missing)}. {rewrite}, with those that you give."
    if b"numpy._core" in path.read_bytes():
        yield f"It was pickled under NumPy 2, and NAVSIM's NumPy 1.23.4 cannot load it. {rewrite} so that it can."
    if absent := [key for key in stages if key not in submission]:
        yield f"It has no {listed(absent)}, which this split needs. Check train_test_split, or else {rewrite}."
        return
    if not seeds or (len(stages) > 1 and len(seeds) > 1):
        yield f"It has {len(seeds)} seeds. Give it one; only a split of one stage takes more."
    for key, wanted in stages.items():
        for number, trajectories in enumerate(submission[key]):
            yield from coverage_faults(list(trajectories), wanted, f"{key}[{number}]")
            if extra := sorted(map(str, set(trajectories) - set(wanted))):
                yield f"{key}[{number}] has {len(extra)} scenes that do not belong: {listed(extra)}. {rewrite} without."
            if not all(isinstance(trajectory.poses, np.ndarray) for trajectory in trajectories.values()):
                yield f"{key}[{number}] has poses that are not NumPy arrays. {rewrite} with arrays."
    for (first, one), (second, other) in combinations(enumerate(seeds, 1), 2):
        if same_plans(one, other):
            yield f"Seeds {first} and {second} have the same plans. Each seed must be a training run of its own."


def write_submission(path: Path, team: Mapping[str, str], stages: Stages, seeds: Sequence[Plans]) -> None:
    """`team` is by key. The file takes its name only after it has been read back and found faultless."""
    by_seed = [_trajectories(plans) for plans in seeds]
    predictions = {key: [{t: seed[t] for t in tokens} for seed in by_seed] for key, tokens in stages.items()}
    with atomic_path(path) as scratch:
        scratch.write_bytes(pickled({**team, **predictions}))
        if faults := list(submission_faults(scratch, stages)):
            raise DawnError(f"No submission was written. {' '.join(faults)}")


def _trajectories(plans: Plans) -> dict[str, Instance]:
    poses = checked_plans(plans.arrays["plans"], plans.interval, plans.tokens)
    if np.array_equal(poses.astype(np.float32), poses):  # NAVSIM's type, unless rounding could move a score
        poses = poses.astype(np.float32)
    timing = {"num_poses": poses.shape[1], "time_horizon": HORIZON, "interval_length": plans.interval}
    sampling = Instance(_SAMPLING, timing)
    return {
        t: Instance(_TRAJECTORY, {"poses": p, "trajectory_sampling": sampling}) for t, p in zip(plans.tokens, poses)
    }
