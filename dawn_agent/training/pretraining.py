"""Stage 1: the encoder sees part of a clip, and predicts what its EMA teacher makes of the rest."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from dawn_agent.model.config import FRAMES, ModelConfig
from dawn_agent.model.dawn import Dawn
from dawn_agent.model.layers import Block, Rope, grid_positions, layer_norm, learned, normalise
from dawn_agent.training.objective import DawnObjective, Terms, follow, teacher_of
from dawn_agent.training.samples import Batch
from dawn_agent.training.settings import Settings

BLOCKS = 8  # hidden rectangles a clip, which may overlap


def tube_masks(clips: int, grid: tuple[int, int], hidden_share: float, device: torch.device) -> tuple[Tensor, Tensor]:
    """The numbers of the tokens that are shown (B, n) and hidden (B, N - n).

    Rectangles grow from random centres until they cover the share. Every frame hides the same cells, so that
    none can be copied from a neighbour in time.
    """
    cells = math.prod(grid)
    places = (grid_positions(*grid, device=device) + 0.5) / torch.tensor(grid, device=device)  # (cells, 2)
    centres, sides = torch.rand(2, clips, BLOCKS, 1, 2, device=device)
    order = ((places - centres).abs() / (0.5 + sides)).amax(-1).amin(1).argsort(dim=1, stable=True)
    tokens = order[:, None] + cells * torch.arange(FRAMES, device=device)[:, None]  # (B, T, cells)
    hidden = min(max(round(cells * hidden_share), 1), cells - 1)
    return tokens[..., hidden:].flatten(1), tokens[..., :hidden].flatten(1)


class MaskPredictor(nn.Module):
    """A narrow transformer that fills in hidden tokens. It is dropped after the stage."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.size, self.grid = config.predictor, config.token_grid
        self.tokens_in = nn.Linear(config.encoder.width, self.size.width)
        self.blank = learned(self.size.width)
        self.blocks = nn.ModuleList(Block(self.size) for _ in range(self.size.depth))
        self.tokens_out = nn.Sequential(layer_norm(self.size.width), nn.Linear(self.size.width, config.encoder.width))

    def forward(self, tokens: Tensor, shown: Tensor, hidden: Tensor) -> Tensor:
        x = torch.cat([self.tokens_in(tokens).float(), self.blank.expand(*hidden.shape, -1)], 1)
        positions = grid_positions(FRAMES, *self.grid, device=x.device)[torch.cat([shown, hidden], 1)]
        rope = Rope.at(positions, self.size)
        for block in self.blocks:
            x, _ = block(x, rope)
        return self.tokens_out(x[:, shown.shape[1] :])


class Pretraining(DawnObjective):
    title = "masked video pretraining"

    def __init__(self, model: Dawn, settings: Settings) -> None:
        super().__init__(model, settings, [model.encoder])
        self.teacher, self.filler = teacher_of(model.encoder), MaskPredictor(model.config)

    def forward(self, batch: Batch, progress: float) -> Terms:
        clips = batch["frames"][batch["index"]]
        shown, hidden = tube_masks(len(clips), self.model.config.token_grid, self.settings.hidden_share, clips.device)
        with torch.no_grad():
            tokens = normalise(self.teacher(clips).float())
        guess = self.filler(self.model.encoder(clips, shown), shown, hidden)
        loss = (guess - tokens.take_along_dim(hidden[..., None], 1)).abs().mean()
        return {"loss": loss, "token_variance": tokens.flatten(0, 1).var(0).mean()}

    def after_step(self, progress: float) -> None:
        follow(self.teacher, self.model.encoder, self.settings.momentum_at(progress))
