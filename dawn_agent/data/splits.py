"""NAVSIM's split files, read without Hydra so that every token stays the text that was typed."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from dawn_agent.errors import DawnError, listed

_IN_DEVKIT = "planning/script/config/common/train_test_split"
_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBERS = ("num_history_frames", "num_future_frames", "frame_interval", "max_scenes")
_FLAGS = ("has_route", "include_synthetic_scenes")
_LISTS = ("log_names", "tokens", "synthetic_scene_tokens", "reactive_synthetic_initial_tokens")
_UNUSED = ("_target_", "_convert_", "all_mapping", "non_reactive_synthetic_initial_tokens")
_OUTER = ("defaults", "data_split", "scene_filter", "reactive_all_mapping")


class Group(NamedTuple):
    """Two adjacent first-stage scenes, and the pairs of synthetic scenes that continue them."""

    now: str
    previous: str
    pairs: list[tuple[str, str]]


@dataclass(frozen=True)
class Split:
    """A split with its scene filter. Names and defaults are NAVSIM's."""

    name: str
    path: Path
    data_split: str | None = None  # a bare scene filter has none
    num_history_frames: int = 4
    num_future_frames: int = 10
    frame_interval: int | None = None  # None: windows do not overlap
    has_route: bool = True
    max_scenes: int | None = None
    log_names: list[str] | None = None
    tokens: list[str] | None = None
    include_synthetic_scenes: bool = False
    synthetic_scene_tokens: list[str] | None = None
    reactive_synthetic_initial_tokens: list[str] | None = None
    groups: Sequence[Group] = ()
    logs_overridden: bool = False  # then the tokens of the other logs are not missed

    @property
    def private(self) -> bool:
        return (self.data_split or "").startswith("private")


def load_split(split: str | Path, data_root: Path | None, overrides: Sequence[str] = ()) -> Split:
    """Read a split by path or name. `overrides` look like `scene_filter.max_scenes=10` or `data_split=test`."""
    path = _find(str(split), data_root)
    outer = _read(path)
    if not set(outer) & {"defaults", "scene_filter"}:
        outer = {"data_split": outer.pop("data_split", None), "scene_filter": outer}
    outer.pop("two_stage_mapping", None)  # in one of the devkit's files, and read by none of its code
    _check_keys(outer, _OUTER, path)
    try:
        settings = {**_default_filter(outer, path), **(outer.get("scene_filter") or {})}
        for override in overrides:
            key, _, value = override.partition("=")
            inner = key.removeprefix("scene_filter.")
            if key == "scene_filter":
                settings = _read(path.parent / "scene_filter" / f"{value}.yaml")
            else:
                (outer if inner == key else settings)[inner] = yaml.load(value, yaml.BaseLoader)
        _check_keys(outer, _OUTER, path)
        _check_keys(settings, _NUMBERS + _FLAGS + _LISTS + _UNUSED, path)
        given = {key: _typed(key, value) for key, value in settings.items() if key not in _UNUSED and _set(value)}
        mapping = outer["reactive_all_mapping"] if _set(outer.get("reactive_all_mapping")) else []
        return Split(
            name=path.stem,
            path=path,
            data_split=str(outer["data_split"]) if _set(outer.get("data_split")) else None,
            groups=[Group(now, previous, [(a, b) for a, b in pairs]) for now, previous, pairs in mapping],
            logs_overridden=any(override.startswith("scene_filter.log_names=") for override in overrides),
            **given,
        )
    except DawnError:
        raise
    except (TypeError, ValueError, yaml.YAMLError) as error:
        raise DawnError(f"The split {path}, with its overrides, is malformed: {error}") from error


def _find(split: str, data_root: Path | None) -> Path:
    folders = [data_root / "splits"] if data_root else []
    if devkit := os.environ.get("NAVSIM_DEVKIT_ROOT"):
        folders.append(Path(devkit, "navsim", _IN_DEVKIT))
    if installed := importlib.util.find_spec("navsim"):
        folders += [Path(location, _IN_DEVKIT) for location in installed.submodule_search_locations or ()]
    name = split.removesuffix(".yaml")
    candidates = [Path(split).expanduser(), *(folder / f"{name}.yaml" for folder in folders)]
    for candidate in candidates:
        if candidate.is_file():
            return candidate.absolute()
    raise DawnError(
        f"No split {split!r}. Looked for {listed(candidates)}. For one of NAVSIM's, set NAVSIM_DEVKIT_ROOT, or copy "
        f"{name}.yaml and scene_filter/{name}.yaml from the devkit's navsim/{_IN_DEVKIT}/ into <data root>/splits/."
    )


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise DawnError(f"The scene filter {path} does not exist. Copy it from the devkit's navsim/{_IN_DEVKIT}/.")
    try:
        contents = yaml.load(path.read_bytes(), _TextLoader)
    except yaml.YAMLError as error:
        raise DawnError(f"The split {path} is not valid YAML: {error}") from error
    if not isinstance(contents, dict):
        raise DawnError(f"The split {path} holds no settings such as data_split and scene_filter.")
    return contents


class _TextLoader(yaml.CBaseLoader):
    """Leaves every scalar as text: YAML would turn the token 0123456789e12345 into a number."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"{repeated[0]} is set twice")
        return super().construct_mapping(node, deep)


def _default_filter(outer: dict[str, Any], path: Path) -> dict[str, Any]:
    """The filter that Hydra's `defaults` list names, from the folder beside the split."""
    names = [entry["scene_filter"] for entry in outer.get("defaults") or () if "scene_filter" in entry]
    return _read(path.parent / "scene_filter" / f"{names[0]}.yaml") if names else {}


def _check_keys(settings: dict[str, Any], known: Sequence[str], path: Path) -> None:
    if unknown := [key for key in settings if key not in known]:
        choices = ", ".join(key for key in known if key not in _UNUSED)
        raise DawnError(f"The split {path} has no setting {listed(unknown)}. There are: {choices}.")


def _set(value: Any) -> bool:
    return value is not None and value not in _NULLS


def _typed(key: str, value: Any) -> Any:
    if key in _LISTS:
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            raise ValueError(f"{key} must be a list, such as [a,b]")
        return list(dict.fromkeys(item.strip() for item in value if item.strip()))
    if key in _FLAGS:
        if str(value).lower() not in _BOOLEANS:
            raise ValueError(f"{key} must be true or false, not {value!r}")
        return _BOOLEANS[value.lower()]
    least = 0 if key == "num_future_frames" else 1
    if not str(value).isdecimal() or int(value) < least:
        raise ValueError(f"{key} must be a whole number of at least {least}, not {value!r}")
    return int(value)
