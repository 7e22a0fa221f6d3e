"""What a protocol gives the report. The page draws these and knows nothing of any protocol's rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dawn_agent.analysis.intervals import Estimate
from dawn_agent.data.dataset import Clip

_SPEEDS = (0, 1, 3, 6, 10, 15, np.inf)  # m/s
_MOST_BARS = 20


class Bar(NamedTuple):
    label: str
    scenes: int
    parts: dict[str, float]  # by the metric's short name, in the section's unit
    mean: float  # what the bar's scenes lose on average


class Drawing(NamedTuple):
    """One scene, in the frame of the ego car's present pose: x forward and y left, in m."""

    view: dict[str, Any]  # as `drawing.view` makes it
    paths: dict[str, np.ndarray]  # by role, such as "plan" or "human": (P, 2 or more), to draw on the front image
    clip: Clip | None  # whose images are shown


@dataclass(frozen=True)
class Section:
    """One protocol's results."""

    title: str
    caption: str  # what the numbers are and how the intervals were made
    # Rows by name, such as the stages, each with its figures as printed. A row's first figure is its headline, and
    # the first row's is the section's. Empty for an incomplete run.
    figures: dict[str, dict[str, Estimate]]
    notes: list[str]
    unit: str  # of the bars
    breakdowns: dict[str, list[Bar]]
    table: pd.DataFrame  # by token, worst first. The first scenes are drawn; text columns of few values get a filter
    draw: Callable[[str], Drawing]  # raises DawnError where the data does not allow it
    meanings: dict[str, str]  # of the metrics' short names, in the order that gives them their colours
    decimals: int = 1


def breakdowns(lost: pd.DataFrame, shares: pd.Series, scenes: pd.DataFrame) -> dict[str, list[Bar]]:
    """By token: what each metric loses, the scene's share of the headline, and `Run.scenes`.

    The bars of each breakdown add up to the same total.
    """
    scenes, weighted = scenes.loc[lost.index], lost.mul(shares, axis=0)

    def bars(keys: pd.Series, ordered: bool = False) -> list[Bar]:
        if not ordered:
            sizes = weighted.sum(axis=1).groupby(keys).sum().sort_values(ascending=False, kind="stable")
            largest = list(sizes.index[:_MOST_BARS])
            keys = keys.where(keys.isin(largest), "others")
            keys = keys.astype(pd.CategoricalDtype(list(dict.fromkeys([*largest, "others"]))))
        return [
            Bar(str(key), len(rows), rows.sum().to_dict(), rows.sum().sum() / (shares[rows.index].sum() or np.nan))
            for key, rows in weighted.groupby(keys, observed=False)
            if len(rows)
        ]

    names = [f"{low} to {high} m/s" for low, high in zip(_SPEEDS, _SPEEDS[1:-1])] + [f"over {_SPEEDS[-2]} m/s"]
    largest = weighted.sum().sort_values(ascending=False, kind="stable")
    return {
        "metric": [Bar(name, int((lost[name] > 0).sum()), {name: total}, np.nan) for name, total in largest.items()],
        "city": bars(scenes["city"]),
        "command": bars(scenes["command"]),
        "speed": bars(pd.cut(scenes["speed"], _SPEEDS, right=False, labels=names), ordered=True),
    }


def worst_first(table: pd.DataFrame, loss: pd.Series, alike: Sequence[str]) -> pd.DataFrame:
    """Many scenes lose everything, and neighbours look the same. So ties take turns by these columns, last first."""
    order = table[list(alike)].assign(loss=-loss)
    for count in range(len(alike), 0, -1):
        order["turn"] = order.groupby(["loss", *alike[:count]]).cumcount()
        order = order.sort_values(["loss", "turn"], kind="stable")
    return table.loc[order.index]
