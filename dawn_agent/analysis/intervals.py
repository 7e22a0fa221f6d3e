"""Means with 95% intervals. Scenes of one log overlap in time and fail together, so whole logs are resampled."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

from dawn_agent.scoring.aggregate import stage_means

RESAMPLES, _AT_ONCE = 2000, 100


class Estimate(NamedTuple):
    """NaN where no scene has the value. The bounds are NaN unless at least two logs have it."""

    value: float
    low: float = math.nan
    high: float = math.nan


class Totals(NamedTuple):
    """A row for each log and a column for each quantity."""

    sums: pd.DataFrame
    counts: pd.DataFrame


def totals(values: pd.DataFrame, logs: pd.Series) -> Totals:
    """Both are indexed by token. Blanks are left out."""
    groups = values.groupby(logs.loc[values.index].to_numpy())
    return Totals(groups.sum(), groups.count())


def stage_totals(scores: pd.DataFrame, weights: pd.DataFrame, logs: pd.Series) -> list[Totals]:
    """For stage one, stage two and both combined. Second-stage scenes go with the scene that they continue."""
    groups = weights.groupby(logs.loc[weights["first_stage"]].to_numpy())
    means, sizes = {log: stage_means(scores, rows) for log, rows in groups}, groups["first_stage"].nunique()
    stages = [pd.DataFrame({log: three[stage] for log, three in means.items()}).T for stage in range(3)]
    return [Totals(stage.mul(sizes, axis=0).fillna(0), stage.notna().mul(sizes, axis=0)) for stage in stages]


def estimates(logs: Totals) -> dict[str, Estimate]:
    """A seeded percentile bootstrap of each column's mean over scenes.

    Plain percentiles are too narrow for few logs, so they are widened to the tails of Student's t.
    """
    sums, counts = (np.ascontiguousarray(table.to_numpy(np.float64).T) for table in logs)
    random, size, batches = np.random.default_rng(0), sums.shape[1], []
    with np.errstate(invalid="ignore"):
        for _ in range(RESAMPLES // _AT_ONCE):
            draws = random.integers(size, size=(_AT_ONCE, size))
            times = np.array([np.bincount(draw, minlength=size) for draw in draws], np.float64)
            # einsum, since some builds of NumPy multiply matrices wrongly
            batches.append(np.einsum("cl,rl->cr", sums, times) / np.einsum("cl,rl->cr", counts, times))
        means = sums.sum(1) / counts.sum(1)
    columns = zip(logs.sums.columns, means, np.hstack(batches), (counts > 0).sum(1))
    return {name: Estimate(float(mean), *_bounds(resampled, n)) for name, mean, resampled, n in columns}


def _bounds(resampled: np.ndarray, logs: int) -> list[float]:
    if logs < 2:
        return []
    tail = ndtr(math.sqrt(logs / (logs - 1)) * stdtrit(logs - 1, 0.025))
    return np.nanquantile(resampled, [tail, 1 - tail]).tolist()
