"""`dawn evaluate`: plans a split once, and scores those plans under each protocol."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from dawn_agent.analysis.report import write_report
from dawn_agent.data.dataset import Clip
from dawn_agent.data.nuscenes_split import is_infos
from dawn_agent.data.plans import INTERVAL, Plans
from dawn_agent.errors import DawnError, listed
from dawn_agent.nuscenes.benchmark import NuScenesBenchmark
from dawn_agent.nuscenes.metrics import PROTOCOL as NUSCENES
from dawn_agent.runs.agents import Agent
from dawn_agent.runs.benchmark import Benchmark
from dawn_agent.runs.folder import (
    PLANS,
    REPORT,
    RunFolder,
    digest_of,
    earlier_run,
    locked,
    read_manifest,
    rows_of,
)
from dawn_agent.runs.manifest import manifest_of
from dawn_agent.runs.navsim_benchmark import NavsimBenchmark
from dawn_agent.runs.options import Options
from dawn_agent.runs.planning import planned_shards, shards_of
from dawn_agent.runs.progress import Progress
from dawn_agent.runs.summary import check_complete, summary_text
from dawn_agent.scoring.protocols import PROTOCOLS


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
    kind = NuScenesBenchmark if is_infos(options.config["train_test_split"]) else NavsimBenchmark
    benchmark: Benchmark = kind(options)
    origin, file = _origin(options, benchmark)
    with locked(path):
        earlier = earlier_run(path, [f"{name}.csv" for name in (*PROTOCOLS, NUSCENES)])
        if earlier and file and file.resolve() == (path / PLANS).resolve():  # a run's own plans keep their origin
            origin = origin._replace(name=earlier["identity"]["agent"], info=earlier["identity"]["planner"])
        benchmark.resume(earlier["protocols"] if earlier else [])
        if origin.agent and not earlier:  # before the manifest ties the folder to these scenes
            benchmark.check_files(origin.agent, benchmark.clips)
        manifest = manifest_of(options, benchmark.dataset, origin.name, origin.info, **benchmark.about)
        folder = RunFolder(path, manifest, earlier)
        if origin.plans:
            folder.rows = rows_of(origin.plans) | folder.rows
        elif origin.agent and earlier:
            benchmark.check_files(origin.agent, [clip for clip in benchmark.clips if clip.token not in folder.rows])
        unplanned: dict[str, str] = {}
        scored = _plan_and_score(origin, folder, benchmark, unplanned)
        (path / REPORT).unlink(missing_ok=True)
        summary = benchmark.write_results(folder, scored, unplanned)
        if options.config["report"]:
            write_report(path, origin.agent, benchmark.dataset)
        return summary


def _plan_and_score(origin: _Origin, folder: RunFolder, benchmark: Benchmark, unplanned: dict[str, str]) -> Any:
    clips = benchmark.clips
    shards, interval = shards_of(clips), origin.plans.interval if origin.plans else INTERVAL
    if origin.agent:
        interval = origin.agent.adopt_sampling(clips)
    waiting = [clip.token for clip in clips if clip.token not in folder.rows]
    with Progress(planned=len(waiting), scored=len(clips)) as progress:
        ready: Iterable[list[Clip]] = shards
        if origin.agent:
            ready = planned_shards(origin.agent, shards, folder, unplanned, progress)
        else:
            unplanned.update(dict.fromkeys(waiting, "The file has no plan for this scene."))
        planned = ([clip for clip in shard if clip.token in folder.rows] for shard in ready)
        try:
            scored = benchmark.score(planned, folder, interval, progress)
        except BaseException:
            folder.save()
            raise
    folder.finish_plans(interval)
    return scored


def _origin(options: Options, benchmark: Benchmark) -> tuple[_Origin, Path | None]:
    config, clips = options.config, benchmark.clips
    if not (given := config["plans"] or config["submission_file_path"]):
        if config["plans_required"]:
            raise DawnError("Give submission_file_path: a submission.pkl or plans.npz to score.")
        name = config["agent"] or "constant_velocity_agent"
        agent = options.agent(name, benchmark.dataset)
        return _Origin(name, agent.info, agent=agent), None
    if config["agent"] or options.agent_overrides:
        raise DawnError("Give either an agent or plans=FILE, not both.")
    file = Path(given).expanduser()
    plans = benchmark.read_plans(file)
    tokens = set(plans.tokens)
    if absent := [clip.token for clip in clips if clip.token not in tokens]:
        raise DawnError(f"{file} has no plan for {len(absent)} of the split's {len(clips)} scenes: {listed(absent)}.")
    digest, labels = digest_of(plans.tokens, plans.arrays), []
    with suppress(DawnError):  # a run's plans keep labels such as "untrained"; other files have no manifest
        source = read_manifest(file.parent)
        if digest in source.get("plans_digests", ()):
            labels = source["identity"]["planner"].get("labels", [])
    info = {"plans_digest": digest, "interval": plans.interval, "labels": labels}
    return _Origin("plans from a file", info, plans=plans), file
