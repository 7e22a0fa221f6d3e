"""Prints a run's summary."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any

from dawn_agent.errors import DawnError
from dawn_agent.nuscenes.metrics import PROTOCOL as NUSCENES
from dawn_agent.nuscenes.text import table_lines
from dawn_agent.runs.folder import CRASHES
from dawn_agent.runs.results import BEFORE_FIX
from dawn_agent.scoring.protocols import COMFORT, DAC, EP, NC, PROTOCOLS, SHORT, TTC, V1

_PAPER_ORDER = (NC, DAC, EP, COMFORT, TTC)  # of the DAWN paper's PDMS table; its EPDMS table has the official order


def summary_text(summary: dict[str, Any]) -> str:
    labels = f" ({', '.join(summary['labels'])})" if summary["labels"] else ""
    lines = [f"{summary['agent']} on {summary['split']}{labels}"]
    if summary["official_metric_cache"]:
        lines.append(f"Scored against the official metric cache {summary['official_metric_cache']}")
    for name, result in summary["protocols"].items():
        if name == NUSCENES:
            lines += ["", *table_lines(result, summary["agent"])]
        elif result["score"] is None:
            lines += [
                "",
                f"{name}: no {result['name']}, since only {result['scored']} of {result['scenes']} scenes were scored",
            ]
        else:
            lines += ["", *_table(name, result)]
    return "\n".join(lines)


def _table(name: str, result: dict[str, Any]) -> list[str]:
    version = PROTOCOLS[name].version
    metrics = _PAPER_ORDER if version is V1 else version.metrics
    rows = {f"{result['scenes']} scenes": result}
    if "stage_one" in result:
        rows = {"stage one": result["stage_one"], "stage two": result["stage_two"], "combined": result}
    lines = [f"{name:<14}" + "".join(f"{title:>7}" for title in [*map(SHORT.get, metrics), result["name"]])]
    for title, row in rows.items():
        cells = ["-" if row.get(metric) is None else f"{100 * row[metric]:.1f}" for metric in (*metrics, "score")]
        lines.append(f"{title:<14}" + "".join(f"{cell:>7}" for cell in cells))
    if version.forgivable:
        forgiven = ", ".join(f"{SHORT[metric]} {count}" for metric, count in result["forgiven"].items() if count)
        lines.append(f"  EPDMS as computed before the 2025-09 fix: {100 * result[BEFORE_FIX]:.1f}")
        lines.append(f"  Scenes with EC: {result['scenes_with_extended_comfort']} of {result['scenes']}")
        lines.append(f"  Scenes forgiven because the human fails too: {forgiven or 'none'}")
    return lines


def check_complete(crashes: dict[str, str], where: Path | None = None) -> None:
    """Raises with the commonest cause. `where` is the run folder that lists them all."""
    if crashes:
        cause = Counter(crashes.values()).most_common(1)[0][0]
        token = next(token for token, error in crashes.items() if error == cause)
        rest = f" {where / CRASHES} lists them; the same command with output_dir={where} resumes." if where else ""
        raise DawnError(f"{len(crashes)} scenes crashed, among them {token}: {cause}\nFinished work is kept.{rest}")
