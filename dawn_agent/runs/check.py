"""`dawn check`: finds in seconds what would stop or spoil a long job."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dawn_agent.data.dataset import HISTORY, Dataset
from dawn_agent.data.plans import checked_plans, read_plans
from dawn_agent.data.private import open_dataset
from dawn_agent.data.splits import load_split
from dawn_agent.data.submissions import (
    SUBMISSION,
    Stages,
    coverage_faults,
    dataset_stages,
    stages_of,
    submission_faults,
)
from dawn_agent.errors import DawnError
from dawn_agent.runs import check_data
from dawn_agent.runs.agents import Agent
from dawn_agent.runs.check_numerics import check_numerics
from dawn_agent.runs.options import Options
from dawn_agent.runs.progress import watched
from dawn_agent.runs.submit_rules import UNFIT


class _Findings:
    """Prints each finding as it comes. A failed check does not stop those that can do without it."""

    def __init__(self) -> None:
        self.failures, self._subject = 0, ""

    @contextmanager
    def about(self, subject: str) -> Iterator[None]:
        self._subject = subject
        try:
            yield
        except (DawnError, OSError) as error:
            self.say(str(error), "FAIL")

    def say(self, text: str, verdict: str = "ok") -> None:
        self.failures += verdict == "FAIL"
        print(f"{verdict:<5} {self._subject}: {text}", flush=True)


def main(arguments: Sequence[str]) -> None:
    options, findings = Options.parse("check", arguments), _Findings()
    config, decoded = options.config, options.config["decoded_images"]
    if decoded != "all" and (type(decoded) is not int or decoded < 1):
        raise DawnError(f"decoded_images is a whole number above zero, or all; not {decoded!r}.")
    file = config["plans"] or config["submission_file_path"]
    name = config["agent"] or ("dawn_agent" if options.agent_overrides else None)
    if (file or config["metric_cache_path"]) and not config["train_test_split"]:
        raise DawnError("Give train_test_split: the split to check it against.")

    with findings.about("numerics"):
        findings.say(check_numerics())
    dataset = agent = None
    if config["train_test_split"] and (name or config["metric_cache_path"] or not file):
        with findings.about("logs"):
            dataset = open_dataset(options.split(), options.locations(), watched)
            findings.say(check_data.describe_logs(dataset))
    if name:
        with findings.about("agent"):
            agent = _loaded(options, name, dataset, findings)
    if dataset:
        _check_dataset(dataset, agent, config, findings)
    if agent:
        with findings.about("planning"):
            _check_planning(agent, dataset, findings)
    if file:
        with findings.about("submission"):
            _check_file(Path(file).expanduser(), _stages(options, findings), findings)
    if findings.failures:
        raise DawnError(f"{findings.failures} of the checks failed.")


def _loaded(options: Options, name: str, dataset: Any, findings: _Findings) -> Agent:
    agent = options.agent(name, dataset)
    info = agent.info
    findings.say(f"{name} loads" + (f", weights {info['weights_hash'][:12]}" if info.get("weights_hash") else ""))
    for unfit in (UNFIT[label] for label in info.get("labels", ()) if label in UNFIT):
        findings.say(f"Its weights {unfit}. Train on real data before you submit or quote a score.", "note")
    return agent


def _check_dataset(dataset: Dataset, agent: Agent | None, config: dict[str, Any], findings: _Findings) -> None:
    if not dataset.split.private:
        with findings.about("annotations"):
            findings.say(check_data.check_annotations(dataset))
        with findings.about("maps"):
            findings.say(check_data.check_maps(dataset))
    with findings.about("sensors"):
        decoded = None if config["decoded_images"] == "all" else config["decoded_images"]
        findings.say(check_data.check_sensors(dataset, agent, decoded))
    if config["metric_cache_path"]:
        with findings.about("metric cache"):
            findings.say(check_data.check_official_cache(dataset, Path(config["metric_cache_path"]).expanduser()))


def _check_planning(agent: Agent, dataset: Dataset | None, findings: _Findings) -> None:
    """The split's first scene. Without a split, DAWN gets a standing car and grey frames."""
    if dataset:
        clip, interval = dataset.clips[0], agent.adopt_sampling(dataset.clips)
        ((planned,),) = agent.plan_batches([[clip]])
        if isinstance(planned, DawnError):
            raise DawnError(f"The scene {clip.token} cannot be planned. Mend this first: {planned}")
        checked_plans(planned["plans"][None], interval, [clip.token])
        findings.say(f"the scene {clip.token} gets {len(planned['plans'])} finite poses over 4 s")
    for planner in () if dataset else getattr(agent, "planners", ()):
        frames = np.full((HISTORY, 270, 480, 3), 128, np.uint8)
        plan = planner.plan(frames, np.zeros((HISTORY, 3)), [0, 0], [0, 0], [0, 1, 0, 0])
        checked_plans(plan.trajectory[None])
        findings.say(f"a made-up scene gets finite poses over 4 s on {planner.device}, in {planner.precision}")


def _stages(options: Options, findings: _Findings) -> Stages:
    """From the logs. NAVSIM's own splits list their tokens, so a file can also be checked where there is no data."""
    try:
        return dataset_stages(open_dataset(options.split(), options.locations(), watched))
    except DawnError as error:
        try:
            root = options.locations().data_root
        except DawnError:
            root = None
        split = load_split(options.config["train_test_split"], root, options.split_overrides)
        if not split.tokens or split.max_scenes or split.logs_overridden:
            raise
        findings.say(f"Going by the tokens that {split.path} lists, since its logs cannot be read. {error}", "note")
        second = split.reactive_synthetic_initial_tokens if split.include_synthetic_scenes else None
        return stages_of(split.tokens, second or [])


def _check_file(path: Path, stages: Stages, findings: _Findings) -> None:
    tokens = [token for stage in stages.values() for token in stage]
    arrays = path.suffix == ".npz"
    faults = coverage_faults(read_plans(path).tokens, tokens, str(path)) if arrays else submission_faults(path, stages)
    before = findings.failures
    for fault in faults:
        findings.say(fault, "FAIL")
    if findings.failures == before:
        findings.say(f"{path} has a valid plan for each of the split's {len(tokens)} scenes")
    if not arrays and path.name != SUBMISSION:
        findings.say(f"Name the file {SUBMISSION} before you upload it.", "note")
