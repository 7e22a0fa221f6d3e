"""Choosing the training and validation scenes of a data root in NAVSIM's formats."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from dawn_agent.data.dataset import Clip, Dataset
from dawn_agent.errors import DawnError, listed
from dawn_agent.scoring.scorer import Scorer
from dawn_agent.town.folder import labels_of
from dawn_agent.training.loop import Judge
from dawn_agent.training.samples import Example

_LOG_SPLIT = "planning/script/config/training/default_train_val_test_log_split.yaml"  # in the devkit's package
# Token, plans (K, P, 3) and protocol -> {official column: (K,)}
SubScores = Callable[[str, np.ndarray, str], dict[str, np.ndarray]]


@dataclass(frozen=True)
class TrainingData:
    """All that the trainer knows of a dataset. Each sequence is in the order of its logs."""

    train: Sequence[Example]
    val: Sequence[Example]
    judge: Judge  # of plans for validation scenes
    labels: tuple[str, ...] = ()  # that a checkpoint earns by learning from these scenes
    sub_scores: SubScores | None = None  # of plans for any of the scenes; only the ranker needs them


class Pdms:
    """NAVSIM v1's score of plans in a split."""

    def __init__(self, dataset: Dataset, overrides: Sequence[str] = ()) -> None:
        self._dataset, self._overrides = dataset, overrides

    @cached_property
    def _scorer(self) -> Scorer:
        where = self._dataset.locations
        return Scorer(self._dataset.split.path, where.data_root, where.cache_dir, overrides=self._overrides)

    def sub_scores(self, token: str, plans: np.ndarray, protocol: str = "v1") -> dict[str, np.ndarray]:
        return self._scorer.score(token, plans, protocol)

    def __call__(self, tokens: Sequence[str], plans: np.ndarray) -> np.ndarray:
        return np.array([self.sub_scores(token, plan[None])["score"][0] for token, plan in zip(tokens, plans)])


def navsim_data(options: Mapping[str, Any], split_overrides: Sequence[str]) -> TrainingData:
    """By `train_test_split`, `val_split`, `train_logs` and `val_logs`, as `dawn train --help` describes them."""
    folders = {name: options[name] for name in ("data_root", "cache_dir")}
    train_set = val_set = Dataset.open(options["train_test_split"], split_overrides, **folders)
    logs = {name: options[name] for name in ("train_logs", "val_logs")}
    if options["val_split"]:
        val_set = Dataset.open(options["val_split"], **folders)
    elif not logs["val_logs"]:
        logs = {name: logs[name] or default for name, default in _devkit_logs().items()}
    train, val = _of_logs(train_set, logs, "train_logs"), _of_logs(val_set, logs, "val_logs")
    if val_set is train_set and not logs["train_logs"]:
        val_logs = _log_names(val)
        train = [clip for clip in train if clip.source.path.stem not in val_logs]
    if not train:
        raise DawnError("val_logs names every log of the split, which leaves nothing to train on.")
    contents = {clip.source.digest for clip in train}
    if shared := (_log_names(train) & _log_names(val)) | _log_names([c for c in val if c.source.digest in contents]):
        raise DawnError(f"Training and validation share {len(shared)} logs: {listed(sorted(shared))}.")
    judge = Pdms(val_set, split_overrides if val_set is train_set else ())
    teacher, held_out = judge if val_set is train_set else Pdms(train_set, split_overrides), {c.token for c in val}

    def sub_scores(token: str, plans: np.ndarray, protocol: str) -> dict[str, np.ndarray]:
        return (judge if token in held_out else teacher).sub_scores(token, plans, protocol)

    labels = labels_of(train_set.locations.data_root)
    return TrainingData(train, spread(val, options["val_scenes"]), judge, labels, sub_scores)


def spread(scenes: Sequence[Example], most: int | None) -> list[Example]:
    """At most so many scenes, evenly spaced."""
    count = min(most or len(scenes), len(scenes))
    return [scenes[index * len(scenes) // count] for index in range(count)]


def _log_names(clips: Sequence[Clip]) -> set[str]:
    return {clip.source.path.stem for clip in clips}


def _of_logs(dataset: Dataset, logs: Mapping[str, Any], option: str) -> list[Clip]:
    """As in NAVSIM, the split's scenes whose log is in the list. Synthetic scenes have no logged future."""
    clips = [clip for clip in dataset.clips if not clip.synthetic]
    if logs[option] is None:
        return clips
    if not isinstance(logs[option], list):
        raise DawnError(f"{option} must be a list of log names, such as [a,b], not {logs[option]!r}.")
    wanted = {str(name).strip() for name in logs[option]}
    if not (chosen := [clip for clip in clips if clip.source.path.stem in wanted]):
        raise DawnError(f"No log of the split {dataset.split.name} is in {option} ({listed(sorted(wanted), 3)}).")
    return chosen


def _devkit_logs() -> dict[str, list[str]]:
    root, installed = os.environ.get("NAVSIM_DEVKIT_ROOT"), find_spec("navsim")
    packages = [f"{root}/navsim"] if root else []
    packages += (installed and installed.submodule_search_locations) or ()
    for path in (Path(package, _LOG_SPLIT) for package in packages):
        if path.is_file():
            lists = yaml.load(path.read_bytes(), yaml.CBaseLoader)
            return {name: lists[name] for name in ("train_logs", "val_logs")}
    raise DawnError(
        "Training needs scenes to validate on. Give val_split=SPLIT or val_logs=[a,b], "
        "or set NAVSIM_DEVKIT_ROOT for NAVSIM's own train_logs and val_logs."
    )
