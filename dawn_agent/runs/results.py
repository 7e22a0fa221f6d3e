"""Joins a run's scored shards into its CSVs and summary."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dawn_agent.analysis.failures import failure_table, scene_table
from dawn_agent.data.dataset import Clip, Dataset
from dawn_agent.runs.folder import FAILURES, WEIGHTS, RunFolder
from dawn_agent.runs.outcome import write_outcome
from dawn_agent.runs.shard import UNFILTERED, Scored
from dawn_agent.scoring.aggregate import Pair, adjacent_pairs, group_pairs, official_table, stage_means, stage_weights
from dawn_agent.scoring.evidence import extended_evidence
from dawn_agent.scoring.metrics.extended_comfort import extended_comfort
from dawn_agent.scoring.metrics.finding import VALUE
from dawn_agent.scoring.protocols import EC, Protocol
from dawn_agent.tables import write_csv

BEFORE_FIX = "score_before_2025_09_fix"
_PAIRS_AT_ONCE = 4096


def clips_of(dataset: Dataset, protocols: Sequence[Protocol]) -> list[Clip]:
    """One-stage protocols take a two-stage split's first stage."""
    both = any(protocol.two_stage for protocol in protocols)
    return [clip for clip in dataset.clips if both or not clip.synthetic]


def write_results(
    folder: RunFolder, dataset: Dataset, protocols: Sequence[Protocol], shards: list[Scored], unplanned: dict[str, str]
) -> dict[str, Any]:
    """Returns the summary. A protocol with a crashed scene has no headline in any file."""
    all_scores = _joined([shard.scores for shard in shards])
    evidence = [shard.evidence for shard in shards]
    motions = {token: motion for shard in shards for token, motion in shard.motions.items()}
    tables, results = {}, {}
    for protocol in protocols:
        version, clips = protocol.version, clips_of(dataset, [protocol])
        columns = [*version.metrics, *(UNFILTERED + metric for metric in version.forgivable)]
        table = all_scores[all_scores["protocol"] == protocol.name].set_index("token")
        table = table.reindex(index=[clip.token for clip in clips], columns=columns).astype(np.float64)
        if EC in version.metrics:
            pairs = group_pairs(dataset.groups, dataset.by_token) if protocol.two_stage else adjacent_pairs(clips)
            findings = _extended_comfort(pairs, {t: both[0] for t, both in motions.items()}, protocol.two_stage)
            humans = {token: both[1] for token, both in motions.items() if len(both) > 1}
            human = {t: f[VALUE] for t, f in _extended_comfort(pairs, humans, protocol.two_stage).items()}
            table[EC] = [findings[token][VALUE] if token in findings else np.nan for token in table.index]
            failed = [
                {"token": token, "protocol": protocol.name, "metric": EC, "human_value": human.get(token, np.nan)}
                | extended_evidence(finding)
                for token, finding in findings.items()
                if finding[VALUE] < 1
            ]
            evidence.append(pd.DataFrame(failed))
        table["score"] = version.score(table)
        table[BEFORE_FIX] = version.score(table.assign(**{m: table[UNFILTERED + m] for m in version.forgivable}))
        weights = None
        if protocol.two_stage and table["score"].notna().all():
            ends = {clip.token: folder.rows[clip.token]["plans"][-1] for clip in clips if not clip.synthetic}
            weights = stage_weights(dataset.groups, dataset.by_token, ends)
            write_csv(folder.path / WEIGHTS, weights)
        official = official_table(protocol, table, np.array([clip.synthetic for clip in clips]), weights)
        write_csv(folder.path / f"{protocol.name}.csv", official, index=True)
        tables[protocol.name] = table[table["score"].notna()]
        results[protocol.name] = _result(protocol, table, weights)

    scenes = scene_table(clips_of(dataset, protocols))
    write_csv(folder.path / FAILURES, failure_table(tables, _joined(evidence), scenes))
    crashes = {token: ("planning", error) for token, error in unplanned.items()}
    crashes |= {token: ("scoring", error) for shard in shards for token, error in shard.crashes.items()}
    return write_outcome(folder, dataset.split.name, results, scenes["log"], crashes)


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    filled = [table.dropna(axis=1, how="all") for table in tables if len(table)]
    return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame(columns=["token", "protocol", "metric"])


def _extended_comfort(pairs: list[Pair], motions: dict[str, np.ndarray], shared: bool) -> dict[str, np.ndarray]:
    """Findings (6,) by token: of each pair's later scene, or of both if `shared`."""
    findings = {}
    for shift in {pair.shift for pair in pairs}:
        alike = [pair for pair in pairs if pair.shift == shift and pair.now in motions and pair.previous in motions]
        for start in range(0, len(alike), _PAIRS_AT_ONCE):
            some = alike[start : start + _PAIRS_AT_ONCE]
            now, previous = np.array([[motions[pair.now], motions[pair.previous]] for pair in some]).swapaxes(0, 1)
            for pair, finding in zip(some, extended_comfort(now, previous, shift)):
                findings.update(dict.fromkeys(pair[: 2 if shared else 1], finding))
    return findings


def _result(protocol: Protocol, table: pd.DataFrame, weights: pd.DataFrame | None) -> dict[str, Any]:
    version, scored = protocol.version, int(table["score"].notna().sum())
    result: dict[str, Any] = {"name": version.score_name, "scenes": len(table), "scored": scored, "score": None}
    if scored < len(table):
        return result

    def values(means: pd.Series) -> dict[str, float | None]:
        names = [*version.metrics, "score", *([BEFORE_FIX] if version.forgivable else [])]
        return {name: None if np.isnan(means[name]) else float(means[name]) for name in names}

    if weights is None:
        result |= values(table.mean())
    else:
        one, two, combined = (values(means) for means in stage_means(table, weights))
        result |= {"score": combined["score"], BEFORE_FIX: combined[BEFORE_FIX], "stage_one": one, "stage_two": two}
    if version.forgivable:
        result["scenes_with_extended_comfort"] = int(table[EC].notna().sum())
        result["forgiven"] = {m: int((table[m] > table[UNFILTERED + m]).sum()) for m in version.forgivable}
    return result
