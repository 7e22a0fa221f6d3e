"""The parts that DAWN's four transformers share."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from .config import Size

EPSILON = 1e-6


def normalise(x: Tensor) -> Tensor:
    """LayerNorm without parameters."""
    return F.layer_norm(x, x.shape[-1:], eps=EPSILON)


def layer_norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=EPSILON)


def learned(*shape: int, deviation: float = 0.02) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-deviation * 3**0.5, deviation * 3**0.5))


class _Gelu(nn.Module):
    """In place where no gradient needs the input: this is a block's largest tensor."""

    def forward(self, x: Tensor) -> Tensor:
        return F.gelu(x) if x.requires_grad else torch.ops.aten.gelu_(x)


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), _Gelu(), nn.Linear(hidden, outputs))


def feed_forward(size: Size) -> nn.Sequential:
    return mlp(size.width, size.width * size.mlp_ratio, size.width)


def zeroed(layer: nn.Linear) -> nn.Linear:
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class Float32Linear(nn.Linear):
    """A layer that reads or writes metres. bfloat16 would round 40 m to the nearest 25 cm."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.float())


def frequencies(count: int, device: torch.device) -> Tensor:
    """The usual geometric series of a transformer's positions, from 1 towards 1/10000."""
    return torch.exp(torch.arange(count, device=device) * (-math.log(10000) / count))


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """(...) -> (..., width)."""
    angles = positions[..., None] * frequencies(width // 2, positions.device)
    return torch.cat([angles.sin(), angles.cos()], -1)


def grid_positions(*sizes: int, device: torch.device) -> Tensor:
    """The indices of a grid's cells in row-major order, (cells, axes)."""
    axes = torch.meshgrid(*(torch.arange(size, device=device) for size in sizes), indexing="ij")
    return torch.stack(axes, -1).flatten(0, -2)


class Rope(NamedTuple):
    """V-JEPA 2's rotary encoding of (time, row, column), as tables (..., N, 1, head width)."""

    cos: Tensor
    sin: Tensor  # with the sign of the rotation folded in

    @staticmethod
    def at(positions: Tensor, size: Size) -> Rope:
        """Tables for token positions (N, 3) or (B, N, 3), always in float32.

        Frequencies repeat along a group while channels pair with their neighbour, so partners turn by different
        angles. That is no true rotation, but the public weights were trained with it.
        """
        head = size.width // size.heads
        angles = (positions[..., None] * frequencies(head // 6, positions.device).repeat(2)).flatten(-2)
        angles = F.pad(angles, (0, head - angles.shape[-1]))[..., None, :]
        sign = torch.arange(head, device=positions.device) % 2 * 2 - 1
        return Rope(angles.cos(), angles.sin() * sign)

    def tokens(self, start: int, stop: int) -> Rope:
        return Rope(self.cos[..., start:stop, :, :], self.sin[..., start:stop, :, :])

    def turn(self, x: Tensor) -> Tensor:
        """(B, N, heads, head width), unchanged in shape and type."""
        partners = torch.stack([x[..., 1::2], x[..., 0::2]], -1).flatten(-2)
        return torch.addcmul(x * self.cos, partners, self.sin).to(x.dtype)


class Memory(NamedTuple):
    """Keys and values to attend to, each (B, N, heads, head width)."""

    keys: Tensor
    values: Tensor
    room: Tensor | None = None  # (2, B, N or more, heads, head width), which begins with them

    def then(self, later: Memory) -> Memory:
        """These followed by later ones. With `room` nothing old is copied, and an earlier sequel is overwritten."""
        if self.room is None:
            return Memory(torch.cat([self.keys, later.keys], 1), torch.cat([self.values, later.values], 1))
        start = self.keys.shape[1]
        keys, values = self.room[:, :, : start + later.keys.shape[1]].unbind()
        keys[:, start:], values[:, start:] = later.keys, later.values
        return Memory(keys, values, self.room)

    def with_room(self, tokens: int) -> Memory:
        """A copy that can grow in place to so many tokens. Gradients cannot pass through it."""
        batch, _, heads, width = self.keys.shape
        room = self.keys.new_empty(2, batch, heads, tokens, width).transpose(2, 3)  # attention reads head by head
        return Memory(self.keys[:, :0], self.values[:, :0], room).then(self)


def attend(queries: Tensor, memory: Memory, mask: Tensor | None = None) -> Tensor:
    """Fused attention of queries (B, N, heads, head width) -> (B, N, width)."""
    q, k, v = (x.transpose(1, 2) for x in (queries, memory.keys, memory.values))
    return F.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2)


class SelfAttention(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.heads = size.heads
        self.qkv = nn.Linear(size.width, 3 * size.width)
        self.out = nn.Linear(size.width, size.width)

    def forward(
        self, x: Tensor, rope: Rope | None = None, mask: Tensor | None = None, past: Memory | None = None
    ) -> tuple[Tensor, Memory]:
        """(B, N, width) -> the same, and the keys and values of `past` and these tokens together."""
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).unbind(2)
        if rope is not None:
            q, k = rope.turn(q), rope.turn(k)
        memory = Memory(k, v) if past is None else past.then(Memory(k, v))
        return self.out(attend(q, memory, mask)), memory


class CrossAttention(nn.Module):
    """Reading and remembering are separate, so that a context that is read many times is projected once."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.heads = size.heads
        self.q = nn.Linear(size.width, size.width)
        self.kv = nn.Linear(size.width, 2 * size.width)
        self.out = nn.Linear(size.width, size.width)

    def remember(self, context: Tensor) -> Memory:
        return Memory(*self.kv(context).unflatten(-1, (2, self.heads, -1)).unbind(2))

    def forward(self, x: Tensor, memory: Memory) -> Tensor:
        return self.out(attend(self.q(x).unflatten(-1, (self.heads, -1)), memory))


class Recomputable(nn.Module):
    """A block that can drop its activations and compute them again in the backward pass."""

    recompute = False

    def __call__(self, *inputs: Any) -> Any:
        if self.recompute and torch.is_grad_enabled():
            return checkpoint(super().__call__, *inputs, use_reentrant=False)
        return super().__call__(*inputs)


def checkpoint_activations(network: nn.Module, enabled: bool = True) -> None:
    """Trade time for memory in every transformer block of a network."""
    for module in network.modules():
        if isinstance(module, Recomputable):
            module.recompute = enabled


class Block(Recomputable):
    """A pre-norm transformer block."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.norm1, self.attention = layer_norm(size.width), SelfAttention(size)
        self.norm2, self.mlp = layer_norm(size.width), feed_forward(size)

    def forward(
        self, x: Tensor, rope: Rope | None = None, mask: Tensor | None = None, past: Memory | None = None
    ) -> tuple[Tensor, Memory]:
        attended, memory = self.attention(self.norm1(x), rope, mask, past)
        x = x + attended
        return x + self.mlp(self.norm2(x)), memory
