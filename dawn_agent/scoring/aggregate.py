"""What needs more than one scene: the pairs of extended comfort, the two-stage weights, and the official tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from dawn_agent.data.dataset import Clip
from dawn_agent.data.poses import to_world
from dawn_agent.data.splits import Group
from dawn_agent.errors import DawnError
from dawn_agent.scoring.protocols import Protocol

_ADJACENT = 0.55  # s
STAGES = ("_stage_one", "_stage_two")


class Pair(NamedTuple):
    now: str
    previous: str
    shift: int  # steps of 0.1 s between them; 0 if they are not adjacent


def _pair(now: Clip, previous: Clip) -> Pair:
    seconds = int(now.log.times[now.frame]) * 1e-6 - int(previous.log.times[previous.frame]) * 1e-6
    return Pair(now.token, previous.token, round(seconds / 0.1) if 0 < seconds <= _ADJACENT else 0)


def adjacent_pairs(clips: Sequence[Clip]) -> list[Pair]:
    """Each scene with the one before it in its log, among these. So a subset of a split changes extended comfort."""
    ordered = sorted(clips, key=lambda clip: (clip.log.name, clip.log.times[clip.frame]))
    pairs = [_pair(now, previous) for previous, now in zip(ordered, ordered[1:]) if now.log.name == previous.log.name]
    return [pair for pair in pairs if pair.shift]


def group_pairs(groups: Sequence[Group], clips: Mapping[str, Clip]) -> list[Pair]:
    tokens = [pair for group in groups for pair in [(group.now, group.previous), *group.pairs]]
    pairs = [_pair(clips[now], clips[previous]) for now, previous in tokens]
    for pair in pairs:
        if not pair.shift:
            raise DawnError(f"The split pairs {pair.now} with {pair.previous}, which is not the frame before it.")
    return pairs


def stage_weights(groups: Sequence[Group], clips: Mapping[str, Clip], ends: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """A row for each second-stage scene: `token`, the `first_stage` scene that it continues, and its `weight`.

    `ends` are the last poses (3,) of the raw first-stage plans, not of their rollouts.
    """
    rows = []
    for group in groups:
        for side, first in enumerate((group.now, group.previous)):
            tokens = [pair[side] for pair in group.pairs]
            starts = np.array([clips[token].log.poses[clips[token].frame, :2] for token in tokens]).reshape(-1, 2)
            end = to_world(np.asarray(ends[first], np.float64), clips[first].log.poses[clips[first].frame])
            weights = np.exp(-np.square(starts - end[:2]).sum(1) / 0.2)
            if weights.sum() <= 1e-8:  # nothing starts within about 1.9 m
                weights[:] = 1
            rows += [(token, first, weight) for token, weight in zip(tokens, weights / weights.sum())]
    return pd.DataFrame(rows, columns=["token", "first_stage", "weight"])


def stage_means(scores: pd.DataFrame, weights: pd.DataFrame) -> tuple[pd.Series, pd.Series, pd.Series]:
    """Of each column of `scores`, which is indexed by token: the first stage, the second, and both combined.

    The combination is the mean over first-stage scenes of a product, not the product of the two means.
    """
    weighted = scores.loc[weights["token"]].mul(weights["weight"].to_numpy(), axis=0)
    second = weighted.groupby(weights["first_stage"].to_numpy()).sum()
    first = scores.loc[second.index]
    return first.mean(), second.mean(), (first * second).mean()


def official_table(
    protocol: Protocol, scores: pd.DataFrame, second_stage: np.ndarray, weights: pd.DataFrame | None
) -> pd.DataFrame:
    """The official CSV's rows, from scores by token, which are NaN for a crashed scene. `second_stage` marks rows.

    Unlike the devkit's, the summary rows are blank unless every scene was scored.
    """
    metrics = list(protocol.version.metrics)
    scores, valid = scores[[*metrics, "score"]], scores["score"].notna()
    if not protocol.two_stage:
        summary = [scores.mean()]
    else:
        summary = []
        if weights is not None:
            one, two, combined = stage_means(scores, weights)
            parts = [means[metrics].add_suffix(stage) for means, stage in zip((one, two), STAGES)]
            for part, means in zip([*parts, pd.concat(parts)], (one, two, combined)):
                summary.append(pd.concat([part, means[["score"]]]))
        stages = [scores.loc[rows, metrics].add_suffix(s) for rows, s in zip((~second_stage, second_stage), STAGES)]
        scores = pd.concat([*(stage.reindex(scores.index) for stage in stages), scores["score"]], axis=1)
    named = dict(zip(protocol.summary_rows, summary if valid.all() else ()))
    rows = pd.DataFrame(named).T.reindex(index=list(protocol.summary_rows), columns=scores.columns).astype(np.float64)
    table = pd.concat([scores, rows]).rename_axis("token").reset_index()
    table.insert(1, "valid", [*valid, *[valid.all()] * len(rows)])
    return table
