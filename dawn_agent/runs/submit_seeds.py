"""Where a submission's seeds come from: an agent that plans now, a finished run, or a file of plans."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from dawn_agent.data.dataset import Dataset
from dawn_agent.data.pickles import load_pickle
from dawn_agent.data.plans import Plans, read_arrays, read_plans, submitted_plans
from dawn_agent.data.submissions import SUBMISSION, same_plans
from dawn_agent.errors import DawnError, listed
from dawn_agent.runs.agents import Agent
from dawn_agent.runs.folder import MANIFEST, PLANS, RunFolder, digest_of, earlier_run, locked, read_manifest
from dawn_agent.runs.manifest import manifest_of
from dawn_agent.runs.options import Options
from dawn_agent.runs.planning import check_files, planned_shards, shards_of
from dawn_agent.runs.progress import Progress


class Origin(NamedTuple):
    """What is known of a seed's planner. A foreign file has no agent and no info."""

    name: str  # for messages
    agent: str | None
    info: dict[str, Any]


def stored_seeds(path: Path) -> list[tuple[Origin, Plans]]:
    """Of a run folder, a `plans.npz` or a submission. A run's own files keep their origin."""
    if path.is_dir():
        return [_finished_run(path)]
    seeds = [read_plans(path)] if path.suffix == ".npz" else submitted_plans(load_pickle(path), path)
    origin, own = Origin(str(path), None, {}), None
    if (path.parent / MANIFEST).is_file() and (path.parent / PLANS).is_file():
        own = _finished_run(path.parent)
    return [(own[0] if own and same_plans(own[1], plans) else origin, plans) for plans in seeds]


def _finished_run(path: Path) -> tuple[Origin, Plans]:
    manifest = read_manifest(path)
    if not (path / PLANS).is_file():
        raise DawnError(f"The run in {path} has not finished. Give its command again, with output_dir={path}.")
    plans = read_arrays(path / PLANS)
    if digest_of(plans.tokens, plans.arrays) not in manifest.get("plans_digests", ()):
        raise DawnError(f"{path / PLANS} was changed after its run. Move it elsewhere, and give plans=FILE.")
    return Origin(str(path), manifest["identity"]["agent"], manifest["identity"]["planner"]), plans


def plan_seed(agent: Agent, origin: Origin, options: Options, dataset: Dataset, path: Path) -> Plans:
    """Plans into a run folder, from which both `dawn submit` and `dawn evaluate` can go on."""
    with locked(path):
        earlier = earlier_run(path, [SUBMISSION])
        manifest = manifest_of(options, dataset, origin.agent, origin.info)
        if earlier:  # which may have been scored, and keeps its record of that
            scored_with = {"official_cache": earlier["identity"]["official_cache"]}
            manifest = earlier | {"identity": manifest["identity"] | scored_with}
        folder = RunFolder(path, manifest, earlier)
        waiting = [clip for clip in dataset.clips if clip.token not in folder.rows]
        check_files(agent, waiting)
        crashes: dict[str, str] = {}
        with Progress(planned=len(waiting)) as progress:
            interval = agent.adopt_sampling(dataset.clips)
            try:
                for _ in planned_shards(agent, shards_of(dataset.clips), folder, crashes, progress):
                    pass
            finally:
                folder.save()
        if crashes:
            raise DawnError(
                f"No submission was written: {len(crashes)} of {len(dataset.clips)} scenes could not be planned "
                f"({listed(crashes)}). The first: {next(iter(crashes.values()))}\n"
                f"Mend that, and run again with output_dir={options.config['output_dir']} to plan only these."
            )
        folder.finish_plans(interval)
        return folder.plans(folder.manifest["tokens"], interval)
