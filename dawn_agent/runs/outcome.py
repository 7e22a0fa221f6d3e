"""`crashes.csv` and `summary.json`, which are alike for every benchmark."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from dawn_agent.files import write_text
from dawn_agent.runs.folder import CRASHES, FORMAT, SUMMARY, RunFolder
from dawn_agent.tables import write_csv


def write_outcome(
    folder: RunFolder, split: str, results: dict[str, Any], logs: pd.Series, crashes: Mapping[str, tuple[str, str]]
) -> dict[str, Any]:
    """Returns the summary. `results` are by protocol; `logs` and `crashes`, a stage and an error, are by token."""
    rows = [(token, log, *crashes[token]) for token, log in logs.items() if token in crashes]
    (folder.path / CRASHES).unlink(missing_ok=True)
    if rows:
        write_csv(folder.path / CRASHES, pd.DataFrame(rows, columns=["token", "log", "stage", "error"]))
    summary = {
        "format_version": FORMAT,
        "agent": folder.manifest["identity"]["agent"],
        "labels": folder.manifest["labels"],
        "split": split,
        "official_metric_cache": folder.manifest["official_metric_cache"],
        "complete": not rows,
        "crashes": {token: error for token, _, _, error in rows},
        "protocols": results,
    }
    write_text(folder.path / SUMMARY, json.dumps(summary, indent=1) + "\n")
    return summary
