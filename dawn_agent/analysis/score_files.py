"""Reads the devkit's score CSVs, also as a spreadsheet saves them again."""

from __future__ import annotations

import codecs
import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from dawn_agent.analysis.run import joined_stages
from dawn_agent.errors import DawnError, listed
from dawn_agent.scoring.aggregate import STAGES
from dawn_agent.scoring.protocols import PROTOCOLS, Protocol
from dawn_agent.tables import unguarded

MAX_BYTES = 100 << 20  # navtrain's scores take about 10 MB
_TOKEN = re.compile(r"[0-9a-f]{16,}")  # NAVSIM's have 16 or 17 digits
_NUMBER = re.compile(r"[+-]?\d[\d.,\s']*(e[+-]?\d+)?|[+-]?inf(inity)?|#num!|#+", re.IGNORECASE)
_BLANKS = ("", "nan", "na", "n/a", "#n/a")
_SUMMARY_ROWS = {row for protocol in PROTOCOLS.values() for row in protocol.summary_rows}


class ScoreFile(NamedTuple):
    protocol: Protocol  # v2 stands for v2_reactive too: a file does not say which traffic it met
    scores: pd.DataFrame  # as `Run.scores` gives them
    filed: float  # the headline in its summary row; NaN if there is none


def read_score_file(path: Path) -> ScoreFile:
    header, rows = _rows(path)
    protocol, columns = _protocol(header, path)
    if repeated := [name for name in ("token", *columns) if header.count(name) > 1]:
        raise DawnError(f"{path} has several columns named {listed(repeated)}.")
    cells = dict(zip(header, zip(*rows.values())))
    tokens = [unguarded(token) for token in cells["token"]]
    _check_tokens(tokens, list(rows), path)
    numbers = {name: [_number(cell, name, line, path) for line, cell in zip(rows, cells[name])] for name in columns}
    table = pd.DataFrame(numbers, pd.Index(tokens, name="token"))
    filed = table["score"].get(protocol.summary_rows[-1], math.nan)
    if "valid" in cells:  # the devkit leaves a failed scene blank, so "false" in any other language is not missed
        table.loc[[cell.lower() == "false" for cell in cells["valid"]]] = math.nan
    scores = joined_stages(table[~table.index.isin(_SUMMARY_ROWS)], protocol.version.metrics)
    if scores["score"].isna().all():
        raise DawnError(f"{path} has no scored scene.")
    return ScoreFile(protocol, scores, float(filed))


def check_rounded(one: Iterable[str], other: Iterable[str], name: str) -> None:
    """Of the tokens that only one side has. A spreadsheet keeps 15 digits, which can leave what looks like a token."""
    numbers = np.array([float(token) for token in other if re.fullmatch(r"\d+(e\d+)?", token)])
    suspects = [token for token in one if re.fullmatch(r"\d{15,}0", token)]
    if rounded := [token for token in suspects if np.isclose(numbers, float(token), rtol=1e-14).any()]:
        raise _turned_into_numbers(name, rounded)


def _turned_into_numbers(name: object, tokens: Sequence[str]) -> DawnError:
    return DawnError(
        f"In {name}, a spreadsheet has turned {len(tokens)} of the tokens into numbers: {listed(tokens, 50)}. They "
        "cannot be restored. Use the original file, or import it with the token column as text."
    )


def _rows(path: Path) -> tuple[list[str], dict[int, list[str]]]:
    """The header, and the rows that are not blank by their line."""
    if path.stat().st_size > MAX_BYTES:
        raise DawnError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB for a file of scores.")
    raw = path.read_bytes()
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = raw.decode("utf-16" if wide else "utf-8-sig", "replace")  # all that is read of it is ASCII
    text = re.sub(r'\A"?sep=.*', "", text.replace("\r\n", "\n").replace("\r", "\n"))
    first = text.lstrip(" \n,;\t").partition("\n")[0]
    reader = csv.reader(io.StringIO(text), delimiter=max(",;\t|", key=first.count), skipinitialspace=True)
    try:
        lines = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise DawnError(f"{path} is not a CSV file: {error}. From a spreadsheet, save it as CSV.") from error
    rows = {line: cells for line, cells in lines if any(cells)}
    header = [name.lower() for name in rows.pop(min(rows))] if rows else []
    if "token" not in header or not rows:
        raise DawnError(f"{path} is not a CSV file of NAVSIM scores: it needs a header with `token`, and rows.")
    width = max(index for index, name in enumerate(header) if name) + 1
    for line, row in rows.items():
        if len(row) < width or any(row[len(header) :]):
            raise DawnError(f"Line {line} of {path} has {len(row)} cells, and its header has {len(header)}.")
    return header, rows


def _protocol(header: Sequence[str], path: Path) -> tuple[Protocol, list[str]]:
    """The protocol whose official columns these are, and those columns."""
    layouts = {
        protocol.name: [m + s for s in (STAGES if protocol.two_stage else [""]) for m in protocol.version.metrics]
        for protocol in PROTOCOLS.values()
    }
    name = max(layouts, key=lambda name: sum(1 if column in header else -1 for column in layouts[name]))
    columns = [*layouts[name], "score"]
    if absent := [column for column in columns if column not in header]:
        raise DawnError(f"{path} is not a file of NAVSIM scores. For {name} it lacks the columns {listed(absent)}.")
    return PROTOCOLS[name], columns


def _check_tokens(tokens: Sequence[str], lines: Sequence[int], path: Path) -> None:
    if blank := [line for line, token in zip(lines, tokens) if not token]:
        raise DawnError(f"{path} has no token in line {listed(blank)}.")
    navsim = any(map(_TOKEN.fullmatch, tokens))  # another dataset may number its scenes
    numbers = [
        f"{token} (line {line})"
        for line, token in zip(lines, tokens)
        if _NUMBER.fullmatch(token) and not _TOKEN.fullmatch(token) and (navsim or not token.isdigit())
    ]
    if numbers:
        raise _turned_into_numbers(path, numbers)
    if repeated := [token for token, count in Counter(tokens).items() if count > 1]:
        raise DawnError(f"{path} has several rows for {listed(repeated)}.")


def _number(cell: str, column: str, line: int, path: Path) -> float:
    """No score reaches a thousand, so a comma can only be a decimal one."""
    if cell.lower() in _BLANKS:
        return math.nan
    try:
        value = float(cell.removesuffix("%").replace(",", ".")) / (100 if cell.endswith("%") else 1)
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1 + 1e-6:
        raise DawnError(f"In line {line} of {path}, {column} is {cell[:40]!r} and not a number from 0 to 1.")
    return value
