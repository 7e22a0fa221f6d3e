"""CSV files in which users' text stays text when a spreadsheet opens them."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from dawn_agent.files import atomic_path

_STARTS = ("=", "+", "-", "@", "\t", "\n", "'")  # of a formula, and of the quote that disarms one


def write_csv(path: Path, table: pd.DataFrame, index: bool = False) -> None:
    """Text that a spreadsheet would run gets a leading quote, which `unguarded` takes off again."""
    texts = {name: column.map(_guarded) for name, column in table.items() if column.dtype.kind not in "biuf"}
    with atomic_path(path) as scratch:
        table.assign(**texts).to_csv(scratch, index=index)


def _guarded(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = cell.replace("\r", "\n")  # the writer does not quote a lone return, which would start a new row
    return f"'{text}" if text.lstrip(" ").startswith(_STARTS) else text


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].lstrip(" ").startswith(_STARTS) else cell
