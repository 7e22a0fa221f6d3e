"""The token auto-encoder: a frame's many tokens in, a few latents out, and back again for training."""

from __future__ import annotations

import math

from torch import Tensor, nn

from .config import ModelConfig, Size
from .layers import (
    Block,
    CrossAttention,
    Recomputable,
    feed_forward,
    grid_positions,
    layer_norm,
    learned,
    sinusoids,
)


def positioned(x: Tensor, grid: tuple[int, int]) -> Tensor:
    """Add fixed 2D sine-cosine positions to the cells (..., rows * columns, width) of a grid."""
    return x + sinusoids(grid_positions(*grid, device=x.device), x.shape[-1] // 2).flatten(1)


class ReaderBlock(Recomputable):
    """Cross-attention, MLP, self-attention, MLP."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.query_norm, self.source_norm = layer_norm(size.width), layer_norm(size.width)
        self.attention = CrossAttention(size)
        self.norm, self.mlp = layer_norm(size.width), feed_forward(size)
        self.mix = Block(size)

    def forward(self, x: Tensor, source: Tensor) -> Tensor:
        x = x + self.attention(self.query_norm(x), self.attention.remember(self.source_norm(source)))
        x = x + self.mlp(self.norm(x))
        return self.mix(x)[0]


class Reader(nn.Module):
    """A grid of learned queries that reads another grid. With `merge`, each starts from the cells that it covers."""

    def __init__(
        self, size: Size, source_grid: tuple[int, int], query_grid: tuple[int, int], merge: bool = False
    ) -> None:
        super().__init__()
        self.source_grid, self.query_grid = source_grid, query_grid
        self.queries = learned(math.prod(query_grid), size.width)
        self.blocks = nn.ModuleList(ReaderBlock(size) for _ in range(size.depth))
        covered = math.prod(source_grid) // math.prod(query_grid)
        self.merge = nn.Linear(covered * size.width, size.width) if merge else None

    def forward(self, source: Tensor) -> Tensor:
        x = positioned(self.queries, self.query_grid).expand(len(source), -1, -1)
        if self.merge is not None:
            rows, columns = self.query_grid
            cells = source.unflatten(1, (rows, self.source_grid[0] // rows, columns, -1)).transpose(2, 3)
            x = x + self.merge(cells.flatten(3).flatten(1, 2))
        source = positioned(source, self.source_grid)
        for block in self.blocks:
            x = block(x, source)
        return x


def _adapter(inputs: int, outputs: int) -> nn.Module:
    return nn.Identity() if inputs == outputs else nn.Linear(inputs, outputs)


class Resampler(nn.Sequential):
    """One frame's tokens (B, N, encoder width) -> its latents (B, L, D)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(
            _adapter(config.encoder.width, config.resampler.width),
            Reader(config.resampler, config.token_grid, config.latent_grid, config.merge_patches),
            layer_norm(config.resampler.width),
        )


class ResamplerDecoder(nn.Sequential):
    """Latents (B, L, D) -> tokens (B, N, encoder width). It trains the resampler and is no part of a planner."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(
            Reader(config.resampler, config.latent_grid, config.token_grid),
            _adapter(config.resampler.width, config.encoder.width),
        )
