"""What a DAWN model is made of, the paper's ablation switches, and the presets."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

FRAMES = 4  # observed, the last being the present
STEP_SECONDS = 0.5  # between frames, between imagined steps and between poses
STEM_STRIDE = 4  # px, of a stem's first layer; each later one halves the grid
# These change how the weights are used and not which there are, so they may differ from training.
SWITCHES = (
    "rounds",
    "rollout_steps",
    "imagined_modes",
    "sampler_steps",
    "use_predictor",
    "interaction",
    "world_to_action",
    "action_to_world",
    "use_ranker",
)
# A checkpoint's config is built before its weights are checked, so a damaged one must not ask for endless work.
MOST = {"depth": 128, "rounds": 64, "sampler_steps": 1000, "future_steps": 64, "poses": 64, "modes": 1024}
MOST_OTHER = 16384


def _check_fields(config: Any, may_be_zero: tuple[str, ...] = ()) -> None:
    kinds = {"int": (int,), "float": (int, float), "bool": (bool,), "Size": (Size,)}
    for field in fields(config):
        value = getattr(config, field.name)
        if type(value) not in kinds[str(field.type)]:
            raise ValueError(f"{field.name} must be of type {field.type}, not {value!r}")
        if field.type in ("int", "float") and not (value > 0 or (value == 0 and field.name in may_be_zero)):
            raise ValueError(f"{field.name} cannot be {value}")
        if field.type in ("int", "float") and value > (most := MOST.get(field.name, MOST_OTHER)):
            raise ValueError(f"{field.name} can be {most} at most, not {value}")


@dataclass(frozen=True)
class Size:
    """The size of one transformer."""

    width: int
    depth: int
    heads: int
    mlp_ratio: int = 4

    def __post_init__(self) -> None:
        _check_fields(self)
        if self.width % self.heads or self.width % 4 or self.width // self.heads < 6 or self.width // self.heads % 2:
            raise ValueError(
                f"width {self.width} must be a multiple of 4 and give {self.heads} even heads of 6 or more"
            )


@dataclass(frozen=True)
class ModelConfig:
    """The defaults are the paper's model."""

    image_width: int = 512  # pixels; a square size selects the central crop of the paper's ablations
    image_height: int = 256
    patch: int = 16
    stem: int = 0  # channels of a small convolutional network that replaces the linear embedding of patches
    encoder: Size = Size(1024, 24, 16)
    resampler: Size = Size(1024, 4, 16)
    predictor: Size = Size(384, 12, 12)
    denoiser: Size = Size(384, 12, 12)
    use_resampler: bool = True  # without it, the encoder's tokens are the latents
    latents: int = 16  # a frame
    merge_patches: bool = False  # each latent starts from a linear map of the tokens in its part of the image
    future_steps: int = 8  # that the predictor learns to imagine
    predict_change: bool = False  # the predictor's output is added to the latents that it started from
    poses: int = 8
    modes: int = 6
    pose_scale: float = 1.0  # metres, and m/s, in one unit of the denoiser's noise
    cruise_prior: bool = False  # the denoiser works on the departure from constant velocity
    residual_refinement: bool = True  # a round adds a correction to the modes; otherwise it writes them anew
    ranker: bool = False  # there are weights for one

    rounds: int = 4
    rollout_steps: int = 8  # imagined in a round; 0 leaves the proposal unrefined
    imagined_modes: int = 6  # how many modes are rolled out in a round, the most confident first
    sampler_steps: int = 5
    use_predictor: bool = True
    interaction: bool = True  # without it there is one round
    world_to_action: bool = True  # cut: the denoiser refines without seeing the imagined future
    action_to_world: bool = True  # cut: the predictor imagines without knowing the plan
    use_ranker: bool = False  # beyond the paper: it, and not the denoiser, gives the final confidences

    def __post_init__(self) -> None:
        _check_fields(self, may_be_zero=("rounds", "rollout_steps", "stem"))
        if self.image_width % self.patch or self.image_height % self.patch:
            raise ValueError(
                f"{self.image_width}x{self.image_height} images do not divide into {self.patch} px patches"
            )
        if self.stem and (self.patch < STEM_STRIDE or self.patch & (self.patch - 1)):
            raise ValueError(f"a stem needs patches of 4, 8, 16, ... px, not {self.patch}")
        if self.merge_patches and any(tokens % cells for tokens, cells in zip(self.token_grid, self.latent_grid)):
            raise ValueError(f"merge_patches cannot divide {self.token_grid} tokens among {self.latent_grid} latents")
        if self.use_ranker and not (self.ranker and self.use_predictor and self.rollout_steps):
            raise ValueError("use_ranker needs a model with a trained ranker, a predictor and rollout_steps above 0")
        for name, limit in (("rollout_steps", "future_steps"), ("imagined_modes", "modes")):
            if getattr(self, name) > getattr(self, limit):
                raise ValueError(f"{name}={getattr(self, name)} exceeds {limit}={getattr(self, limit)}")

    @property
    def image_size(self) -> tuple[int, int]:
        """(width, height) in pixels."""
        return self.image_width, self.image_height

    @property
    def token_grid(self) -> tuple[int, int]:
        """(rows, columns) of the encoder's tokens."""
        return self.image_height // self.patch, self.image_width // self.patch

    @property
    def latent_grid(self) -> tuple[int, int]:
        """(rows, columns) of a frame's latents, as square as their number allows."""
        if not self.use_resampler:
            return self.token_grid
        rows = max(n for n in range(1, math.isqrt(self.latents) + 1) if self.latents % n == 0)
        return rows, self.latents // rows

    @property
    def latent_shape(self) -> tuple[int, int]:
        """(L, D) of one frame."""
        return math.prod(self.latent_grid), (self.resampler if self.use_resampler else self.encoder).width

    @property
    def active_rounds(self) -> int:
        """The rounds that the switches leave."""
        if not (self.use_predictor and self.rollout_steps):
            return 0
        return self.rounds if self.interaction else min(self.rounds, 1)

    def updated(self, changes: Mapping[str, Any]) -> ModelConfig:
        """A copy with some values changed. A size may be given in part, as `{"encoder": {"depth": 2}}`."""
        return _updated(self, changes)


def _updated(config: Any, changes: Mapping[str, Any]) -> Any:
    names = [field.name for field in fields(config)]
    values = dict(changes)
    for name, value in changes.items():
        if name not in names:
            raise ValueError(f"there is no model option {name!r}; the options are {', '.join(names)}")
        if isinstance(value, Mapping) and isinstance(getattr(config, name), Size):
            values[name] = _updated(getattr(config, name), value)
    return replace(config, **values)


PRESETS = {
    "paper": ModelConfig(),
    "tiny": ModelConfig(
        image_width=256,
        image_height=128,
        patch=32,
        stem=16,
        encoder=Size(64, 1, 2, mlp_ratio=2),
        resampler=Size(64, 1, 4, mlp_ratio=2),
        predictor=Size(64, 2, 2, mlp_ratio=2),
        denoiser=Size(64, 2, 4, mlp_ratio=2),
        latents=8,
        merge_patches=True,
        predict_change=True,
        pose_scale=4.0,
        cruise_prior=True,
        residual_refinement=False,
        imagined_modes=1,
    ),
}
