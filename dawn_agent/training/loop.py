"""One stage from its first step, or its saved state, to its checkpoint.

The batch, the noise and the learning rate of a step are functions of its number. So a state file needs no more than
weights and optimiser moments for a resumed run to end where an unbroken one would.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning_fabric.loggers import TensorBoardLogger
from torch.utils.data import DataLoader

from dawn_agent.errors import DawnError
from dawn_agent.model.layers import checkpoint_activations
from dawn_agent.training.objective import Objective, Terms
from dawn_agent.training.optimisers import optimisers_for
from dawn_agent.training.processes import Machine
from dawn_agent.training.samples import Batch, Batches, Samples
from dawn_agent.training.state import Progress, load_state, read_progress, save_state

LOG_STEPS = 20  # between two points in TensorBoard
SAY_SECONDS = 60.0  # between two lines of progress
Judge = Callable[[Sequence[str], np.ndarray], np.ndarray]  # tokens and plans (B, P, 3) -> scores (B,), higher is better


class Feed(NamedTuple):
    """Samples, and the function that gives their frames by number."""

    samples: Samples
    read: Callable[[int], np.ndarray] = np.empty  # never called for samples without frames

    def batches(self, size: int) -> list[np.ndarray]:
        """The rows of batches that cover all samples once. Each spans the whole set, so its scenes are unrelated."""
        count = -(-len(self.samples) // size)
        return [np.arange(first, len(self.samples), count) for first in range(count)]

    def map(self, work: Callable[[Batch, list[str]], Any], size: int, machine: Machine) -> list[Any]:
        """`work(batch, tokens)` for each of `batches(size)`, without gradients, shared among the processes."""

        def one(rows: np.ndarray) -> Any:
            torch.manual_seed(int(rows[0]))
            batch = machine.fabric.to_device(self.samples.batch(rows, self.read))
            with torch.no_grad(), machine.autocast():
                return work(batch, [self.samples.tokens[row] for row in rows])

        return machine.share_out(lambda part: [one(rows) for rows in part], self.batches(size))

    def by_sample(
        self, work: Callable[[Batch, list[str]], Mapping[str, Any]], size: int, machine: Machine
    ) -> dict[str, np.ndarray]:
        """`map` for work that gives arrays (B, ...), which are joined in the order of the samples."""
        results, order = self.map(work, size, machine), np.concatenate(self.batches(size)).argsort()
        return {name: np.concatenate([result[name] for result in results])[order] for name in results[0]}


@dataclass(frozen=True)
class Stage:
    """Its result is `folder` + ".safetensors", with its record in `folder` + ".json"."""

    objective: Objective
    folder: Path
    labels: Sequence[str]
    seed: int
    machine: Machine
    judge: Judge

    @property
    def checkpoint(self) -> Path:
        return self.folder.with_suffix(".safetensors")

    def begin(self, inputs: Mapping[str, Any]) -> Progress | None:
        """Where the stage stands, or None if it is complete. `inputs` identify its data and starting weights."""
        recipe = {**inputs, **asdict(self.objective.settings), "seed": self.seed}
        recipe.update(precision=self.machine.precision, processes=self.machine.fabric.world_size)
        record, state = self.folder.with_suffix(".json"), self.folder / "state.safetensors"
        if self.checkpoint.is_file() and record.is_file() and read_progress(record, recipe):
            self.machine.say("  complete already")
            return None
        if self.checkpoint.exists():
            raise DawnError(f"{self.checkpoint} exists without its record. Move it, or give another output_dir.")
        return read_progress(state, recipe) if state.is_file() else Progress(recipe)

    def run(self, progress: Progress, train: Feed, val: Feed) -> None:
        objective, fabric, settings = self.objective, self.machine.fabric, self.objective.settings
        state, best = self.folder / "state.safetensors", self.folder / "best.safetensors"
        steps = settings.steps(len(train.samples), fabric.world_size)
        checks = {-(-steps * k // settings.validations) for k in range(1, settings.validations + 1)}
        checkpoint_activations(objective.to(fabric.device), self.machine.activation_checkpointing)
        optimisers = optimisers_for(objective, settings)
        if progress.step:
            load_state(state, objective, optimisers)
            self.machine.say(f"  resuming after step {progress.step:,}")
        if fabric.is_global_zero:
            for leftover in self.folder.glob(".*.partial.*"):
                leftover.unlink()
        network, batches = fabric.setup_module(objective), self._batches(train, progress.step, steps)
        board = TensorBoardLogger(self.folder, name="", version="", purge_step=progress.step + 1)
        said = saved = time.monotonic()
        started = time.process_time() - progress.cpu_seconds

        for step in range(progress.step + 1, steps + 1):
            terms = self._step(network, optimisers, batches, step, (step - 1) / steps)
            progress.step, progress.cpu_seconds = step, time.process_time() - started
            if step % LOG_STEPS == 0 or step in (1, steps):
                board.log_metrics({f"train/{name}": float(x) for name, x in terms.items()}, step)
            if time.monotonic() - said > SAY_SECONDS:
                said = time.monotonic()
                self.machine.say(f"  step {step:,} of {steps:,}: {_figures(terms)}")
            if step in checks:
                figures = self._validate(val)
                board.log_metrics({f"val/{name}": x for name, x in figures.items()}, step)
                self.machine.say(f"  step {step:,} of {steps:,}, validation: {_figures(figures)}")
                self._keep_if_best(progress, figures, best)
            due = step in checks or time.monotonic() - saved > 60 * self.machine.save_minutes
            if fabric.is_global_zero and due and step < steps:
                save_state(state, progress, objective, optimisers)
                saved = time.monotonic()

        board.finalize("success")
        if fabric.is_global_zero:
            progress.write(self.folder.with_suffix(".json"))
            best.replace(self.checkpoint)  # this one move completes the stage
            state.unlink(missing_ok=True)
        fabric.barrier()

    def _batches(self, feed: Feed, done: int, steps: int) -> Iterator[tuple[int, Batch]]:
        """This process's batches from here on, with their numbers in the stream that all processes share."""
        fabric, settings = self.machine.fabric, self.objective.settings
        each = settings.accumulate * fabric.world_size
        numbers = range(done * each + fabric.global_rank, steps * each, fabric.world_size)
        stream = Batches(*feed, settings.batch_size, settings.neighbours, self.seed)
        pin = fabric.device.type == "cuda"
        loader = DataLoader(stream, None, sampler=numbers, num_workers=self.machine.loader_workers, pin_memory=pin)
        return zip(numbers, loader)

    def _step(
        self, network: Any, optimisers: Sequence[Any], batches: Iterator[tuple[int, Batch]], step: int, share: float
    ) -> Terms:
        fabric, settings = self.machine.fabric, self.objective.settings
        for remaining in reversed(range(settings.accumulate)):
            number, batch = next(batches)
            torch.manual_seed(int(np.random.SeedSequence([self.seed, number]).generate_state(1)[0]))
            with fabric.no_backward_sync(network, enabled=remaining > 0):
                with self.machine.autocast():
                    terms = network(fabric.to_device(batch), share)
                fabric.backward(terms["loss"] / settings.accumulate)
        weights = [weight for optimiser in optimisers for group in optimiser.param_groups for weight in group["params"]]
        norm = torch.nn.utils.clip_grad_norm_(weights, settings.clip or torch.inf, foreach=True)
        if not norm.isfinite():
            raise DawnError(f"The gradient is not finite at step {step}. Lower the learning rate in a new output_dir.")
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = settings.lr_at(share)
            optimiser.step()
            optimiser.zero_grad()
        self.objective.after_step(share)
        return {**{name: x.detach() for name, x in terms.items()}, "gradient_norm": norm}

    def _validate(self, feed: Feed) -> dict[str, float]:
        def examine(batch: Batch, tokens: list[str]) -> dict[str, float]:
            terms = self.objective.examine(batch)
            figures = {}
            if (plans := terms.pop("plans", None)) is not None:
                figures["score"] = float(self.judge(tokens, plans.float().cpu().numpy()).mean())
                miss = (plans - batch["trajectory"][:, : plans.shape[1]])[..., :2]
                terms = {"l2": miss.norm(dim=-1).mean(), "lateral_l1": miss[..., 1].abs().mean(), **terms}
            return {**figures, **{name: float(x) for name, x in terms.items()}}

        size = max(self.objective.settings.batch_size, 2)  # variance and shuffled actions need a second scene
        results, sizes = feed.map(examine, size, self.machine), [len(rows) for rows in feed.batches(size)]
        return {name: float(np.average([result[name] for result in results], weights=sizes)) for name in results[0]}

    def _keep_if_best(self, progress: Progress, figures: dict[str, float], path: Path) -> None:
        criterion = self.objective.criterion
        if criterion is None or all(figures[criterion] >= earlier[criterion] for earlier in progress.validations):
            progress.chosen_step = progress.step
            if self.machine.fabric.is_global_zero:
                self.objective.save(path, self.labels)
        progress.validations.append({"step": progress.step, **figures})


def _figures(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {float(value):.4g}" for name, value in values.items())
