"""Scores one shard of a run, in whichever process."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dawn_agent.data.dataset import Clip
from dawn_agent.data.plans import MAX_COORDINATE, Plans, checked_plans
from dawn_agent.errors import DawnError
from dawn_agent.scoring.evidence import evidence
from dawn_agent.scoring.metrics.extended_comfort import motion_of
from dawn_agent.scoring.protocols import Protocol
from dawn_agent.scoring.rating import rate
from dawn_agent.scoring.scenes import Scenes

UNFILTERED = "unfiltered_"  # before the name of a metric: its value before the human filter
# Arrays of plans.npz that hold other plans (N, M, 8, 3), and the column that says whether one of them passes.
ALTERNATIVES = {"modes": "other_mode_passes", "rounds": "earlier_round_passes"}


class Shard(NamedTuple):
    scenes: Scenes
    protocols: list[Protocol]
    clips: list[Clip]
    plans: Plans  # of the same scenes, in the same order


class Scored(NamedTuple):
    scores: pd.DataFrame  # a row for each scene and protocol: token, protocol, and the sub-scores
    evidence: pd.DataFrame  # a row for each sub-score below one: token, protocol, metric, and what is known of it
    motions: dict[str, np.ndarray]  # by token, for extended comfort: the plan's, then the human's if there is one
    crashes: dict[str, str]


def score_shard(shard: Shard) -> Scored:
    scores, found, motions, crashes = [], [], {}, {}
    for row, clip in enumerate(shard.clips):
        try:
            rows, failures, motions[clip.token] = _score_scene(shard, row)
        except OSError:
            raise  # such as a full disk, which is no fault of the scene
        except Exception as error:
            crashes[clip.token] = cause_of(error)
        else:
            scores += rows
            found += failures
    return Scored(pd.DataFrame(scores), pd.DataFrame(found), motions, crashes)


def cause_of(error: Exception) -> str:
    return str(error) if isinstance(error, DawnError) else f"{type(error).__name__}: {error}"


def _score_scene(shard: Shard, row: int) -> tuple[list[dict[str, Any]], list[dict[str, Any]], np.ndarray]:
    clip, arrays, interval = shard.clips[row], shard.plans.arrays, shard.plans.interval
    protocols = [protocol for protocol in shard.protocols if protocol.two_stage or not clip.synthetic]
    plans, others = [checked_plans(arrays["plans"][row : row + 1], interval, [clip.token])], {}
    for name, column in ALTERNATIVES.items():
        if name in arrays and arrays[name].shape[2:] == plans[0].shape[1:] and arrays[name].dtype.kind == "f":
            usable = (np.abs(arrays[name][row]) <= MAX_COORDINATE).all((1, 2))
            start = sum(map(len, plans))
            plans.append(arrays[name][row][usable & (arrays[name][row] != plans[0]).any((1, 2))])
            others[column] = slice(start, start + len(plans[-1]))
    scene = shard.scenes(clip)
    ratings, states = rate(scene, np.concatenate(plans), interval, protocols, with_human=True)

    scores, failures = [], []
    for protocol, (columns, findings, human) in zip(protocols, ratings):
        about = {"token": clip.token, "protocol": protocol.name}
        values = {metric: columns[metric][0] for metric in findings}
        scores.append(about | values | {UNFILTERED + m: findings[m][0, 0] for m in protocol.version.forgivable})
        for metric in (metric for metric, value in values.items() if value < 1):
            failure = about | {"metric": metric, "human_value": human.get(metric, np.nan)}
            failure |= {column: bool((columns[metric][rows] == 1).any()) for column, rows in others.items()}
            failures.append(failure | evidence(scene, metric, findings[metric][0], states[0]))
    return scores, failures, motion_of(states[[0] if scene.human is None else [0, -1]])
