"""`dawn evaluate`: plans a split once, and scores those plans under each protocol."""

from __future__ import annotations

import platform
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from dawn_agent import __version__
from dawn_agent.analysis.report import write_report
from dawn_agent.data.dataset import Clip, Dataset
from dawn_agent.data.plans import INTERVAL, Plans, read_plans
from dawn_agent.errors import DawnError, listed
from dawn_agent.runs.agents import Agent
from dawn_agent.runs.cache import official_cache, warm_up
from dawn_agent.runs.folder import PLANS, REPORT, RunFolder, digest_of, earlier_run, locked, rows_of
from dawn_agent.runs.options import Options
from dawn_agent.runs.planning import check_files, planned_shards, shards_of
from dawn_agent.runs.pool import run_shards
from dawn_agent.runs.progress import Progress
from dawn_agent.runs.results import clips_of, write_results
from dawn_agent.runs.shard import Scored, Shard, score_shard
from dawn_agent.runs.summary import check_complete, summary_text
from dawn_agent.scoring.aggregate import group_pairs
from dawn_agent.scoring.official import OfficialScenes
from dawn_agent.scoring.protocols import PROTOCOLS, Protocol, protocols_named
from dawn_agent.scoring.scenes import Scenes

_TRAFFIC = {"non_reactive": "v2", "reactive": "v2_reactive"}


class _Origin(NamedTuple):
    """Where the plans come from: an agent or a file."""

    name: str
    info: dict[str, Any]
    agent: Agent | None = None
    plans: Plans | None = None


def main(arguments: Sequence[str]) -> None:
    options = Options.parse("evaluate", arguments)
    path = options.output_dir()
    summary = evaluate(options, path)
    print(f"{summary_text(summary)}\n\nResults are in {path}")
    check_complete(summary["crashes"], path)


def evaluate(options: Options, path: Path) -> dict[str, Any]:
    """Writes a run folder, or resumes one, and returns its summary."""
    official = official_cache(options.config, must_exist=True)
    dataset = options.dataset()
    scenes = OfficialScenes(dataset.locations, official) if official else Scenes(dataset.locations)
    protocols = _protocols(options.config, dataset, scenes)
    origin, file = _origin(options, dataset, clips_of(dataset, protocols))
    with locked(path):
        earlier = earlier_run(path, [f"{name}.csv" for name in PROTOCOLS])
        if earlier and file and file.resolve() == (path / PLANS).resolve():  # a run's own plans keep their origin
            origin = origin._replace(name=earlier["identity"]["agent"], info=earlier["identity"]["planner"])
        # The summary and the failure table cover all of a folder's protocols, so earlier ones are scored again.
        protocols = protocols_named([*(earlier["protocols"] if earlier else []), *(p.name for p in protocols)])
        folder = RunFolder(path, _manifest(options, dataset, scenes, protocols, origin), earlier)
        clips = clips_of(dataset, protocols)
        if origin.plans:
            folder.rows = rows_of(origin.plans) | folder.rows
        elif origin.agent:
            check_files(origin.agent, [clip for clip in clips if clip.token not in folder.rows])
        unplanned: dict[str, str] = {}
        scored = _plan_and_score(origin, folder, scenes, protocols, clips, unplanned, options.config["worker"])
        (path / REPORT).unlink(missing_ok=True)
        summary = write_results(folder, dataset, protocols, scored, unplanned)
        if options.config["report"]:
            write_report(path, origin.agent)
        return summary


def _plan_and_score(
    origin: _Origin,
    folder: RunFolder,
    scenes: Scenes,
    protocols: list[Protocol],
    clips: list[Clip],
    unplanned: dict[str, str],
    worker: dict[str, Any],
) -> list[Scored]:
    shards, interval = shards_of(clips), origin.plans.interval if origin.plans else INTERVAL
    waiting = [clip.token for clip in clips if clip.token not in folder.rows]
    with Progress(planned=len(waiting), scored=len(clips)) as progress:
        warm_up(scenes, clips, protocols)
        ready: Iterable[list[Clip]] = shards
        if origin.agent:
            ready = planned_shards(origin.agent, shards, folder, unplanned, progress)
        else:
            unplanned.update(dict.fromkeys(waiting, "The file has no plan for this scene."))
        planned = ([clip for clip in shard if clip.token in folder.rows] for shard in ready)
        jobs = (Shard(scenes, protocols, some, folder.plans((c.token for c in some), interval)) for some in planned)
        scored = []
        try:
            for result in run_shards(score_shard, jobs, len(shards), worker):
                scored.append(result)
                progress.advance("scored", len(result.motions) + len(result.crashes))
        except BaseException:
            folder.save()
            raise
    folder.finish_plans(interval)
    return scored


def _protocols(config: dict[str, Any], dataset: Dataset, scenes: Scenes) -> list[Protocol]:
    traffic, cached = config["traffic_agents"], scenes.version if isinstance(scenes, OfficialScenes) else None
    if traffic is not None and traffic not in _TRAFFIC:
        raise DawnError(f"traffic_agents is {' or '.join(_TRAFFIC)}, not {traffic!r}.")
    if dataset.groups and not config["one_stage"]:
        default = ["v2_two_stage"]  # which is always reactive, as in the devkit
    elif traffic or config["one_stage"]:
        default = [_TRAFFIC[traffic or "non_reactive"]]
    else:
        default = [cached.name] if cached else ["v1", "v2"]
    protocols = protocols_named(default if config["protocol"] is None else config["protocol"])
    if traffic and config["protocol"] and not any(p.name == _TRAFFIC[traffic] or p.two_stage for p in protocols):
        raise DawnError(f"traffic_agents={traffic} means protocol={_TRAFFIC[traffic]}. Give only one of the two.")
    for protocol in protocols:
        if cached and protocol.version is not cached:
            raise DawnError(
                f"{config['metric_cache_path']} is a NAVSIM {cached.name} metric cache, and protocol {protocol.name} "
                f"needs a {protocol.version.name} one. Leave metric_cache_path out to prepare scenes from the logs."
            )
        if protocol.two_stage and not group_pairs(dataset.groups, dataset.by_token):
            raise DawnError(f"{protocol.name} needs a split with synthetic scenes, and {dataset.split.name} has none.")
    return protocols


def _origin(options: Options, dataset: Dataset, clips: list[Clip]) -> tuple[_Origin, Path | None]:
    config = options.config
    if not (given := config["plans"] or config["submission_file_path"]):
        if config["plans_required"]:
            raise DawnError("Give submission_file_path: a submission.pkl or plans.npz to score.")
        name = config["agent"] or "constant_velocity_agent"
        agent = options.agent(name, dataset)
        return _Origin(name, agent.info, agent=agent), None
    if config["agent"] or options.agent_overrides:
        raise DawnError("Give either an agent or plans=FILE, not both.")
    file = Path(given).expanduser()
    plans = read_plans(file)
    tokens = set(plans.tokens)
    if absent := [clip.token for clip in clips if clip.token not in tokens]:
        raise DawnError(f"{file} has no plan for {len(absent)} of the split's {len(clips)} scenes: {listed(absent)}.")
    info = {"plans_digest": digest_of(plans.tokens, plans.arrays), "interval": plans.interval}
    return _Origin("plans from a file", info, plans=plans), file


def _manifest(
    options: Options, dataset: Dataset, scenes: Scenes, protocols: list[Protocol], origin: _Origin
) -> dict[str, Any]:
    official = str(scenes.folder) if isinstance(scenes, OfficialScenes) else None
    town = (dataset.locations.data_root / "town.json").is_file()
    inputs = digest_of(f"{clip.token} {clip.source.digest}" for clip in dataset.clips)
    return {
        "identity": {"agent": origin.name, "planner": origin.info, "scenes": inputs, "official_cache": bool(official)},
        "labels": list(dict.fromkeys([*origin.info.get("labels", ()), *(["town scores, not NAVSIM's"] * town)])),
        "protocols": [protocol.name for protocol in protocols],
        "official_metric_cache": official,
        "config": options.config,
        "agent_overrides": options.agent_overrides,
        "split": {"path": str(dataset.split.path), "overrides": options.split_overrides},
        "locations": {name: path and str(path) for name, path in asdict(dataset.locations).items()},
        "versions": {"dawn-agent": __version__, "python": platform.python_version()}
        | {name: metadata.version(name) for name in ("numpy", "numba", "shapely", "torch")},
        "tokens": [clip.token for clip in dataset.clips],
    }
