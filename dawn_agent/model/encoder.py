"""The V-JEPA 2 video encoder, for any grid of patches."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .config import STEM_STRIDE, ModelConfig
from .layers import Block, Rope, grid_positions, layer_norm, learned

IMAGENET = ((0.485, 0.229), (0.456, 0.224), (0.406, 0.225))  # mean and deviation of red, green and blue
TUBELET = 2  # frames in one token


def standardise(images: Tensor) -> Tensor:
    """RGB uint8 (..., H, W, 3) -> float32 (..., 3, H, W) with ImageNet's statistics."""
    return torch.stack([(images[..., c] / 255.0 - mean) / spread for c, (mean, spread) in enumerate(IMAGENET)], -3)


class Stem(nn.Sequential):
    """Convolutions from pixels to tokens. Without pretrained weights they learn far sooner than a linear map."""

    def __init__(self, config: ModelConfig) -> None:
        halvings = (config.patch // STEM_STRIDE).bit_length() - 1
        widths = [min(config.stem * 2**n, config.encoder.width) for n in range(halvings)] + [config.encoder.width]
        layers = [nn.Conv2d(3, widths[0], STEM_STRIDE, STEM_STRIDE)]
        layers += [nn.Conv2d(inputs, outputs, 3, 2, 1) for inputs, outputs in zip(widths, widths[1:])]
        for layer in layers:
            nn.init.kaiming_uniform_(layer.weight)
        super().__init__(*(part for layer in layers[:-1] for part in (layer, nn.ReLU(inplace=True))), layers[-1])
        self.patch = config.patch

    def embed(self, clip: Tensor, keep: Tensor | None) -> Tensor:
        """(B, frames, H, W, 3) uint8 -> (B, N, width). Kernels overlap, so patches that are not kept are blanked."""
        pixels = clip.float().sub_(128).div_(64)
        if keep is not None:
            patches = pixels.unflatten(3, (-1, self.patch)).unflatten(2, (-1, self.patch))
            shown = pixels.new_zeros(patches[:, :, :, 0, :, 0, 0].shape)
            shown.view(len(clip), -1).scatter_(1, keep, 1.0)
            patches.mul_(shown[:, :, :, None, :, None, None])
        tokens = self(pixels.flatten(0, 1).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        tokens = tokens.reshape(len(clip), -1, tokens.shape[-1])
        return tokens if keep is None else tokens.take_along_dim(keep[..., None], 1)


class Encoder(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.size, self.patch = config.encoder, config.patch
        inputs = (3, TUBELET, config.patch, config.patch)
        self.stem = Stem(config) if config.stem else None
        if self.stem is None:
            self.patch_weight = learned(self.size.width, *inputs, deviation=0.5 / (config.patch * 6**0.5))
            self.patch_bias = learned(self.size.width)
        self.blocks = nn.ModuleList(Block(self.size) for _ in range(self.size.depth))
        self.norm = layer_norm(self.size.width)

    def forward(self, clip: Tensor, keep: Tensor | None = None, paired: bool = False) -> Tensor:
        """Encode clips (B, frames, H, W, 3) of RGB uint8 into tokens (B, N, width), by time, row and column.

        Each frame fills a tubelet by itself, unless `paired` joins consecutive frames as V-JEPA 2 does.
        `keep` (B, N) indexes the only tokens to encode, for masked pretraining; they keep their positions.
        """
        if paired and self.stem is not None:
            raise ValueError("a stem reads single frames, not pairs")
        steps, rows, columns = (n // d for n, d in zip(clip.shape[1:], (TUBELET if paired else 1, *[self.patch] * 2)))
        positions = grid_positions(steps, rows, columns, device=clip.device)
        x = (self._embed(clip, keep, paired) if self.stem is None else self.stem.embed(clip, keep)).float()
        rope = Rope.at(positions if keep is None else positions[keep], self.size)
        for block in self.blocks:
            x, _ = block(x, rope)
        return self.norm(x)

    def _embed(self, clip: Tensor, keep: Tensor | None, paired: bool) -> Tensor:
        patches = self._patches(clip, TUBELET if paired else 1).flatten(1, 3)
        if keep is not None:
            patches = patches.take_along_dim(keep[..., None], 1)
        # A doubled frame meets both halves of the kernel with the same pixels, so their sum does half the work.
        weight = self.patch_weight if paired else self.patch_weight.sum(2)
        return F.linear(patches, weight.flatten(1), self.patch_bias)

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
