"""The paired difference of two sides under one protocol."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from dawn_agent.analysis.intervals import Estimate, Totals, estimates, stage_totals, totals
from dawn_agent.analysis.score_files import check_rounded
from dawn_agent.analysis.sides import Side
from dawn_agent.errors import DawnError, listed
from dawn_agent.scoring.protocols import EC, EP, SHORT, Version

_BEFORE = " before the fix"


class Row(NamedTuple):
    """Means are from 0 to 1."""

    title: str
    a: float
    b: float
    difference: Estimate  # B minus A
    fixed: int | None = None
    broken: int | None = None


@dataclass(frozen=True)
class Comparison:
    protocol: str
    sides: tuple[Side, Side]
    rows: list[Row]
    notes: list[str]  # what a reader of the table must know
    scenes: pd.DataFrame  # by token, of both sides: `change`, `cause`, and each score for A and for B
    left_out: dict[str, list[str]]  # tokens, by the reason


def compared(protocol: str, a: Side, b: Side, logs: pd.Series | None) -> Comparison:
    """On the scenes that both have scored. `logs` are by token; without them scenes are resampled one by one."""
    only_a, only_b = a.scores.index.difference(b.scores.index), b.scores.index.difference(a.scores.index)
    check_rounded(only_a, only_b, a.name)
    check_rounded(only_b, only_a, b.name)
    shared = a.scored.intersection(b.scored).sort_values()  # so that the order of a file's rows changes nothing
    if shared.empty:
        raise DawnError(
            f"No scene is scored in both. {a.name} has {listed(a.scored, 3) or 'none'}; "
            f"{b.name} has {listed(b.scored, 3) or 'none'}."
        )
    if len(mixed := shared[a.scores["second_stage"][shared] != b.scores["second_stage"][shared]]):
        raise DawnError(f"The two sides put {listed(mixed)} in different stages.")
    reasons = {"only in A": only_a, "only in B": only_b}
    reasons |= {f"crashed in {x}": side.scores.index.difference(side.scored) for x, side in zip("AB", (a, b))}
    left_out = {reason: tokens.tolist() for reason, tokens in reasons.items() if len(tokens)}

    version, sampled = a.protocol.version, shared[~a.scores["second_stage"][shared]]
    notes = [f"{letter} {note}" for letter, side in zip("AB", (a, b)) for note in side.notes]
    if left_out:
        counts = ", ".join(f"{len(tokens):,} {reason}" for reason, tokens in left_out.items())
        notes.append(f"Scenes are left out ({counts}), so these means are not scores of the whole split.")
    if logs is None or not shared.isin(logs.index).all():
        logs = shared.to_series()
        notes.append("The logs are unknown, so single scenes are resampled, and the intervals are too narrow.")
    else:
        count = logs[sampled].nunique()
        notes.append(f"The intervals resample {count:,} logs." if count > 1 else "A single log gives no interval.")
    one, other = (_values(side, shared, a.before_fix is not None and b.before_fix is not None) for side in (a, b))
    if EC in version.metrics and (uneven := int((one[SHORT[EC]].isna() != other[SHORT[EC]].isna()).sum())):
        notes.append(f"{uneven:,} scenes have extended comfort on one side only, which alone moves their scores.")
    one, other = one.where(other.notna()), other.where(one.notna())
    if a.protocol.two_stage:
        rows = _two_stage_rows(a, b, one, other, logs, notes, whole=not left_out)
    else:
        rows = _rows("", one, other, totals(one, logs), totals(other, logs))
    return Comparison(protocol, (a, b), rows, notes, _scenes(version, a, b, shared, left_out), left_out)


def _values(side: Side, tokens: pd.Index, both_before_fix: bool) -> pd.DataFrame:
    version = side.protocol.version
    columns = {version.score_name: side.scores["score"]}
    if both_before_fix:
        columns[version.score_name + _BEFORE] = side.before_fix
    return pd.DataFrame(columns | {SHORT[metric]: side.scores[metric] for metric in version.metrics}).loc[tokens]


def _rows(prefix: str, one: pd.DataFrame, other: pd.DataFrame, of_a: Totals, of_b: Totals) -> list[Row]:
    """A scene is fixed when its score leaves zero, and a sub-metric when it reaches one. Progress has no pass mark."""
    differences, rows = estimates(Totals(of_b.sums - of_a.sums, of_a.counts)), []
    means_a, means_b = (side.sums.sum() / side.counts.sum() for side in (of_a, of_b))
    for name in one:
        before, after = (side[name] >= 1 if name in SHORT.values() else side[name] > 0 for side in (one, other))
        counts = () if name == SHORT[EP] else (int((after & ~before).sum()), int((before & ~after).sum()))
        rows.append(Row(prefix + name, means_a[name], means_b[name], differences[name], *counts))
    return rows


def _two_stage_rows(
    a: Side, b: Side, one: pd.DataFrame, other: pd.DataFrame, logs: pd.Series, notes: list[str], whole: bool
) -> list[Row]:
    """Only a finished run has the second stage's weights, which follow from its own plans."""
    second, name = a.scores["second_stage"][one.index], a.protocol.version.score_name
    weights = [side.run.weights for side in (a, b) if side.run and not np.isnan(side.filed)]
    weights = [table[table["first_stage"].isin(one.index)] for table in weights]
    if len(weights) == 2 and all(table["token"].isin(one.index).all() for table in weights):
        of_a, of_b = (stage_totals(values, table, logs) for values, table in zip((one, other), weights))
        combined = _rows("combined ", one[[name]], other[[name]], of_a[2], of_b[2])
        first = _rows("stage one ", one[~second], other[~second], of_a[0], of_b[0])
        return combined + first + _rows("stage two ", one[second], other[second], of_a[1], of_b[1])

    notes.append("Without both sides' weights, stage two's means are unweighted, unlike the official ones.")
    rows, old = [], [side.before_fix is not None for side in (a, b)]
    if whole and old[0] == old[1] and not np.isnan(a.filed + b.filed):
        rows.append(Row(f"combined {name}{_BEFORE * old[0]}, as filed", a.filed, b.filed, Estimate(b.filed - a.filed)))
    else:
        notes.append("The combined scores cannot be recomputed, and as filed they are not comparable.")
    for prefix, part in (("stage one ", ~second), ("stage two, unweighted ", second)):
        if part.any():
            rows += _rows(prefix, one[part], other[part], totals(one[part], logs), totals(other[part], logs))
        # The human filter does not act in stage two.
        one, other = (side.drop(columns=name + _BEFORE, errors="ignore") for side in (one, other))
    return rows


def _scenes(version: Version, a: Side, b: Side, shared: pd.Index, left_out: dict[str, list[str]]) -> pd.DataFrame:
    """The largest changes first. The cause is the metric whose lost points moved most in the change's direction."""
    before, after = a.scores.loc[shared], b.scores.loc[shared]
    gain = after["score"] - before["score"]
    moved = pd.DataFrame(version.points_lost(before)) - pd.DataFrame(version.points_lost(after))
    cases = {
        "fixed": (before["score"] == 0) & (gain > 0),
        "broken": (after["score"] == 0) & (gain < 0),
        "better": gain > 1e-6,
        "worse": gain < -1e-6,
    }
    change = pd.Series(np.select(list(cases.values()), list(cases), "same"), shared)
    cause = moved.mul(np.sign(gain), axis=0).idxmax(axis=1).where(change != "same")
    reasons = {token: reason for reason, tokens in left_out.items() for token in tokens}
    columns = {"change": pd.concat([change, pd.Series(reasons, dtype=object)]), "cause": cause, "difference": gain}
    for metric in ("score", *version.metrics):
        columns |= {f"{metric}_a": a.scores[metric], f"{metric}_b": b.scores[metric]}
    scenes = pd.DataFrame(columns).rename_axis("token").sort_index()
    return scenes.sort_values("difference", key=abs, ascending=False, kind="stable")
