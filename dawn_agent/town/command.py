"""`dawn town`: generate a driving dataset in NAVSIM's formats."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress

from dawn_agent.config import load_config
from dawn_agent.errors import DawnError
from dawn_agent.town.generate import DESIGNS, write_town

MOST_SEED, MOST_SCENES, MOST_ROADS = 2**63 - 1, 200_000, 10_000


def main(arguments: Sequence[str]) -> None:
    config = load_config("town", arguments)
    if not config["output_dir"]:
        raise DawnError("Give output_dir=DIR, a new or empty folder for the town.")
    root, seed = Path(config["output_dir"]).expanduser(), _whole(config, "seed", MOST_SEED)
    scenes = {split: _whole(config, f"{split}_scenes", MOST_SCENES) for split in DESIGNS}
    if not any(scenes.values()):
        raise DawnError("Every split has 0 scenes, so there is nothing to write.")
    if scenes["two_stage"] % 2:
        raise DawnError("two_stage_scenes must be even: first-stage scenes come in adjacent pairs.")
    map_roads = _whole(config, "map_roads", MOST_ROADS)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Driving", total=sum(scenes.values()))
        manifest = write_town(root, seed, scenes, map_roads, lambda done: progress.advance(task, done))
    sizes = ", ".join(f"{name} ({count} scenes)" for name, count in manifest["scenes"].items())
    print(f"Wrote the town of seed {seed} to {root}: {sizes}.")


def _whole(config: dict[str, Any], key: str, most: int) -> int:
    value = config[key]
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value <= most:
        raise DawnError(f"{key} must be a whole number from 0 to {most}, not {value!r}.")
    return value
