"""`failures.csv`: a row for each scene, protocol and sub-metric that lost points."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from dawn_agent.data.dataset import Clip
from dawn_agent.scoring.evidence import COLUMNS as EVIDENCE
from dawn_agent.scoring.protocols import EP, PROTOCOLS

COMMANDS = ("left", "straight", "right", "unknown")
COLUMNS = (
    *("token", "protocol", "metric", "points_lost", "value", "log", "city", "command", "speed"),
    *EVIDENCE,
    *("human_value", "human_fails", "other_mode_passes", "earlier_round_passes"),
)


def scene_table(clips: Sequence[Clip]) -> pd.DataFrame:
    """By token: the log, city, driving command and the ego's speed in m/s."""
    dynamics = np.array([clip.log.dynamics[clip.frame] for clip in clips], np.float64)
    commands = np.array([clip.log.commands[clip.frame] for clip in clips])
    columns = {
        "log": [clip.log.name for clip in clips],
        "city": [clip.city for clip in clips],
        "command": np.array(COMMANDS)[np.where(commands.any(1), commands.argmax(1), -1)],
        "speed": np.hypot(dynamics[:, 0], dynamics[:, 1]),
    }
    return pd.DataFrame(columns, pd.Index([clip.token for clip in clips], name="token"))


def failure_table(scores: Mapping[str, pd.DataFrame], evidence: pd.DataFrame, scenes: pd.DataFrame) -> pd.DataFrame:
    """From each protocol's sub-scores by token. Rows follow the protocols, then the scenes, then the metrics."""
    parts = []
    for name, table in scores.items():
        version = PROTOCOLS[name].version
        lost = pd.DataFrame(version.points_lost(table))
        rows, columns = np.nonzero(lost.to_numpy() > 0)
        part = {"token": table.index[rows], "protocol": name, "metric": lost.columns[columns]}
        values = table[lost.columns].to_numpy()
        parts.append(
            pd.DataFrame(part | {"points_lost": lost.to_numpy()[rows, columns], "value": values[rows, columns]})
        )
    failures, keys = pd.concat(parts), ["token", "protocol", "metric"]
    if len(failures):
        failures = failures.merge(evidence, "left", keys).join(scenes, on="token")
    failures = failures.reindex(columns=list(COLUMNS))
    human = failures["human_value"]  # few drives reach full progress, so there the human fails by doing no better
    fails = (human <= failures["value"]).where(failures["metric"] == EP, human < 1)
    failures["human_fails"] = fails.astype(object).where(human.notna())
    measures = failures.select_dtypes("float").columns.difference(["points_lost", "value", "human_value"])
    return failures.round(dict.fromkeys(measures, 3))
