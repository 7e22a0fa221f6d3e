"""Frames and ego status in, plans out."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dawn_agent import checkpoint
from dawn_agent.data.observation import Observation
from dawn_agent.devices import choose_device, choose_precision, for_inference, placed
from dawn_agent.errors import DawnError
from dawn_agent.frames import MOST_FRAMES, REUSE_BYTES, Fetched, Frame, FrameLatents
from dawn_agent.inputs import checked_frame, checked_frames, checked_seed, ego_arrays, numbers
from dawn_agent.model.config import FRAMES
from dawn_agent.model.dawn import Dawn, Situation, random_model
from dawn_agent.model.motion import to_trajectory

DECODING_THREADS = 4


@dataclass(frozen=True)
class Plan:
    """Poses are rear-axle (x forward, y left, yaw) in m and rad, in the current ego frame, 0.5 s apart."""

    trajectory: np.ndarray  # (P, 3) the most confident mode
    modes: np.ndarray  # (M, P, 3)
    confidences: np.ndarray  # (M,) summing to one
    rounds: np.ndarray  # (1 + R, P, 3) the most confident mode after the proposal and after each round
    futures: np.ndarray | None = None  # on request: (R, S, L, D) latents, `futures[r]` imagined under `rounds[r]`


class _Request(NamedTuple):
    """A checked scene whose images are on their way."""

    frames: list[Future[Fetched]]
    history: np.ndarray
    status: np.ndarray


class Planner:
    """A DAWN model on a device. Every scene starts from the same noise, so plans are deterministic."""

    def __init__(
        self,
        model: Dawn,
        device: str | torch.device | None = None,
        precision: str | None = None,
        *,
        labels: Sequence[str] = (),
        seed: int = 0,
        reuse_bytes: int = REUSE_BYTES,
    ) -> None:
        self.model, self.config, self.labels, self.seed = model, model.config, tuple(labels), checked_seed(seed)
        self._learned_labels = self.labels
        self.labels += (checkpoint.RANKED,) if self.config.use_ranker else ()
        self.device = choose_device(device)
        self.precision = choose_precision(precision, self.device, self.config)
        network = placed(model, self.device, self.precision)
        noise = model.noise(1, torch.Generator().manual_seed(self.seed)).to(self.device)

        def deliberate(latents: Tensor, history: Tensor, status: Tensor, *initial: Tensor) -> Sequence[Tensor]:
            result = network(Situation(latents, history, status), noise.expand(len(status), -1, -1, -1), *initial)
            return to_trajectory(result.states[:, -1]), result.logits[:, -1].softmax(1), result.chosen(), result.futures

        self._deliberate = for_inference(deliberate, self.device, self.precision)
        encode = for_inference(lambda pixels: [network.encode(pixels)], self.device, self.precision)
        capacity = min(MOST_FRAMES, reuse_bytes // (4 * math.prod(self.config.latent_shape)))
        self.frames = FrameLatents(lambda pixels: encode(pixels)[0], self.config.image_size, capacity)

    @classmethod
    def load(
        cls,
        path_or_demo: str | Path | None,
        device: str | torch.device | None = None,
        precision: str | None = None,
        *,
        seed: int = 0,
        **switches: Any,
    ) -> Planner:
        """Load a checkpoint file, or "demo". Switches such as `rounds=2` override the checkpoint's own."""
        model, labels = checkpoint.load_checkpoint(path_or_demo)
        return cls(checkpoint.switched(model, switches), device, precision, labels=labels, seed=seed)

    @classmethod
    def untrained(
        cls,
        preset: str = "paper",
        device: str | torch.device | None = None,
        precision: str | None = None,
        *,
        seed: int = 0,
        encoder_weights: str | Path | None = None,
        **changes: Any,
    ) -> Planner:
        """Random weights in every layer, for timing and tests. `changes` are values of `ModelConfig`.

        `encoder_weights` names V-JEPA 2 weights on the Hugging Face hub, or a folder of them.
        """
        model = random_model(checkpoint.model_config(preset, changes), checked_seed(seed))
        if encoder_weights is not None:
            from dawn_agent.vjepa import load_vjepa  # the hub's client is slow to import

            load_vjepa(model.encoder, encoder_weights)
        return cls(model, device, precision, labels=[checkpoint.UNTRAINED], seed=seed)

    def save(self, path: str | Path) -> None:
        """Write the float32 weights, with the config as switched."""
        checkpoint.save_checkpoint(path, self.model, self._learned_labels)

    @cached_property
    def info(self) -> dict[str, Any]:
        """Everything that decides the plans, as JSON values."""
        return {
            "weights_hash": checkpoint.weights_hash(self.model),
            "config": asdict(self.config),
            "precision": self.precision,
            "device": str(self.device),
            "seed": self.seed,
            "labels": list(self.labels),
        }

    def latents(self, frame: Frame | str) -> np.ndarray:
        """One frame's latents (L, D), in the same space as `Plan.futures`."""
        return self.frames.latents(self.frames.fetch(checked_frame(frame))).cpu().numpy().copy()

    def plan(
        self,
        frames: Sequence[Frame | str] | np.ndarray,
        history: Any,
        velocity: Any,
        acceleration: Any,
        command: Any,
        initial: Any = None,
        *,
        futures: bool = False,
    ) -> Plan:
        """Plan one scene; `Observation` gives the shapes. `initial` (P, 3) is refined in place of the proposal."""
        if initial is not None and not self.config.active_rounds:
            raise DawnError("There is no round to refine `initial` in: this planner's switches leave none.")
        start = [] if initial is None else [torch.from_numpy(numbers("initial", initial, (self.config.poses, 3)))[None]]
        observation = Observation(checked_frames(frames), history, velocity, acceleration, command)
        with ThreadPoolExecutor(DECODING_THREADS) as pool:
            (plan,) = self._answer(self._request([observation], pool, {}), futures, *start)
        if isinstance(plan, DawnError):
            raise plan
        return plan

    def plan_batches(
        self, batches: Iterable[Sequence[Observation]], *, futures: bool = False
    ) -> Iterator[list[Plan | DawnError]]:
        """Plan batch after batch, decoding the next one's images meanwhile.

        A scene that cannot be planned has its error in its place, and changes no bit of the others' plans.
        """
        waiting = None
        fetching: dict[Path, Future[Fetched]] = {}
        with ThreadPoolExecutor(DECODING_THREADS) as pool:
            for batch in batches:
                requests = self._request(batch, pool, fetching)
                if waiting is not None:
                    yield self._answer(waiting, futures)
                waiting = requests
            if waiting is not None:
                yield self._answer(waiting, futures)

    def _request(
        self, batch: Sequence[Observation], pool: ThreadPoolExecutor, fetching: dict[Path, Future[Fetched]]
    ) -> list[_Request | DawnError]:
        """Check a batch and start on its images. `fetching` goes from the last batch's files to this one's."""
        earlier = fetching.copy()
        fetching.clear()

        def fetch(frame: Frame) -> Future[Fetched]:
            if isinstance(frame, np.ndarray):
                return pool.submit(self.frames.fetch, frame)
            if frame not in fetching:
                fetching[frame] = earlier.get(frame) or pool.submit(self.frames.fetch, frame)
            return fetching[frame]

        def request(observation: Observation) -> _Request | DawnError:
            try:
                ego = ego_arrays(observation)
                return _Request([fetch(frame) for frame in checked_frames(observation.frames)], *ego)
            except DawnError as error:
                return error

        return [request(observation) for observation in batch]

    def _answer(
        self, requests: Sequence[_Request | DawnError], futures: bool, *initial: Tensor
    ) -> list[Plan | DawnError]:
        """Failed scenes keep their rows, as zeros: the size of a batch decides how its sums are rounded."""
        latents = torch.zeros(len(requests), FRAMES, *self.config.latent_shape, device=self.device)
        history, status = np.zeros((len(requests), FRAMES, 3), np.float32), np.zeros((len(requests), 8), np.float32)
        errors = {}
        for row, request in enumerate(requests):
            try:
                if isinstance(request, DawnError):
                    raise request
                latents[row] = torch.stack([self.frames.latents(frame.result()) for frame in request.frames])
                history[row], status[row] = request.history, request.status
            except DawnError as error:
                errors[row] = error
        if len(errors) == len(requests):
            return list(errors.values())
        outputs = self._deliberate(latents, torch.from_numpy(history), torch.from_numpy(status), *initial)
        arrays = [x.cpu().numpy() for x in (outputs if futures else outputs[:-1])]
        return [errors.get(row) or _plan(*(array[row] for array in arrays)) for row in range(len(requests))]


def _plan(
    modes: np.ndarray, confidences: np.ndarray, rounds: np.ndarray, futures: np.ndarray | None = None
) -> Plan | DawnError:
    if not (np.isfinite(modes).all() and np.isfinite(confidences).all()):
        return DawnError("The model gave NaN or infinity for this scene. Check the ego status and its units.")
    return Plan(rounds[-1].copy(), modes, confidences, rounds, futures)
