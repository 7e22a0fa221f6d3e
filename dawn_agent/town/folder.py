"""A town's folder: what marks it as one, and how it is replaced."""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dawn_agent.data.logs import expecting
from dawn_agent.errors import DawnError, listed

FORMAT = 1  # raise it whenever the same options would give another town
MANIFEST = "town.json"
LABEL = "town"
_PARTS = ("maps", "navsim_logs", "sensor_blobs", "splits", "town_two_stage", MANIFEST)
_SCRATCH = ".town-partial-"


def read_manifest(root: Path) -> dict[str, Any] | None:
    """`format`, `seed`, `scenes` (by split) and `kinds` (by token), or None if a data root is not a town."""
    path = root / MANIFEST
    if not path.is_file():
        return None
    with expecting("the manifest of a town", path):
        contents = json.loads(path.read_bytes())
        return {key: contents[key] for key in ("format", "seed", "scenes", "kinds")}


def labels_of(root: Path) -> tuple[str, ...]:
    """What weights are labelled that learn from this data root."""
    return (LABEL,) if read_manifest(root) else ()


@contextmanager
def replacing_town(root: Path) -> Iterator[Path]:
    """Yield a scratch folder whose contents replace the town in `root`, if the block succeeds."""
    _check_replaceable(root)
    root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=root) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        old.mkdir()
        yield new
        for part in _PARTS:
            if (root / part).exists():
                (root / part).rename(old / part)
            if (new / part).exists():
                (new / part).rename(root / part)
    for abandoned in root.glob(f"{_SCRATCH}*"):
        shutil.rmtree(abandoned)


def _check_replaceable(root: Path) -> None:
    if root.exists() and not root.is_dir():
        raise DawnError(f"{root} is a file. Give output_dir a new or empty folder.")
    present = sorted(path.name for path in root.glob("*") if not path.name.startswith(_SCRATCH))
    if present and read_manifest(root) is None:
        raise DawnError(f"{root} is not a town, and holds {listed(present)}. Give output_dir a new or empty folder.")
