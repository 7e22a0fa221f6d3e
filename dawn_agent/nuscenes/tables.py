"""`nuscenes.csv`, and this benchmark's `failures.csv`."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from dawn_agent.data.nuscenes_infos import OBSTACLES
from dawn_agent.nuscenes.metrics import BOX_COLLISION, COLLISION, L2, METRICS, PROTOCOL, TIMES, Measures

MISS = 2.0  # m from the logged path, at any step, beyond which a plan is listed as a failure
EXCUSED = "human_"  # before the name of a collision metric: the logged path collides at that step
_FAILURE_COLUMNS = ("token", "protocol", "metric", "log", "city", "command", "speed", "time", "track_class", "peak")


def step_columns(metric: str) -> list[str]:
    return [f"{metric}_{time:.1f}s" for time in TIMES]


def sample_table(tokens: list[str], measures: Measures) -> pd.DataFrame:
    """By token: each metric at each step, then the steps that were excused."""
    excused = measures.excused.astype(np.int8)
    steps = measures.by_metric() | {EXCUSED + COLLISION: excused[..., 0], EXCUSED + BOX_COLLISION: excused[..., 1]}
    columns = {name: column for metric, x in steps.items() for name, column in zip(step_columns(metric), x.T)}
    flags = {name: "Int8" for name in columns if name not in step_columns(L2)}  # these stay whole beside blanks
    return pd.DataFrame(columns, pd.Index(tokens, name="token")).astype(flags)


def failing_steps(measures: Measures) -> np.ndarray:
    """(N, 3, 6) bool, in the order of METRICS."""
    values = measures.by_metric()
    return np.stack([values[metric] > (MISS if metric == L2 else 0) for metric in METRICS], 1)


def failure_table(
    scenes: pd.DataFrame, measures: Measures, kinds: np.ndarray, answers: Mapping[str, np.ndarray]
) -> pd.DataFrame:
    """A row for each sample and metric that it fails.

    `scenes` describes the N samples by token, `kinds` is that of `Keyframes`, and `answers` are more columns (N, 3).
    """
    failing = failing_steps(measures)
    rows, metrics = np.nonzero(failing.any(2))
    first, collides = failing[rows, metrics].argmax(1), metrics > 0
    classes = np.full(len(rows), "", object)
    classes[collides] = np.array(OBSTACLES)[kinds[measures.obstacles[rows, first, metrics - 1][collides]]]
    table = scenes.iloc[rows].reset_index()
    table = table.assign(protocol=PROTOCOL, metric=np.array(METRICS)[metrics], time=TIMES[first], track_class=classes)
    table = table.assign(peak=measures.l2.max(1)[rows])[list(_FAILURE_COLUMNS)].round(3)
    return table.assign(**{name: answer[rows, metrics] for name, answer in answers.items()})
