"""The run folder: what it holds, who may write to it, and the plans that it has so far."""

from __future__ import annotations

import hashlib
import json
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from dawn_agent.data.dataset import Clip
from dawn_agent.data.logs import expecting
from dawn_agent.data.plans import INTERVAL, Plans, read_arrays, write_plans
from dawn_agent.errors import DawnError, listed
from dawn_agent.files import write_text

FORMAT = 1
MANIFEST, PLANS, SUMMARY = "manifest.json", "plans.npz", "summary.json"
FAILURES, CRASHES, WEIGHTS, REPORT = "failures.csv", "crashes.csv", "weights.csv", "report.html"
SCENES = "scenes.csv"
_UNFINISHED = "unfinished_plans"
_SAVE_EVERY = 5.0  # s


def digest_of(texts: Iterable[str] = (), arrays: Mapping[str, np.ndarray] | None = None) -> str:
    digest = hashlib.sha256("\n".join(texts).encode())
    for name, array in sorted((arrays or {}).items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).tobytes())
    return digest.hexdigest()[:32]


def scenes_digest(clips: Iterable[Clip]) -> str:
    return digest_of(f"{clip.token} {clip.source.digest}" for clip in clips)


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        raise DawnError(f"{folder} is not a run folder: it has no {MANIFEST}.")
    with expecting("a run's manifest", path):
        manifest = json.loads(path.read_bytes())
        if manifest["format_version"] > FORMAT:
            raise DawnError(f"{folder} has format {manifest['format_version']}, and needs a newer dawn-agent.")
        return {"identity": dict(manifest["identity"]), "protocols": list(manifest["protocols"]), **manifest}


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The lock goes with its process, however that ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise DawnError(f"Another run is writing to {folder}. Wait for it, or give another output_dir.") from None
    try:
        yield
    finally:
        lock.release()


def earlier_run(folder: Path, outputs: Iterable[str]) -> dict[str, Any] | None:
    """The manifest of the run to resume. `outputs` are files that a new run would overwrite."""
    if (folder / MANIFEST).exists():
        return read_manifest(folder)
    ours = (PLANS, SUMMARY, FAILURES, CRASHES, WEIGHTS, REPORT, SCENES, _UNFINISHED, *outputs)
    if taken := [name for name in ours if (folder / name).exists()]:
        raise DawnError(f"{folder} is not a run folder, but holds {listed(taken)}. Give another output_dir.")
    return None


class RunFolder:
    """A locked folder being written. Plans are saved as they come; scores are cheap, and always computed afresh."""

    def __init__(self, path: Path, manifest: dict[str, Any], earlier: dict[str, Any] | None) -> None:
        """`manifest["identity"]` is all that decides the results. An earlier run's must be the same."""
        self.path, self.manifest = path, json.loads(json.dumps({"format_version": FORMAT, **manifest}))
        self.rows: dict[str, dict[str, np.ndarray]] = {}
        self._unsaved: list[str] = []
        self._saved_at = time.monotonic()
        if earlier is not None:
            if changes := list(_differences(earlier["identity"], self.manifest["identity"], "")):
                raise DawnError(f"{path} holds a run that differs in {listed(changes)}. Give another output_dir.")
            self.manifest["plans_digests"] = earlier.get("plans_digests", [])
            self._resume()
        self._write_manifest()

    def _resume(self) -> None:
        for file in [*self.path.glob(PLANS), *sorted(self.path.glob(f"{_UNFINISHED}/[!.]*.npz"))]:
            try:
                plans = read_arrays(file)
            except DawnError:
                continue  # damaged, so its scenes are planned again
            if file.name == PLANS and digest_of(plans.tokens, plans.arrays) not in self.manifest["plans_digests"]:
                raise DawnError(f"{file} was changed after its run. Score it with plans=FILE into another output_dir.")
            self.rows.update(rows_of(plans))

    def _write_manifest(self) -> None:
        write_text(self.path / MANIFEST, json.dumps(self.manifest, indent=1) + "\n")

    def add(self, rows: Mapping[str, dict[str, np.ndarray]]) -> None:
        self.rows.update(rows)
        self._unsaved += rows
        if time.monotonic() - self._saved_at > _SAVE_EVERY:
            self.save()

    def save(self) -> None:
        if self._unsaved:
            write_plans(self.path / _UNFINISHED / f"{secrets.token_hex(8)}.npz", self.plans(self._unsaved))
        self._unsaved, self._saved_at = [], time.monotonic()

    def plans(self, tokens: Iterable[str], interval: float = INTERVAL) -> Plans:
        """Of those of these scenes that have one."""
        planned = [token for token in tokens if token in self.rows]
        names = self.rows[planned[0]] if planned else ()
        return Plans(planned, {name: np.array([self.rows[t][name] for t in planned]) for name in names}, interval)

    def finish_plans(self, interval: float) -> None:
        """Gathers all plans in `plans.npz`. The manifest knows both the old file and the new until that is in place."""
        plans = self.plans(self.manifest["tokens"], interval)
        if plans.tokens:
            digest = digest_of(plans.tokens, plans.arrays)
            self.manifest["plans_digests"] = [*self.manifest.get("plans_digests", []), digest]
            self._write_manifest()
            write_plans(self.path / PLANS, plans)
            self.manifest["plans_digests"] = [digest]
            self._write_manifest()
        self._unsaved = []
        shutil.rmtree(self.path / _UNFINISHED, ignore_errors=True)


def rows_of(plans: Plans) -> dict[str, dict[str, np.ndarray]]:
    return {t: {name: array[row] for name, array in plans.arrays.items()} for row, t in enumerate(plans.tokens)}


def _differences(old: Any, new: Any, name: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _differences(old.get(key), new.get(key), f"{name}.{key}" if name else key)
    elif old != new:
        yield name if isinstance(old, dict) or isinstance(new, dict) else f"{name} ({old}, now {new})"
