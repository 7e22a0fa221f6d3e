"""Planners and plans that have no place on a leaderboard."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from dawn_agent.data.dataset import Dataset
from dawn_agent.data.plans import INTERVAL, POSES, Plans, checked_plans
from dawn_agent.data.submissions import coverage_faults
from dawn_agent.errors import DawnError
from dawn_agent.runs.submit_seeds import Origin
from dawn_agent.town.folder import read_manifest

# Labels of weights that may be submitted on a town alone.
UNFIT = {"untrained": "are untrained", "town": "learned from the generated town"}
_LOGGED = 1e-3  # m or rad


def check_origins(origins: Sequence[Origin], dataset: Dataset) -> None:
    """Needs no plans, so it can run before any planning."""
    if len(origins) > 1 and dataset.split.include_synthetic_scenes:
        raise DawnError(f"A two-stage submission takes one seed, not {len(origins)}. Only v1's takes several.")
    real = read_manifest(dataset.locations.data_root) is None
    for name, agent, info in origins:
        if agent == "human_agent" or info.get("requires_scene"):
            raise DawnError(f"{name} reads the scene's future, which a submission may not. Use another agent.")
        if real and (unfit := [UNFIT[label] for label in info.get("labels", ()) if label in UNFIT]):
            raise DawnError(
                f"The weights of {name} {unfit[0]}, and {dataset.split.name} is a real split. "
                "Submit a checkpoint that was trained on real data."
            )
    for one, other in combinations(origins, 2):
        if one.info.get("weights_hash") and one.info["weights_hash"] == other.info.get("weights_hash"):
            raise DawnError(
                f"{one.name} and {other.name} have equal weights. A submission's seeds are training runs: "
                "train again with another seed."
            )


def submittable(origin: Origin, plans: Plans, dataset: Dataset) -> Plans:
    """The finite plans of exactly the split's scenes, in its order."""
    tokens = [clip.token for clip in dataset.clips]
    for fault in coverage_faults(plans.tokens, tokens, origin.name):
        raise DawnError(f"No submission was written: {fault}")
    row_of = {token: row for row, token in enumerate(plans.tokens)}
    poses = checked_plans(plans.arrays["plans"][[row_of[token] for token in tokens]], plans.interval, tokens)
    if origin.agent is None or "plans_digest" in origin.info:  # from a file, so only the poses can tell
        logged = {row: clip.poses(1, POSES) for row, clip in enumerate(dataset.clips) if clip.future >= POSES}
        comparable = plans.interval == INTERVAL and logged
        if comparable and np.abs(poses[list(logged)] - np.array(list(logged.values()))).max() < _LOGGED:
            raise DawnError(f"The plans of {origin.name} are the logged future, which a submission may not read.")
    return Plans(tokens, {"plans": poses}, plans.interval)
