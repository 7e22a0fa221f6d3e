"""`dawn demo`: the shipped checkpoint drives a town that it has never seen."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from dawn_agent import __version__
from dawn_agent.config import load_config
from dawn_agent.errors import DawnError
from dawn_agent.runs import evaluate
from dawn_agent.runs.folder import REPORT
from dawn_agent.town import command as town
from dawn_agent.town.folder import read_manifest


def main(arguments: Sequence[str]) -> None:
    config = load_config("demo", arguments)
    seed, scenes = config["seed"], config["scenes"]
    if type(seed) is not int or type(scenes) is not int or scenes < 1:
        raise DawnError("seed and scenes must be whole numbers, and scenes at least 1.")
    home = Path(config["output_dir"] or "demo").expanduser().absolute()
    root, run = home / f"town_{seed}_{scenes}", home / f"run_{seed}_{scenes}_{__version__}"
    if read_manifest(root) is None:
        others = [f"{split}_scenes=0" for split in ("train", "val", "two_stage")]
        town.main([f"output_dir={root}", f"seed={seed}", f"test_scenes={scenes}", *others])
    data = [
        f"data_root={root}",
        f"train_test_split={root / 'splits' / 'town_test.yaml'}",
        f"cache_dir={home / 'cache'}",
    ]
    evaluate.main([*data, "agent=dawn_agent", "agent.checkpoint_path=demo", f"output_dir={run}"])
    print(f"Open {run / REPORT}")
