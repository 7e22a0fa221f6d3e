"""The stages in turn, each starting from the checkpoint of the last."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from dawn_agent import checkpoint
from dawn_agent.checkpoint import UNTRAINED, Checkpoint
from dawn_agent.ego_status_mlp import EgoStatusMlp
from dawn_agent.errors import DawnError
from dawn_agent.model.config import ModelConfig
from dawn_agent.model.dawn import Dawn
from dawn_agent.training.blind import Imitation
from dawn_agent.training.data import TrainingData, spread
from dawn_agent.training.loop import Feed, Stage
from dawn_agent.training.objective import DawnObjective
from dawn_agent.training.pretraining import Pretraining
from dawn_agent.training.processes import Machine
from dawn_agent.training.ranking import Ranking
from dawn_agent.training.samples import Samples
from dawn_agent.training.settings import Settings
from dawn_agent.training.stages import Joint, Predicting, Resampling
from dawn_agent.training.store import FrameStore

STAGES: dict[int, Any] = {1: Pretraining, 2: Resampling, 3: Predicting, 4: Joint, 5: Ranking}
LEARNED_IN = {"encoder": 1, "resampler": 2, "predictor": 3, "denoiser": 4, "ranker": 5}
PLANS_FROM = 4  # an earlier stage's checkpoint is labelled untrained


@dataclass(frozen=True)
class Recipe:
    """What to train, and where to put it. `model` and `training` are those groups of `dawn train`'s options."""

    model: Mapping[str, Any]
    training: Mapping[str, Any]
    output_dir: Path
    seed: int = 0
    checkpoint_path: str | Path | None = None  # to start from, in place of the earlier stage's in `output_dir`
    video_dir: Path | None = None  # frame sequences for stage 1, in place of the training scenes


def train_dawn(recipe: Recipe, stages: Sequence[int], data: TrainingData, machine: Machine) -> Path:
    """Run or resume the stages, and return the last one's checkpoint."""
    settings = {number: Settings.of(recipe.training, f"stage{number}") for number in stages}
    path = recipe.checkpoint_path or _earlier_checkpoint(recipe.output_dir, stages[0])
    for number in stages:
        model, labels = _starting_model(recipe, number, path)
        if number == 3 and model.predictor is None:
            machine.say("Stage 3 is left out: this model has no World Predictor.")
            continue
        objective = STAGES[number](model, settings[number])
        labels = _labels_after(number, labels, data.labels)
        stage = Stage(objective, recipe.output_dir / f"stage{number}", labels, recipe.seed, machine, data.judge)
        machine.say(f"Stage {number}: {objective.title}")
        _run_dawn_stage(stage, objective, data, recipe.video_dir if number == 1 else None)
        path = stage.checkpoint
        del model, objective, stage  # the next stage's model needs their memory
    if path is None:
        raise DawnError("Nothing was trained.")
    return Path(path)


def train_blind(recipe: Recipe, data: TrainingData, machine: Machine) -> Path:
    """Run or resume the training of `ego_status_mlp_agent`, and return its checkpoint."""
    settings, poses = Settings.of(recipe.training, "mlp"), _config(recipe, None).poses
    torch.manual_seed(recipe.seed)
    objective = Imitation(EgoStatusMlp(settings.hidden_width, poses), settings)
    stage = Stage(objective, recipe.output_dir / "mlp", data.labels, recipe.seed, machine, data.judge)
    machine.say(objective.title)
    train, val = (Samples.of_scenes(scenes, poses, 0, blind=True) for scenes in (data.train, data.val))
    if progress := stage.begin({"training data": train.digest(()), "validation data": val.digest(())}):
        stage.run(progress, Feed(train), Feed(val))
    return stage.checkpoint


def _run_dawn_stage(stage: Stage, objective: DawnObjective, data: TrainingData, videos: Path | None) -> None:
    model, machine, config = objective.model, stage.machine, objective.model.config
    scenes = spread(data.train, objective.settings.max_scenes)
    train = Samples.of_videos(videos) if videos else Samples.of_scenes(scenes, config.poses, objective.future_frames)
    val = Samples.of_scenes(data.val, config.poses, objective.future_frames)
    stores = [FrameStore(samples.files, config.image_size, machine) for samples in (train, val)]
    inputs = {
        **{f"model.{name}": value for name, value in asdict(config).items()},
        "starting weights": checkpoint.weights_hash(model),
        "training data": train.digest(stores[0].digests),
        "validation data": val.digest(stores[1].digests),
    }
    if (progress := stage.begin(inputs)) is None:
        return
    machine.say(f"  {len(train):,} training and {len(val):,} validation samples, {len(train.files):,} training frames")
    if objective.future_frames:
        progress.future_share = train.future_share
        machine.say(
            f"  {1 - train.future_share:.1%} of the future images are missing, and masked out of the world loss"
        )
        if not train.future_share:
            raise DawnError("No training scene has a future image, so the World Predictor has nothing to learn from.")
    if objective.reads == "latents":
        model.to(machine.fabric.device)
        start, encoded = time.process_time(), sum(store.fill(model, machine) for store in stores)
        machine.say(f"  latent store: {encoded:,} frames newly encoded in {time.process_time() - start:.1f} CPU s")
    feeds = [Feed(samples, getattr(store, objective.reads)) for samples, store in zip((train, val), stores)]
    if isinstance(objective, Ranking):
        feeds = [objective.labelled(feed, data.sub_scores, machine) for feed in feeds]
    stage.run(progress, *feeds)


def _labels_after(stage: int, before: Sequence[str], of_data: Sequence[str]) -> tuple[str, ...]:
    """Labels tell where a planner last learned to plan. The ranker leaves the planner, and so its labels, alone."""
    kept = [UNTRAINED] if stage < PLANS_FROM else before if stage > PLANS_FROM else []
    return tuple(dict.fromkeys([*kept, *of_data]))


def _earlier_checkpoint(folder: Path, stage: int) -> Path | None:
    """Stage 1 is optional, and stage 3 has nothing to do in a model without a predictor."""
    for earlier in (stage - 1, *([2] if stage == 4 else [])):
        if (path := folder / f"stage{earlier}.safetensors").is_file():
            return path
    if stage > 2:
        raise DawnError(
            f"Stage {stage} starts from {folder}/stage{stage - 1}.safetensors. Train it, or give checkpoint_path."
        )
    return None


def _config(recipe: Recipe, start: Checkpoint | None) -> ModelConfig:
    changes = dict(recipe.model)
    preset = changes.pop("preset")
    return checkpoint.model_config(preset if start is None else start.model.config, changes)


def _starting_model(recipe: Recipe, stage: int, path: str | Path | None) -> Checkpoint:
    """Networks of earlier stages must fit the model's options. A later one that does not fit starts anew."""
    start = None if path is None else checkpoint.load_checkpoint(path)
    torch.manual_seed(recipe.seed)
    config = _config(recipe, start)
    if stage == LEARNED_IN["ranker"] and not (config.use_predictor and config.rollout_steps):
        raise DawnError("The ranker reads imagined futures, and this model imagines none.")
    model = Dawn(config.updated({"ranker": stage == LEARNED_IN["ranker"], "use_ranker": False}))
    if start is None:
        if source := recipe.training["encoder_weights"]:
            from dawn_agent.vjepa import load_vjepa  # the hub's client is slow to import

            load_vjepa(model.encoder, source)
        return Checkpoint(model)
    for name, learned_in in LEARNED_IN.items():
        network, earlier = getattr(model, name), getattr(start.model, name)
        weights = {} if earlier is None else earlier.state_dict()
        if network is not None and (learned_in < stage or name == "encoder" or _fits(network, weights)):
            checkpoint.load_weights(network, weights, f"the {name} of {path}")
    return Checkpoint(model, start.labels)


def _fits(network: torch.nn.Module, weights: Mapping[str, torch.Tensor]) -> bool:
    return {k: x.shape for k, x in network.state_dict().items()} == {k: x.shape for k, x in weights.items()}
