"""What a run records of itself."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from dataclasses import asdict
from importlib import metadata
from typing import Any

from dawn_agent import __version__
from dawn_agent.runs.benchmark import Data
from dawn_agent.runs.folder import scenes_digest
from dawn_agent.runs.options import Options

_SHOWN = {"town": "trained on the generated town"}


def manifest_of(
    options: Options,
    dataset: Data,
    agent: str | None,
    info: dict[str, Any],
    protocols: Sequence[str] = (),
    labels: Sequence[str] = (),
    official_metric_cache: str | None = None,
) -> dict[str, Any]:
    """`info` is the agent's own. `labels` are the data's, and follow the agent's."""
    scenes, official = scenes_digest(dataset.clips), bool(official_metric_cache)
    return {
        "identity": {"agent": agent, "planner": info, "scenes": scenes, "official_cache": official},
        "labels": list(dict.fromkeys([*(_SHOWN.get(label, label) for label in info.get("labels", ())), *labels])),
        "protocols": list(protocols),
        "official_metric_cache": official_metric_cache,
        "config": options.config,
        "agent_overrides": options.agent_overrides,
        "split": {"path": str(dataset.split.path), "overrides": options.split_overrides},
        "locations": {name: path and str(path) for name, path in asdict(dataset.locations).items()},
        "versions": {"dawn-agent": __version__, "python": platform.python_version()}
        | {name: metadata.version(name) for name in ("numpy", "numba", "shapely", "torch")},
        "tokens": [clip.token for clip in dataset.clips],
    }
