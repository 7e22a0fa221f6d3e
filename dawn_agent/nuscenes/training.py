"""What `dawn train` needs of nuScenes: the samples, a judge, and the model's horizon."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dawn_agent.data.nuscenes import NuScenes, Sample, check_images, data_root_of
from dawn_agent.data.nuscenes_split import is_infos
from dawn_agent.data.nuscenes_status import POSES
from dawn_agent.errors import DawnError, listed
from dawn_agent.nuscenes.metrics import MEAN_UP_TO, Futures, by_horizon
from dawn_agent.training.data import TrainingData, spread

_OF_BOTH_FILES = ("windows=", "can_bus_path=", "scene_filter.has_images=")


def nuscenes_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options of `dawn train`, with the file's data root and a horizon of 3 s wherever they name none."""
    model = options["model"]
    if model["poses"] not in (None, POSES):
        raise DawnError(f"A nuScenes plan has {POSES} poses. Leave model.poses={model['poses']} out.")
    steps = POSES if model["future_steps"] is None else model["future_steps"]
    defaults = {"poses": POSES, "future_steps": steps, "rollout_steps": steps}
    model = {**model, **{name: value for name, value in defaults.items() if model[name] is None}}
    return {**options, "model": model, "data_root": data_root_of(options["train_test_split"], options["data_root"])}


def nuscenes_data(options: Mapping[str, Any], split_overrides: Sequence[str], images: bool = True) -> TrainingData:
    """Validation is on `val_split`, or on the training file's scenes in `val_logs`. The judge gives minus the L2."""
    folders = {name: options[name] for name in ("data_root", "cache_dir")}
    train_set = val_set = NuScenes.open(options["train_test_split"], split_overrides, **folders)
    if options["val_split"] or not options["val_logs"]:
        if not is_infos(options["val_split"]):
            raise DawnError(
                "Training on nuScenes needs samples to validate on. Give val_split=FILE.pkl, or hold scenes of the "
                "training file out with val_logs=[scene-0001,scene-0002]."
            )
        overrides = [override for override in split_overrides if override.startswith(_OF_BOTH_FILES)]
        val_set = NuScenes.open(options["val_split"], overrides, **folders)
    train, val = _of_scenes(train_set, options, "train_logs"), _of_scenes(val_set, options, "val_logs")
    held_out = {sample.log.name for sample in val}
    if val_set is train_set and not options["train_logs"]:
        train = [sample for sample in train if sample.log.name not in held_out]
    if not train:
        raise DawnError("val_logs names every scene of the file, which leaves nothing to train on.")
    both = (
        held_out & {sample.log.name for sample in train} if val_set is train_set else train_set.scenes & val_set.scenes
    )
    if both:
        raise DawnError(f"Training and validation share {len(both)} scenes: {listed(sorted(both))}.")
    judged = spread(val, options["val_scenes"])
    if images:
        check_images([*train, *(val_set.by_token[sample.token] for sample in judged)])

    def judge(tokens: Sequence[str], plans: np.ndarray) -> np.ndarray:
        errors = Futures.of(val_set.keyframes, [val_set.by_token[token] for token in tokens]).l2(plans)
        return -by_horizon(errors)[MEAN_UP_TO][:, -1]

    return TrainingData(train, judged, judge)


def _of_scenes(dataset: NuScenes, options: Mapping[str, Any], option: str) -> list[Sample]:
    if options[option] is None:
        return dataset.clips
    if not isinstance(options[option], list) or not options[option]:
        raise DawnError(f"{option} must be a list of scenes, such as [scene-0001], not {options[option]!r}.")
    wanted = {str(name).strip() for name in options[option]}
    if absent := wanted - {sample.log.name for sample in dataset.clips}:
        raise DawnError(f"{dataset.split.path} has no sample of these {option}: {listed(sorted(absent))}.")
    return [sample for sample in dataset.clips if sample.log.name in wanted]
