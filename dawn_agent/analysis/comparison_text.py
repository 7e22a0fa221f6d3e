"""A comparison for a terminal, for Markdown and for LaTeX. In each, names from users stay text."""

from __future__ import annotations

import math
import re
from collections.abc import Callable

from dawn_agent.analysis.comparison import Comparison, Row
from dawn_agent.errors import listed
from dawn_agent.scoring.protocols import SHORT

_HEADER = ["", "A", "B", "B - A", "95% interval", "fixed", "broken"]
_LATEX = {sign: f"\\{sign}" for sign in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def as_text(comparison: Comparison, most: int) -> str:
    table = [_HEADER, *map(_cells, comparison.rows)]
    widths = [max(map(len, column)) for column in zip(*table)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *(cell.rjust(width) for cell, width in zip(row[1:], widths[1:]))]).rstrip()
        for row in table
    ]
    return "\n".join([*_heading(comparison), "", *lines, "", *comparison.notes, *_tokens(comparison, most)])


def as_markdown(comparison: Comparison, most: int) -> str:
    def bullets(lines: list[str]) -> list[str]:
        return ["- " + re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", line) for line in lines]

    table = [_HEADER, ["---", *["---:"] * (len(_HEADER) - 1)], *map(_cells, comparison.rows)]
    lines = [f"| {' | '.join(row)} |" for row in table]
    after = bullets([*comparison.notes, *_tokens(comparison, most)])
    return "\n".join([*bullets(_heading(comparison)), "", *lines, "", *after])


def as_latex(comparison: Comparison, most: int) -> str:
    """Needs no package. The caption keeps the labels and the notes with the numbers."""

    def escaped(text: str) -> str:
        return "".join(_LATEX.get(sign, sign) for sign in text)

    def line(cells: list[str]) -> str:
        texts = [re.sub(r"(?<![^ \[])-(?=[\d ])", "$-$", escaped(cell)) for cell in cells]
        return " & ".join(texts) + r" \\"

    caption = escaped(" ".join([*(f"{text}." for text in _heading(comparison)), *comparison.notes]))
    table = [r"\hline", line(_HEADER), r"\hline", *(line(_cells(row)) for row in comparison.rows), r"\hline"]
    table = [r"\begin{tabular}{lrrrrrr}", *table, r"\end{tabular}"]
    lines = [r"\begin{table}", r"\centering", f"\\caption{{{caption}}}", *table, r"\end{table}"]
    return "\n".join([*lines, *(f"% {text}" for text in _tokens(comparison, most))])


FORMATS: dict[str, Callable[[Comparison, int], str]] = {"text": as_text, "markdown": as_markdown, "latex": as_latex}


def _printable(text: str) -> str:
    return "".join(sign if sign.isprintable() else " " for sign in text)


def _heading(comparison: Comparison) -> list[str]:
    sides, count = comparison.sides, comparison.scenes["difference"].count()
    lines = [f"{sides[0].protocol.version.score_name} under protocol {comparison.protocol}, {count:,} paired scenes"]
    for letter, side in zip("AB", sides):
        lines.append(_printable(f"{letter}: {side.name}" + (f" ({'; '.join(side.labels)})" if side.labels else "")))
    return lines


def _cells(row: Row) -> list[str]:
    def points(value: float, sign: str = "") -> str:
        return "" if math.isnan(value) else f"{round(100 * value, 2) + 0.0:{sign}.2f}"  # never -0.00

    value, low, high = (points(x, "+") for x in row.difference)
    counts = ["" if count is None else str(count) for count in (row.fixed, row.broken)]
    return [row.title, points(row.a), points(row.b), value, f"[{low}, {high}]" if low else "", *counts]


def _tokens(comparison: Comparison, most: int) -> list[str]:
    scenes, lines = comparison.scenes, []
    for change, meaning in (("fixed", "zero in A only"), ("broken", "zero in B only")):
        causes = scenes.loc[scenes["change"] == change, "cause"]
        names = listed((f"{token} ({SHORT[cause]})" for token, cause in causes.items()), most)
        lines.append(f"{len(causes):,} {change}, with a score of {meaning}" + (f": {names}" if names else "."))
    lines += [f"{len(tokens):,} {reason}: {listed(tokens, most)}" for reason, tokens in comparison.left_out.items()]
    return [_printable(line) for line in lines]
