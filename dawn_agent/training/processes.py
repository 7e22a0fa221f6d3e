"""The devices and processes that train together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
from lightning_fabric import Fabric
from lightning_fabric.strategies import DDPStrategy

from dawn_agent.devices import choose_device
from dawn_agent.errors import DawnError

LONGEST_WAIT = timedelta(hours=4)  # for another process, which may be filling its part of a store
A = TypeVar("A")
B = TypeVar("B")


@dataclass(frozen=True)
class Machine:
    """Where and how a stage runs. Of these, only the precision and the number of processes change its result."""

    fabric: Fabric
    cache_dir: Path
    precision: str = "fp32"
    activation_checkpointing: bool = False
    store_pixels: bool = False
    loader_workers: int = 0
    save_minutes: float = 10.0

    def autocast(self) -> Any:
        """Lightning's own mixed precision would round the inputs too, and with them 40 m to the nearest 25 cm.

        The cast cache is off: a weight first cast inside the sampler, without gradients, would get none later.
        """
        enabled = self.precision == "bf16"
        dtype = torch.bfloat16 if enabled or self.fabric.device.type == "cpu" else None
        return torch.autocast(self.fabric.device.type, dtype, enabled=enabled, cache_enabled=False)

    def say(self, text: str) -> None:
        self.fabric.print(text, flush=True)

    def share_out(self, work: Callable[[Sequence[A]], list[B]], items: Sequence[A]) -> list[B]:
        """Each process works on a part of the items, and all get all the results, in order."""
        rank, processes = self.fabric.global_rank, self.fabric.world_size
        mine = work(items[len(items) * rank // processes : len(items) * (rank + 1) // processes])
        if processes == 1:
            return mine
        parts: list[Any] = [None] * processes
        torch.distributed.all_gather_object(parts, mine)
        return [result for part in parts for result in part]


def launch(device: str | None = None, devices: int = 1, nodes: int = 1) -> Fabric:
    """Start `devices` processes a node. Lightning runs this same command line again for each further one."""
    chosen = choose_device(device)
    if chosen.type == "cuda" and devices > torch.cuda.device_count():
        raise DawnError(f"devices={devices}, but torch sees {torch.cuda.device_count()} CUDA devices.")
    # Which weights a step uses depends on the stage and the switches.
    strategy: Any = DDPStrategy(timeout=LONGEST_WAIT, find_unused_parameters=True) if devices * nodes > 1 else "auto"
    which = [chosen.index] if chosen.type == "cuda" and devices == 1 else devices
    fabric = Fabric(accelerator=chosen.type, strategy=strategy, devices=which, num_nodes=nodes)
    fabric.launch()
    return fabric
