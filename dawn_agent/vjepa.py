"""The public V-JEPA 2 weights, renamed from the layout of their Hugging Face release."""

from __future__ import annotations

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError, safe_open
from torch import Tensor

from dawn_agent.checkpoint import load_weights
from dawn_agent.errors import DawnError
from dawn_agent.model.encoder import Encoder

PUBLIC_WEIGHTS = "facebook/vjepa2-vitl-fpc64-256"
_FILE = "model.safetensors"
_RENAMED = {
    "encoder.embeddings.patch_embeddings.proj.": "patch_",
    "encoder.layernorm.": "norm.",
    "encoder.layer.": "blocks.",
    "attention.proj.": "attention.out.",
    "mlp.fc1.": "mlp.0.",
    "mlp.fc2.": "mlp.2.",
}


def load_vjepa(encoder: Encoder, source: str | Path = PUBLIC_WEIGHTS) -> None:
    """Load an encoder from a model on the Hugging Face hub, or from a folder that holds its files."""
    path = _weights_file(source)
    try:
        with safe_open(str(path), "pt") as file:
            names = [name for name in list(file.keys()) if name.startswith("encoder.")]
            weights = _fused({_renamed(name): file.get_tensor(name) for name in names})
    except (SafetensorError, OSError, KeyError) as error:
        raise DawnError(f"Cannot read V-JEPA 2 weights from {path}: {error}") from error
    load_weights(encoder, weights, path)


def _weights_file(source: str | Path) -> Path:
    local = Path(source).expanduser()
    if local.exists():
        return local / _FILE if local.is_dir() else local
    try:
        return Path(hf_hub_download(str(source), _FILE))
    except Exception as error:  # the hub's errors derive from whichever HTTP client its version uses
        raise DawnError(f"{source} is neither a folder nor a model that the hub could give: {error}") from error


def _renamed(name: str) -> str:
    for theirs, ours in _RENAMED.items():
        name = name.replace(theirs, ours)
    return name


def _fused(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Join each block's query, key and value layers into one."""
    for name in [name for name in weights if ".query." in name]:
        parts = [weights.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        weights[name.replace("query", "qkv")] = torch.cat(parts)
    return weights
