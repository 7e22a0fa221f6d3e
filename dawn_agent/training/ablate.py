"""`dawn ablate`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dawn_agent.checkpoint import load_checkpoint, switched, weights_hash
from dawn_agent.data.dataset import Dataset
from dawn_agent.errors import DawnError, listed
from dawn_agent.files import write_text
from dawn_agent.model.config import ModelConfig
from dawn_agent.model.dawn import Dawn
from dawn_agent.tables import write_csv
from dawn_agent.town.folder import labels_of, read_manifest
from dawn_agent.training.ablation_tables import FULL, RETRAINED, report
from dawn_agent.training.ablations import ABLATIONS, Bench
from dawn_agent.training.command import read_options, recipe_of, started
from dawn_agent.training.data import Pdms, TrainingData, navsim_data
from dawn_agent.training.loop import Feed
from dawn_agent.training.processes import Machine
from dawn_agent.training.recipe import Recipe, train_dawn
from dawn_agent.training.samples import Samples
from dawn_agent.training.store import FrameStore


def main(arguments: Sequence[str]) -> None:
    options, split_overrides = read_options("ablate", arguments)
    recipe, retrain = recipe_of(options), options["retrain"]
    if not isinstance(retrain, list) or not set(map(str, retrain)) <= set(ABLATIONS):
        raise DawnError(f"retrain must be a list of some of {listed(ABLATIONS, 99)}, not {retrain!r}.")
    start, ranked = recipe.output_dir / "stage3.safetensors", recipe.output_dir / "stage5.safetensors"
    path = recipe.checkpoint_path or (ranked if ranked.is_file() else recipe.output_dir / "stage4.safetensors")
    model, labels = load_checkpoint(path)
    if not model.config.active_rounds:
        raise DawnError(f"{path} plans without a round of imagination, so there is nothing to take away.")
    if retrain and not start.is_file():
        raise DawnError(f"Retraining starts from {start}. Give the training run's output_dir, or retrain=[].")
    options["data_root"] = options["data_root"] or options["test_root"]
    folders = {"data_root": options["test_root"] or options["data_root"], "cache_dir": options["cache_dir"]}
    test = Dataset.open(options["test_split"], **folders)
    data = navsim_data(options, split_overrides) if retrain else None

    with started(options, recipe.output_dir) as machine:
        others = {name: _retrained(name, recipe, start, data, machine) for name in retrain if data}
        bench = _bench(model, test, machine)
        scenes = _scenes(test).assign(**_scores(model, bench))
        for name, other in others.items():
            scenes[name + RETRAINED] = _bench(other, test, machine).scores(other)
        about = f"{test.split.name}, {len(scenes):,} scenes; weights {weights_hash(model)[:12]}"
        text = report(scenes, bench.world(model), about, sorted({*labels, *labels_of(test.locations.data_root)}))
        if machine.fabric.is_global_zero:
            write_text(recipe.output_dir / "ablations.md", text)
            write_csv(recipe.output_dir / "ablations.csv", scenes)
        machine.say(text)


def _retrained(name: str, recipe: Recipe, start: Path, data: TrainingData, machine: Machine) -> Dawn:
    machine.say(f"Retraining: {ABLATIONS[name].title}")
    options, folder = {**recipe.model, **ABLATIONS[name].switches}, recipe.output_dir / "ablations" / name
    changed = replace(recipe, model=options, output_dir=folder, checkpoint_path=start)
    return load_checkpoint(train_dawn(changed, [4], data, machine)).model


def _bench(model: Dawn, test: Dataset, machine: Machine) -> Bench:
    config = model.config
    samples = Samples.of_scenes(test.clips, config.poses, config.future_steps)
    store = FrameStore(samples.files, config.image_size, machine)
    store.fill(model.to(machine.fabric.device), machine)
    return Bench(Feed(samples, store.latents), Pdms(test), machine)


def _scenes(test: Dataset) -> pd.DataFrame:
    table = pd.DataFrame([(clip.token, clip.source.path.stem) for clip in test.clips], columns=["token", "log"])
    town = read_manifest(test.locations.data_root)
    return table if town is None else table.assign(kind=table["token"].map(town["kinds"]))


def _scores(model: Dawn, bench: Bench) -> dict[str, np.ndarray]:
    """Each scene's PDMS under every switch that the model allows. Equal models are planned once."""
    known: dict[ModelConfig, np.ndarray] = {}

    def under(switches: Mapping[str, Any]) -> np.ndarray:
        variant = switched(model, {"use_ranker": False, **switches})
        if variant.config not in known:
            known[variant.config] = bench.scores(variant)
        return known[variant.config]

    plain, most = switched(model, {"use_ranker": False}), model.config.future_steps
    rows = {name: row.switches for name, row in ABLATIONS.items() if row.switches.get("rollout_steps", 0) <= most}
    rows.update({"ranker": {"use_ranker": True}} if model.config.ranker else {})
    return {
        FULL: under({}),
        **{name: under(switches) for name, switches in rows.items()},
        "other_images": bench.scores(plain, other_images=True),
        "best_mode": bench.best_modes(plain),
    }
