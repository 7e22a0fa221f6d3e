"""Where things are, from NAVSIM's options and environment variables."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from dawn_agent.errors import DawnError


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "dawn-agent")


@dataclass(frozen=True)
class Locations:
    """Absolute folders. Those left None follow from the data root and the split."""

    data_root: Path
    maps_root: Path
    cache_dir: Path
    navsim_log_path: Path | None = None
    original_sensor_path: Path | None = None
    synthetic_scenes_path: Path | None = None
    synthetic_sensor_path: Path | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Locations:
        """From options named like the fields, then the environment. `sensor_blobs_path` is v1's name."""
        given = {field.name: options.get(field.name) for field in fields(cls)}
        given["original_sensor_path"] = given["original_sensor_path"] or options.get("sensor_blobs_path")
        root = given["data_root"] or os.environ.get("OPENSCENE_DATA_ROOT")
        if not root:
            raise DawnError("Set OPENSCENE_DATA_ROOT, or give data_root: the folder that holds navsim_logs.")
        # A data root that is given by hand and has maps of its own, such as a town, is not paired with another's.
        own_maps = Path(root, "maps").expanduser()
        named_maps = None if given["data_root"] and own_maps.is_dir() else os.environ.get("NUPLAN_MAPS_ROOT")
        experiments = os.environ.get("NAVSIM_EXP_ROOT")
        given["data_root"] = root
        given["maps_root"] = given["maps_root"] or named_maps or own_maps
        given["cache_dir"] = given["cache_dir"] or (Path(experiments, "dawn_cache") if experiments else user_cache())
        return cls(**{name: Path(path).expanduser().absolute() for name, path in given.items() if path})
