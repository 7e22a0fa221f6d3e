"""Rates plans under the official protocols, each as if it were the only one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dawn_agent.scoring.judge import Findings, Judge
from dawn_agent.scoring.metrics.finding import VALUE, passes
from dawn_agent.scoring.metrics.progress import progress
from dawn_agent.scoring.protocols import EC, EP, NC, TTC, Protocol, Version
from dawn_agent.scoring.reactive import reacting
from dawn_agent.scoring.scene import Scene
from dawn_agent.scoring.simulation import sampled_paths, sampled_plans, simulate

HUMAN_INTERVAL = 0.5


class Rating(NamedTuple):
    """K plans under one protocol, without extended comfort."""

    columns: dict[str, np.ndarray]  # (K,) the official columns, after the human filter, and "score"
    findings: Findings  # before the filter
    human: dict[str, float]  # the logged future's own sub-scores, if it was rated


def rate(
    scene: Scene, plans: np.ndarray, interval: float, protocols: Sequence[Protocol], with_human: bool = False
) -> tuple[list[Rating], np.ndarray]:
    """Plans (K, P, 3) in the ego frame, to a rating for each protocol and rollouts (K + more, STEPS, STATE).

    The references' rollouts follow the plans'. Last comes the human's, where a filter needs it or on request.
    """
    versions = list(dict.fromkeys(protocol.version for protocol in protocols))
    paths = [
        sampled_plans(plans, interval, scene.ego, scene.time),
        sampled_paths(np.array([scene.references[version.name] for version in versions]), scene.time),
    ]
    human = None
    if scene.human is not None and (with_human or any(version.forgivable for version in versions)):
        paths.append(sampled_plans(scene.human[None], HUMAN_INTERVAL, scene.ego, scene.time))
        human = len(plans) + len(versions)
    judge = Judge(scene, simulate(np.concatenate(paths), scene.ego))
    ratings = [
        _rating(scene, judge, protocol, len(plans), len(plans) + versions.index(protocol.version), human)
        for protocol in protocols
    ]
    return ratings, judge.states


def _rating(scene: Scene, judge: Judge, protocol: Protocol, count: int, reference: int, human: int | None) -> Rating:
    """The judge's first `count` rollouts are the plans; `reference` and `human` are rows after them."""
    version = protocol.version
    if protocol.reactive:
        contacts, reference_nc = _among_reacting(scene, judge, version, count, reference, human)
    else:
        contacts = judge.among(version, scene.replay(version), slice(None))
        reference_nc = np.full(len(judge.states), contacts[NC][reference, VALUE])
    findings = judge.alone(version) | contacts
    values = {metric: found[:, VALUE] for metric, found in findings.items()}
    of_reference = {metric: values[metric][reference] for metric in version.multipliers} | {NC: reference_nc}
    rivals = judge.metres[reference] * version.multiplier(of_reference)
    findings[EP] = progress(judge.metres, version.multiplier(values), rivals, version.progress_needs_compliance)

    findings = {metric: findings[metric] for metric in version.metrics if metric != EC}
    of_human = {} if human is None else {metric: found[human, VALUE] for metric, found in findings.items()}
    # Progress keeps the normalisation that it had before the filter.
    columns = {
        metric: np.ones(count) if metric in version.forgivable and of_human.get(metric) == 0 else found[:count, VALUE]
        for metric, found in findings.items()
    }
    columns["score"] = version.score(columns)
    return Rating(columns, {metric: found[:count] for metric, found in findings.items()}, of_human)


def _among_reacting(
    scene: Scene, judge: Judge, version: Version, count: int, reference: int, human: int | None
) -> tuple[Findings, np.ndarray]:
    """Each rollout meets traffic of its own. Also gives the NC of the reference in that same traffic."""
    logged, total = scene.logged(version), len(judge.states)
    contacts, reference_nc = {NC: passes(total), TTC: passes(total)}, np.ones(total)
    for row in [*range(count), *([] if human is None else [human])]:
        found = judge.among(version, reacting(scene, logged, judge.states[row]), [row, reference])
        contacts[NC][row], contacts[TTC][row], reference_nc[row] = found[NC][0], found[TTC][0], found[NC][1, VALUE]
    return contacts, reference_nc
