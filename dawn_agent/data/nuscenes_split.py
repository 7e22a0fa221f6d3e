"""A nuScenes infos file as a split, with the `train_test_split.*` overrides that apply to one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dawn_agent.config import unquoted
from dawn_agent.errors import DawnError, listed


@dataclass(frozen=True)
class InfosSplit:
    """The filters have NAVSIM's names, in which a scene is a sample and a log is a nuScenes scene."""

    name: str
    path: Path
    windows: str = "all"  # or "release": every sixth keyframe from the fourth
    can_bus_path: Path | None = None
    max_scenes: int | None = None
    log_names: list[str] | None = None
    tokens: list[str] | None = None
    has_images: bool = False  # leave out the samples that lack one


def is_infos(split: object) -> bool:
    """NAVSIM's splits are names or YAML files."""
    return str(split).lower().endswith(".pkl")


def _one_of(**choices: Any) -> Callable[[str], Any]:
    def chosen(text: str) -> Any:
        if text.lower() not in choices:
            raise ValueError(" or ".join(choices))
        return choices[text.lower()]

    return chosen


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ValueError("a whole number of at least 1")
    return int(text)


def _names(text: str) -> list[str]:
    if not (text.startswith("[") and text.endswith("]")):
        raise ValueError("a list, such as [a,b]")
    return [unquoted(name.strip()) for name in text[1:-1].split(",") if name.strip()]


_OVERRIDES: dict[str, Callable[[str], Any]] = {
    "windows": _one_of(all="all", release="release"),
    "can_bus_path": lambda text: Path(text).expanduser().absolute(),
    "scene_filter.max_scenes": _count,
    "scene_filter.log_names": _names,
    "scene_filter.tokens": _names,
    "scene_filter.has_images": _one_of(true=True, false=False),
}


def load_infos_split(split: str | Path, root: Path, overrides: Sequence[str] = ()) -> InfosSplit:
    """By its path, or its name in the data root. `overrides` look like `scene_filter.max_scenes=10`."""
    candidates = list(dict.fromkeys([Path(split).expanduser(), root / split]))
    path = next((candidate.absolute() for candidate in candidates if candidate.is_file()), None)
    if path is None:
        raise DawnError(f"No nuScenes infos file {str(split)!r}. Looked for {listed(candidates)}.")
    settings = {}
    for override in overrides:
        key, _, text = override.partition("=")
        if key not in _OVERRIDES:
            raise DawnError(f"A nuScenes split has no setting {key}. There are: {', '.join(_OVERRIDES)}.")
        try:
            settings[key.rpartition(".")[2]] = None if text == "null" else _OVERRIDES[key](unquoted(text.strip()))
        except ValueError as error:
            raise DawnError(f"train_test_split.{key} must be {error}, not {text!r}.") from error
    return InfosSplit(path.stem, path, **{name: value for name, value in settings.items() if value is not None})
