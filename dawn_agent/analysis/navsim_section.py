"""The report's section for a NAVSIM protocol."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from dawn_agent.analysis.intervals import RESAMPLES, Estimate, estimates, stage_totals, totals
from dawn_agent.analysis.navsim_drawing import Drawer
from dawn_agent.analysis.run import Run
from dawn_agent.analysis.sections import Section, breakdowns, worst_first
from dawn_agent.analysis.wording import MEANINGS, described
from dawn_agent.runs.results import BEFORE_FIX
from dawn_agent.scoring.protocols import PROTOCOLS, SHORT, Protocol

_ANSWERS = {"human_fails": "human fails", "other_mode_passes": "other mode passes"}
_ANSWERS |= {"earlier_round_passes": "earlier round passes"}


def navsim_section(run: Run, name: str) -> Section:
    protocol, result = PROTOCOLS[name], run.summary["protocols"][name]
    version, everything = protocol.version, run.scores(name)
    scores = everything[everything["score"].notna()]
    failures = run.failures[run.failures["protocol"] == name]
    scenes, complete = run.scenes.loc[scores.index], result["score"] is not None
    traffic = "reactive traffic" if protocol.reactive else "log replay"
    caption = f"NAVSIM {version.name}, {'two stages, ' * protocol.two_stage}{traffic}. "
    shares = _shares(run, protocol, scores) if complete else pd.Series(1.0, scores.index)
    if complete:
        logs = scenes["log"][~scores["second_stage"]].nunique()
        spread = f"95% intervals from {RESAMPLES:,} resamples of the {logs:,} logs"
        caption += f"{len(scores):,} scenes. {spread if logs > 1 else 'A single log gives no interval'}."
        lost = 100 * pd.DataFrame(version.points_lost(scores)).rename(columns=SHORT)
        bars = breakdowns(lost, shares, scenes)
    else:
        caption += f"No {version.score_name}, since only {len(scores):,} of {len(everything):,} scenes were scored."
    table = _table(protocol, scores, scenes, failures)
    if complete and protocol.two_stage:
        table["weight"] = run.weights.groupby("token")["weight"].sum().round(3)
    return Section(
        title=version.score_name,
        caption=caption,
        figures=_figures(run, protocol, scores) if complete else {},
        notes=_notes(result) if complete and version.forgivable else [],
        unit="points lost",
        breakdowns=bars if complete else {},
        table=worst_first(table, shares * (1 - scores["score"]), ["main loss", "log"]),
        draw=Drawer(run, protocol, scores, failures),
        meanings={SHORT[metric]: meaning for metric, meaning in MEANINGS.items()},
    )


def _figures(run: Run, protocol: Protocol, scores: pd.DataFrame) -> dict[str, dict[str, Estimate]]:
    version, logs = protocol.version, run.scenes["log"]
    names = {"score": version.score_name} | {metric: SHORT[metric] for metric in version.metrics}
    values = scores[list(names)].rename(columns=names)
    if protocol.two_stage:
        one, two, combined = map(estimates, stage_totals(values, run.weights, logs))
        rows = {"combined": {version.score_name: combined[version.score_name]}, "stage one": one, "stage two": two}
    else:
        rows = {"": estimates(totals(values, logs))}
    return {row: {name: Estimate(*(100 * x for x in e)) for name, e in found.items()} for row, found in rows.items()}


def _shares(run: Run, protocol: Protocol, scores: pd.DataFrame) -> pd.Series:
    """How much of each scene's loss the headline bears.

    A first-stage score f and its second stage's s lose 1 - f s = (1 - f) + f (1 - s).
    """
    if not protocol.two_stage:
        return pd.Series(1 / len(scores), scores.index)
    weights = run.weights
    second = weights["weight"] * scores["score"].loc[weights["first_stage"]].to_numpy()
    shares = second.groupby(weights["token"]).sum().reindex(scores.index, fill_value=1.0)
    return shares / weights["first_stage"].nunique()


def _notes(result: dict[str, Any]) -> list[str]:
    forgiven = ", ".join(f"{SHORT[metric]} {count:,}" for metric, count in result["forgiven"].items() if count)
    return [
        f"Sub-scores are after the human filter. Scenes forgiven because the human fails too: {forgiven or 'none'}.",
        f"EPDMS as computed before the 2025-09 fix of that filter: {100 * result[BEFORE_FIX]:.1f}.",
        f"{result['scenes_with_extended_comfort']:,} of {result['scenes']:,} scenes have extended comfort.",
    ]


def _table(protocol: Protocol, scores: pd.DataFrame, scenes: pd.DataFrame, failures: pd.DataFrame) -> pd.DataFrame:
    """The evidence and the answers are those of the metric that loses a scene the most."""
    version = protocol.version
    main = failures.sort_values("points_lost", ascending=False, kind="stable").drop_duplicates("token")
    main = main.set_index("token")
    table = pd.DataFrame({version.score_name: (100 * scores["score"]).round(1)})
    table["main loss"] = main["metric"].map(SHORT).reindex(table.index, fill_value="none")
    evidence = pd.Series([described(row) for row in main.to_dict("records")], main.index, object)
    table["evidence"] = evidence.reindex(table.index, fill_value="")
    if protocol.two_stage:
        table["stage"] = np.where(scores["second_stage"], "two", "one")
    table = table.join(scenes.round(1))
    for column, title in _ANSWERS.items():
        if main[column].notna().any():
            table[title] = main[column].map({True: "yes", False: "no"}).reindex(table.index).fillna("")
    return table.join(scores[list(version.metrics)].rename(columns=SHORT).round(2))
