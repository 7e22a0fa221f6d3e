"""The V-JEPA 2 video encoder, for any grid of patches."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .config import ModelConfig
from .layers import Block, Rope, grid_positions, layer_norm, learned

IMAGENET = ((0.485, 0.229), (0.456, 0.224), (0.406, 0.225))  # mean and deviation of red, green and blue
TUBELET = 2  # frames in one token


def standardise(images: Tensor) -> Tensor:
    """RGB uint8 (..., H, W, 3) -> float32 (..., 3, H, W) with ImageNet's statistics."""
    return torch.stack([(images[..., c] / 255.0 - mean) / spread for c, (mean, spread) in enumerate(IMAGENET)], -3)


class Encoder(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.size, self.patch = config.encoder, config.patch
        inputs = (3, TUBELET, config.patch, config.patch)
        self.patch_weight = learned(self.size.width, *inputs, deviation=0.5 / (config.patch * 6**0.5))
        self.patch_bias = learned(self.size.width)
        self.blocks = nn.ModuleList(Block(self.size) for _ in range(self.size.depth))
        self.norm = layer_norm(self.size.width)

    def forward(self, clip: Tensor, keep: Tensor | None = None, paired: bool = False) -> Tensor:
        """Encode clips (B, frames, H, W, 3) of RGB uint8 into tokens (B, N, width), by time, row and column.

        Each frame fills a tubelet by itself, unless `paired` joins consecutive frames as V-JEPA 2 does.
        `keep` (B, N) indexes the only tokens to encode, for masked pretraining; they keep their positions.
        """
        patches = self._patches(clip, TUBELET if paired else 1)
        positions = grid_positions(*patches.shape[1:4], device=clip.device)
        patches = patches.flatten(1, 3)
        if keep is not None:
            patches, positions = patches.take_along_dim(keep[..., None], 1), positions[keep]
        # A doubled frame meets both halves of the kernel with the same pixels, so their sum does half the work.
        weight = self.patch_weight if paired else self.patch_weight.sum(2)
        x = F.linear(patches, weight.flatten(1), self.patch_bias).float()
        rope = Rope.at(positions, self.size)
        for block in self.blocks:
            x, _ = block(x, rope)
        return self.norm(x)

    def _patches(self, clip: Tensor, tubelet: int) -> Tensor:
        """(B, steps, rows, columns, 3 * tubelet * patch²), each patch laid out like the kernel."""
        batch, frames, height, width, _ = clip.shape
        shape = (
            batch,
            frames // tubelet,
            tubelet,
            3,
            height // self.patch,
            self.patch,
            width // self.patch,
            self.patch,
        )
        return standardise(clip).reshape(shape).permute(0, 1, 4, 6, 3, 2, 5, 7).flatten(4)
