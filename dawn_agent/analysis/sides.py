"""What `dawn compare` takes: the scores of a run or of an official CSV, with what is known of their making."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from dawn_agent.analysis.run import Run
from dawn_agent.analysis.score_files import read_score_file
from dawn_agent.errors import DawnError, listed
from dawn_agent.runs.folder import MANIFEST, read_manifest
from dawn_agent.scoring.protocols import EC, PROTOCOLS, Protocol

_ROUNDING = 0.011  # of a file saved with two decimals; the old filter changes a score by at least 2/16 × 1/4


@dataclass(frozen=True)
class Side:
    """Scores under one protocol."""

    name: str
    protocol: Protocol
    scores: pd.DataFrame  # as `Run.scores` gives them. `score` is always as computed since the 2025-09 fix
    filed: float  # the headline that its source states, or NaN
    labels: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # each follows the side's letter
    run: Run | None = None
    before_fix: pd.Series | None = None  # the scores as filed, if they are from before that fix

    @property
    def scored(self) -> pd.Index:
        return self.scores.index[self.scores["score"].notna()]


def sides_of(path: Path) -> dict[str, Side]:
    """By each protocol that a path may hold. An official one-stage v2 file may hold either kind of traffic."""
    if path.is_dir():
        if not (path / MANIFEST).exists():
            raise DawnError(f"{path} is not a run folder: it has no {MANIFEST}. Of the devkit's output, name the CSV.")
        run = Run(path)
        if not (names := [name for name in run.summary["protocols"] if name in PROTOCOLS]):
            raise DawnError(f"{path} holds {listed(run.summary['protocols'])}. Only NAVSIM's protocols are compared.")
        return {name: _of_run(run, name) for name in names}
    if not path.is_file():
        raise DawnError(f"{path} does not exist.")
    ours = path.name in [f"{name}.csv" for name in PROTOCOLS] and (path.parent / MANIFEST).exists()
    if ours and path.stem in read_manifest(path.parent)["protocols"]:
        return {path.stem: _of_run(Run(path.parent), path.stem)}
    side = _of_file(path)
    return dict.fromkeys(["v2", "v2_reactive"] if side.protocol.name == "v2" else [side.protocol.name], side)


def _of_run(run: Run, name: str) -> Side:
    summary = run.summary
    labels = summary["labels"] + ["official metric cache"] * bool(summary["official_metric_cache"])
    filed, title = summary["protocols"][name]["score"], f"{run.path}, {summary['agent']} on {summary['split']}"
    scores = read_score_file(run.path / f"{name}.csv").scores  # a spreadsheet may have saved it in place
    return Side(title, PROTOCOLS[name], scores, math.nan if filed is None else filed, labels, run=run)


def _of_file(path: Path) -> Side:
    protocol, scores, filed = read_score_file(path)
    version, given = protocol.version, scores["score"]
    if len(holes := scores.index[given.notna() & scores.drop(columns=EC, errors="ignore").isna().any(axis=1)]):
        raise DawnError(f"{path} has a score but not every sub-score for {listed(holes)}.")
    labels, notes = ["traffic unknown"] * (protocol.name == "v2"), []
    if not protocol.two_stage and abs(given.mean() - filed) > _ROUNDING / 20 and round(given.mean(), 2) != filed:
        notes.append(f"states a mean of {100 * filed:.2f}, but its rows give {100 * given.mean():.2f}.")
    # The old human filter raised a row's columns and left its score, which is then below what they give.
    recomputed = version.score(scores).where(given.notna())
    below, above = recomputed - given > _ROUNDING, given - recomputed > _ROUNDING
    if version.forgivable and below.any() and not above.any():
        labels.append("from before the 2025-09 human-filter fix")
        stated = "" if math.isnan(filed) else f" As filed, it scores {100 * filed:.2f}."
        notes.append(f"has {below.sum():,} scores below what their columns give, so all are recomputed.{stated}")
        return Side(str(path), protocol, scores.assign(score=recomputed), filed, labels, notes, before_fix=given)
    if len(odd := scores.index[below | above]):
        raise DawnError(
            f"In {path}, {len(odd)} scores do not follow from their rows by the rules of {protocol.name}: "
            f"{listed(odd)}. The file was edited, or comes from another version of the devkit."
        )
    return Side(str(path), protocol, scores, filed, labels, notes)
