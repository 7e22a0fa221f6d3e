"""`dawn compare`: two runs or official CSVs, scene by scene."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from dawn_agent.analysis.arguments import split_paths
from dawn_agent.analysis.comparison import compared
from dawn_agent.analysis.comparison_text import FORMATS
from dawn_agent.analysis.sides import Side, sides_of
from dawn_agent.errors import DawnError, listed
from dawn_agent.runs.options import Options
from dawn_agent.scoring.protocols import protocols_named
from dawn_agent.tables import write_csv

_CHANGES = "token,protocol,change,"  # how a file of ours begins


def main(arguments: Sequence[str]) -> None:
    paths, overrides = split_paths(arguments)
    options = Options.parse("compare", overrides)
    config = options.config
    if len(paths) != 2:
        raise DawnError("Give two run folders or CSV files: dawn compare A B.")
    if str(config["format"]) not in FORMATS:
        raise DawnError(f"format is one of {', '.join(FORMATS)}, not {config['format']!r}.")
    if type(config["show"]) is not int or config["show"] < 1:
        raise DawnError(f"show is a whole number above zero, not {config['show']!r}.")
    output = Path(config["output_path"]).expanduser() if config["output_path"] else None
    if output and output.exists() and not _is_ours(output):
        raise DawnError(f"{output} exists and is not an earlier comparison. Give another output_path.")

    a, b = map(sides_of, paths)
    names = _protocols(paths, a, b, config["protocol"])
    logs = _logs(options, [a[names[0]], b[names[0]]])
    comparisons = [compared(name, a[name], b[name], logs) for name in names]
    if output:
        tables = [c.scenes.reset_index().assign(protocol=c.protocol) for c in comparisons]
        table = pd.concat(tables, ignore_index=True)
        write_csv(output, table[list(dict.fromkeys(["token", "protocol", *table]))])
    text = "\n\n".join(FORMATS[config["format"]](comparison, config["show"]) for comparison in comparisons)
    print(text.encode(encoding := sys.stdout.encoding or "utf-8", "backslashreplace").decode(encoding))


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_CHANGES)) == _CHANGES.encode()


def _protocols(paths: Sequence[Path], a: dict[str, Side], b: dict[str, Side], asked: Any) -> list[str]:
    """Those asked for, or all that both have. A file of unknown traffic is compared once, by default as log replay."""
    common = [name for name in a if name in b]
    names = common if asked is None else [protocol.name for protocol in protocols_named(asked)]
    if not names or not set(names) <= set(common):
        held = [
            f"{path} holds {(' and ' if next(iter(sides.values())).run else ' or ').join(sides)}"
            for path, sides in zip(paths, (a, b))
        ]
        problem = f"Not both have {listed(n for n in names if n not in common)}" if names else "The protocols differ"
        raise DawnError(f"{problem}: {'; '.join(held)}. Scores of different protocols cannot be compared.")
    return names if a[names[0]].run and b[names[0]].run else [min(names)]


def _logs(options: Options, sides: Sequence[Side]) -> pd.Series | None:
    """Each token's log, from the split if one is given, else from a run that knows them."""
    if options.config["train_test_split"]:
        logs = pd.Series({clip.token: clip.log.name for clip in options.dataset().clips})
        if len(absent := sides[0].scored.intersection(sides[1].scored).difference(logs.index)):
            raise DawnError(f"The split lacks {len(absent)} of the compared scenes: {listed(absent)}.")
        return logs
    for side in sides:
        with suppress(DawnError, OSError):  # the comparison says so when the logs stay unknown
            if side.run:
                return side.run.scenes["log"]
    return None
