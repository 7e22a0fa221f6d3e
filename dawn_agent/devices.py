"""Where a planner runs, in which precision, and how its calls reach the device."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dawn_agent.errors import DawnError
from dawn_agent.model.config import ModelConfig
from dawn_agent.model.dawn import Dawn

PRECISIONS = ("fp32", "bf16")
NARROWEST_FOR_BF16 = 512  # a narrower encoder spends its time on overheads, so bf16 would only cost accuracy
MOST_GRAPHS = 16  # input shapes captured for one function; others run uncaptured

_ONE_CAPTURE = threading.Lock()
# Without this option, which torch 2.0 lacks, CUDA calls on other threads break a capture.
_CAPTURE_OPTIONS: dict[str, Any] = {"capture_error_mode": "thread_local"} if torch.__version__ >= "2.1" else {}

Function = Callable[..., Sequence[Tensor]]


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, or else the GPU if there is one."""
    kind, _, index = str(name or ("cuda" if torch.cuda.is_available() else "cpu")).partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdecimal():
        raise DawnError(f"The device must be cpu, cuda or cuda:N, not {name!r}.")
    if kind == "cpu":
        return torch.device("cpu")
    if int(index or 0) >= torch.cuda.device_count():
        raise DawnError(f"There is no device {name}: torch sees {torch.cuda.device_count()} CUDA devices.")
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16. Emulating it is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    processor = Path("/proc/cpuinfo")
    return processor.is_file() and "avx512_bf16" in processor.read_text()


def choose_precision(name: str | None, device: torch.device, config: ModelConfig) -> str:
    if name is None:
        return "bf16" if config.encoder.width >= NARROWEST_FOR_BF16 and has_bf16(device) else "fp32"
    if name not in PRECISIONS:
        raise DawnError(f"The precision must be fp32 or bf16, not {name!r}.")
    return name


def placed(model: Dawn, device: torch.device, precision: str) -> Dawn:
    """A copy for inference, which shares whatever weights need no change. In bf16 they are rounded once, here."""
    weights = {}
    for module in model.modules():
        dtype = torch.bfloat16 if precision == "bf16" and type(module) is nn.Linear else torch.float32
        for weight in module.parameters(recurse=False):
            weights[id(weight)] = nn.Parameter(weight.detach().to(device, dtype), requires_grad=False)
    return copy.deepcopy(model, weights).eval()


def for_inference(function: Function, device: torch.device, precision: str) -> Function:
    """Run a function of tensors on a device, without gradients, whatever autocast state the caller is in."""

    def run(*inputs: Tensor) -> Sequence[Tensor]:
        dtype = torch.bfloat16 if precision == "bf16" or device.type == "cpu" else None
        with torch.autocast(device.type, dtype, enabled=precision == "bf16", cache_enabled=False):
            return function(*(x.to(device) for x in inputs))

    return torch.inference_mode()(Captured(run, device) if device.type == "cuda" else run)


class Captured:
    """Replays a function as a CUDA graph. A plan is thousands of small kernels, which Python cannot launch in time."""

    def __init__(self, function: Function, device: torch.device) -> None:
        self.function, self.device = function, device
        self.graphs: dict[tuple, tuple[torch.cuda.CUDAGraph, list[Tensor], Sequence[Tensor]]] = {}
        # Graphs may share memory because their outputs are copied before another runs.
        self.pool = torch.cuda.graph_pool_handle()

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        shapes = tuple(x.shape for x in inputs)
        with torch.cuda.device(self.device):
            if shapes not in self.graphs:
                if len(self.graphs) >= MOST_GRAPHS:
                    return self.function(*inputs)
                self.graphs[shapes] = self._capture([x.to(self.device, copy=True) for x in inputs])
            graph, slots, outputs = self.graphs[shapes]
            for slot, x in zip(slots, inputs):
                slot.copy_(x)
            graph.replay()
            return [x.clone() for x in outputs]

    def _capture(self, slots: list[Tensor]) -> tuple[torch.cuda.CUDAGraph, list[Tensor], Sequence[Tensor]]:
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # libraries set themselves up on first use, which a graph cannot record
            self.function(*slots)
        torch.cuda.current_stream().wait_stream(stream)
        with _ONE_CAPTURE, torch.cuda.graph(graph, pool=self.pool, stream=stream, **_CAPTURE_OPTIONS):
            outputs = self.function(*slots)
        return graph, slots, outputs
