"""AdamW, as in the paper, and Muon, which gets further in a short run of a small model."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from dawn_agent.training.settings import Settings

NARROWEST = 16  # a layer with fewer inputs or outputs reads or writes physical units, and is left to AdamW
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Jordan's quintic, which takes every singular value close to one
MOMENTUM = 0.95
ADAM_SIZE = 0.2  # root mean square of a typical AdamW update, matched so that both share a learning rate


class Muon(torch.optim.Optimizer):
    """Nesterov momentum whose update is made nearly orthogonal, for matrices and convolution kernels."""

    def __init__(self, weights: list[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        alike: dict[torch.Size, list[tuple[Tensor, Tensor]]] = {}
        for weight in (weight for weight in group["params"] if weight.grad is not None):
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.mul_(MOMENTUM).add_(weight.grad)
            alike.setdefault(weight.shape, []).append((weight, weight.grad.add(momentum, alpha=MOMENTUM).flatten(1)))
        for pairs in alike.values():
            updates = orthogonalised(torch.stack([direction for _, direction in pairs]))
            size = group["lr"] * ADAM_SIZE * updates.shape[1] ** 0.5
            for (weight, _), update in zip(pairs, updates):
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.reshape(weight.shape), alpha=size)


def orthogonalised(matrices: Tensor) -> Tensor:
    """(K, rows, columns) with the same singular vectors, and singular values near one."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    a, b, c = NEWTON_SCHULZ
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def optimisers_for(network: nn.Module, settings: Settings) -> list[torch.optim.Optimizer]:
    """Over the weights that are not frozen. Biases and norms do not decay."""
    layers = [module.weight for module in network.modules() if isinstance(module, (nn.Linear, nn.Conv2d))]
    hidden = [
        w for w in layers if settings.optimiser == "muon" and w.requires_grad and min(w.flatten(1).shape) >= NARROWEST
    ]
    taken = set(map(id, hidden))
    rest = [weight for weight in network.parameters() if weight.requires_grad and id(weight) not in taken]
    groups = [
        {"params": [weight for weight in rest if weight.dim() > 1], "weight_decay": settings.weight_decay},
        {"params": [weight for weight in rest if weight.dim() <= 1], "weight_decay": 0.0},
    ]
    adamw = torch.optim.AdamW(groups, settings.lr, foreach=True)
    return [adamw, Muon(list(hidden), settings.lr, settings.weight_decay)] if hidden else [adamw]
