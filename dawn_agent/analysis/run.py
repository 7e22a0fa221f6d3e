"""A finished run folder, read back."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dawn_agent.data.dataset import Dataset
from dawn_agent.data.locations import Locations
from dawn_agent.data.logs import expecting
from dawn_agent.data.nuscenes import NuScenes
from dawn_agent.data.nuscenes_split import is_infos, load_infos_split
from dawn_agent.data.plans import Plans, read_arrays
from dawn_agent.data.splits import load_split
from dawn_agent.errors import DawnError
from dawn_agent.runs.benchmark import Data
from dawn_agent.runs.folder import (
    CRASHES,
    FAILURES,
    PLANS,
    SCENES,
    SUMMARY,
    WEIGHTS,
    digest_of,
    read_manifest,
    scenes_digest,
)
from dawn_agent.scoring.aggregate import STAGES
from dawn_agent.scoring.protocols import PROTOCOLS
from dawn_agent.tables import unguarded

_TEXT = ("token", "first_stage", "log", "city", "track", "light", "error")  # never numbers, however they look


class Run:
    """`moved` has new values for the fields of `Locations`. `dataset` saves opening the run's split again."""

    def __init__(self, path: Path, moved: Mapping[str, Any] | None = None, dataset: Data | None = None) -> None:
        self.path, self.manifest = path, read_manifest(path)
        if not (path / SUMMARY).is_file():
            raise DawnError(f"The run in {path} has not finished. `dawn evaluate` with that output_dir resumes it.")
        with expecting("a run's summary", path / SUMMARY):
            summary = json.loads((path / SUMMARY).read_bytes())
            self.summary = {**summary, "protocols": dict(summary["protocols"]), "labels": list(summary["labels"])}
        self._moved = {name: Path(to).expanduser().absolute() for name, to in (moved or {}).items() if to}
        self._opened = dataset

    def table(self, name: str, *columns: str) -> pd.DataFrame:
        """One of the run's CSV files, which must have these columns."""
        with expecting("a table as `dawn evaluate` wrote it", self.path / name):
            table = pd.read_csv(self.path / name, converters=dict.fromkeys(_TEXT, unguarded), low_memory=False)
            if absent := [column for column in columns if column not in table]:
                raise KeyError(absent[0])
        return table

    def scores(self, protocol: str) -> pd.DataFrame:
        """By token: a NAVSIM protocol's sub-scores, `score`, and whether it is `second_stage`. NaN if it crashed."""
        rules = PROTOCOLS[protocol]
        table = self.table(f"{protocol}.csv", "token", "score").set_index("token")
        with expecting(f"a table of {protocol} scores", self.path / f"{protocol}.csv"):
            scores = joined_stages(table.drop(list(rules.summary_rows)), rules.version.metrics)
            if len(scores) != (count := self.summary["protocols"][protocol]["scenes"]):
                raise ValueError(f"it has {len(scores)} of the run's {count} scenes")
        return scores

    @cached_property
    def failures(self) -> pd.DataFrame:
        return self.table(FAILURES, "token", "protocol", "metric", "points_lost")

    @cached_property
    def crashes(self) -> list[dict[str, Any]]:
        return self.table(CRASHES).to_dict("records") if self.summary["crashes"] else []

    @cached_property
    def weights(self) -> pd.DataFrame:
        return self.table(WEIGHTS, "token", "first_stage", "weight")

    @cached_property
    def plans(self) -> Plans:
        plans = read_arrays(self.path / PLANS)
        if digest_of(plans.tokens, plans.arrays) not in self.manifest["plans_digests"]:
            raise DawnError(f"{self.path / PLANS} was changed after its run.")
        return plans

    def planned(self, token: str) -> dict[str, np.ndarray]:
        """A scene's rows of plans.npz."""
        row = self.plans.tokens.index(token)
        return {name: array[row] for name, array in self.plans.arrays.items()}

    @cached_property
    def scenes(self) -> pd.DataFrame:
        """By token: the log, city, command and speed. The report saves them, so that a folder can leave its data."""
        if self._opened is None and (self.path / SCENES).is_file():
            saved = self.table(SCENES, "token", "log", "city", "command", "speed").set_index("token")
            if saved.index.tolist() == self.manifest["tokens"]:
                return saved
        from dawn_agent.analysis.failures import scene_table  # imports numba

        return scene_table(self.dataset().clips).round(3)

    def dataset(self) -> Data:
        """The run's scenes, if the data is still as it was."""
        if self._opened is None:
            recorded, split = self.manifest["locations"], self.manifest["split"]
            locations = Locations.of({name: path and self._now(path) for name, path in recorded.items()} | self._moved)
            if not locations.data_root.is_dir():
                raise DawnError(f"The data root {locations.data_root} does not exist. If it moved, give data_root.")
            file, overrides = self._now(split["path"]), split["overrides"]
            dataset: Data = (
                NuScenes(load_infos_split(file, locations.data_root, overrides), locations)
                if is_infos(file)
                else Dataset(load_split(file, locations.data_root, overrides), locations)
            )
            if scenes_digest(dataset.clips) != self.manifest["identity"]["scenes"]:
                raise DawnError(f"The split or the logs in {locations.data_root} are not those that the run scored.")
            self._opened = dataset
        return self._opened

    def _now(self, recorded: str) -> Path:
        """What was inside the data root has moved with it."""
        path, root = Path(recorded), Path(self.manifest["locations"]["data_root"])
        return self._moved.get("data_root", root) / path.relative_to(root) if path.is_relative_to(root) else path


def joined_stages(table: pd.DataFrame, metrics: tuple[str, ...]) -> pd.DataFrame:
    """An official table's numbers with one column a metric, where a two-stage table has one for each stage."""
    if metrics[0] + STAGES[0] not in table:
        return table[[*metrics, "score"]].astype(np.float64).assign(second_stage=False)
    one, two = (table[[m + stage for m in metrics]].astype(np.float64).set_axis(metrics, axis=1) for stage in STAGES)
    return one.fillna(two).assign(score=table["score"].astype(np.float64), second_stage=two.notna().any(axis=1))
