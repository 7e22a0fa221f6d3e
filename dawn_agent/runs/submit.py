"""`dawn submit`: writes a leaderboard's `submission.pkl`, whole or not at all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import yaml

from dawn_agent.config import take, unquoted
from dawn_agent.data.dataset import Dataset
from dawn_agent.data.logs import expecting
from dawn_agent.data.pickles import load_pickle
from dawn_agent.data.plans import Plans, submitted_plans
from dawn_agent.data.private import open_dataset
from dawn_agent.data.submissions import SUBMISSION, TEAM, dataset_stages, missing_details, same_plans, write_submission
from dawn_agent.errors import DawnError, listed
from dawn_agent.runs.folder import MANIFEST, read_manifest
from dawn_agent.runs.options import Options
from dawn_agent.runs.progress import watched
from dawn_agent.runs.submit_rules import check_origins, submittable
from dawn_agent.runs.submit_seeds import Origin, plan_seed, stored_seeds

_CHECKPOINT = "agent.checkpoint_path="


def main(arguments: Sequence[str]) -> None:
    pickles, rest = take(arguments, "submission_pickles")  # paths as typed, which Hydra's lists do not allow
    options = Options.parse("submit", rest)
    config = options.config
    team = {key: config[option] for option, key in TEAM.items()}
    if missing := missing_details(team):
        raise DawnError(f"The leaderboard needs the team's details. Give {listed(f'{name}=...' for name in missing)}")
    if narrowing := [override for override in options.split_overrides if override.startswith("scene_filter.")]:
        raise DawnError(f"A submission covers its whole split. Leave out train_test_split.{narrowing[0]}")
    given = [config["run"], config["plans"], *(override.partition("=")[2] for override in pickles[-1:])]
    sources = [Path(path).expanduser() for text in given if text and text != "null" for path in _paths(text)]
    if (pickles or config["run"] or config["plans"]) and (not sources or config["agent"] or options.agent_overrides):
        raise DawnError("Give either an agent, or at least one path in run, plans or submission_pickles; not both.")
    config["output_dir"] = str(options.output_dir())
    if config["run"]:
        _adopt_run(options, sources[0])
    dataset = open_dataset(options.split(), options.locations(), watched)

    found = [seed for path in sources for seed in stored_seeds(path)] if sources else _planned(options, dataset)
    check_origins([origin for origin, _ in found], dataset)
    seeds = [submittable(origin, plans, dataset) for origin, plans in found]
    path, stages = options.output_dir() / SUBMISSION, dataset_stages(dataset)
    _check_replaceable(path, seeds)
    write_submission(path, team, stages, seeds)

    counts = " + ".join(str(len(tokens)) for tokens in stages.values())
    lines = [f"{key}: {text}" for key, text in team.items()] + [f"split: {dataset.split.name}, {counts} scenes"]
    for number, (origin, _) in enumerate(found, 1):
        lines.append(f"seed {number}: " + ", ".join([origin.name, *origin.info.get("labels", ())]))
    print(*lines, f"\nWrote and checked {path}", sep="\n")


def _paths(text: str) -> list[str]:
    """One path, or a list such as [a,b] or ['a','b']."""
    text = unquoted(text)
    if not text.startswith("[") or Path(text).exists():
        return [text]
    try:
        paths = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError:
        paths = None
    if not isinstance(paths, list) or not paths or not all(isinstance(path, str) for path in paths):
        raise DawnError(f"{text} is neither a path nor a list of paths such as [a,b].")
    return paths


def _adopt_run(options: Options, path: Path) -> None:
    """A run's split and folders are the defaults, where they still exist. Its scene filter's overrides are not."""
    manifest, config = read_manifest(path), options.config
    with expecting("a run's manifest", path / MANIFEST):
        split, folders = Path(manifest["split"]["path"]), manifest["locations"]
        if not config["train_test_split"]:
            config["train_test_split"] = str(split) if split.is_file() else split.stem
            options.split_overrides[:0] = [o for o in manifest["split"]["overrides"] if "scene_filter." not in o]
        if not config["data_root"] and Path(folders["data_root"]).is_dir():
            config.update({name: config.get(name) or folder for name, folder in folders.items()})


def _planned(options: Options, dataset: Dataset) -> list[tuple[Origin, Plans]]:
    """A seed for each checkpoint. All are loaded and judged before the first plans, one in memory at a time."""
    name, folder = options.config["agent"] or "constant_velocity_agent", options.output_dir()
    given = [
        override.removeprefix(_CHECKPOINT) for override in options.agent_overrides if override.startswith(_CHECKPOINT)
    ]
    checkpoints = _paths(given[-1]) if given else []
    others = [override for override in options.agent_overrides if not override.startswith(_CHECKPOINT)]
    if len(checkpoints) < 2:
        options = replace(options, agent_overrides=others + [_CHECKPOINT + path for path in checkpoints])
        agent = options.agent(name, dataset)
        origin = Origin(" ".join([name, *checkpoints]), name, agent.info)
        check_origins([origin], dataset)
        return [(origin, plan_seed(agent, origin, options, dataset, folder))]
    each = [replace(options, agent_overrides=[*others, _CHECKPOINT + path]) for path in checkpoints]
    origins = [Origin(f"{name} {path}", name, one.agent(name, dataset).info) for path, one in zip(checkpoints, each)]
    check_origins(origins, dataset)
    return [
        (origin, plan_seed(one.agent(name, dataset), origin, one, dataset, folder / f"seed_{number}"))
        for number, (origin, one) in enumerate(zip(origins, each), 1)
    ]


def _check_replaceable(path: Path, seeds: list[Plans]) -> None:
    """A file is replaced only if none of its plans is lost, as when a team detail is corrected or a seed added."""
    for old in submitted_plans(load_pickle(path), path) if path.exists() else ():
        if not any(same_plans(old, new) for new in seeds):
            raise DawnError(f"{path} holds other plans. Remove it, or give another output_dir.")
