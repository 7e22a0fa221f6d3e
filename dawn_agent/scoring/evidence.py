"""Puts the kernels' findings into words and units, as the columns of `failures.csv`."""

from __future__ import annotations

from typing import Any

import numpy as np

from dawn_agent.data.annotations import KINDS
from dawn_agent.scoring.boxes import CORNERS
from dawn_agent.scoring.metrics import comfort, extended_comfort
from dawn_agent.scoring.metrics.collision import CONTACTS
from dawn_agent.scoring.metrics.drivable_area import depth_off_road
from dawn_agent.scoring.protocols import COMFORT, DAC, DDC, EP, HC, LK, NC, TLC, TTC
from dawn_agent.scoring.scene import Scene
from dawn_agent.scoring.vehicle import STEP

COLUMNS = (
    *("time", "track", "track_class", "contact", "look_ahead", "ego_speed", "track_speed", "corner", "depth"),
    *("signal", "peak", "limit", "progress", "reference_progress", "light"),
)


def evidence(scene: Scene, metric: str, finding: np.ndarray, states: np.ndarray) -> dict[str, Any]:
    """Of one failed metric, from its finding (6,) and the rollout (STEPS, STATE). Units are s, m and m/s."""
    _, step, subject, kind, measured, against = finding.tolist()
    if metric == EP:
        return {"progress": measured, "reference_progress": against}
    found: dict[str, Any] = {"time": round(step * STEP, 1)}
    if metric in (NC, TTC):
        found |= {"track": scene.tracks.names[int(subject)], "track_class": KINDS[scene.tracks.kinds[int(subject)]]}
        found |= {"contact": CONTACTS[int(kind)]} if metric == NC else {"look_ahead": round(kind * STEP, 1)}
        return found | {"ego_speed": measured, "track_speed": against}
    if metric == DAC:
        return found | {"corner": CORNERS[int(subject)], "depth": depth_off_road(states, int(subject), scene.roads)}
    if metric == TLC:
        return found | {"light": str(scene.light_ids[int(subject)]), "ego_speed": measured}
    if metric in (COMFORT, HC):
        found["signal"] = comfort.SIGNALS[int(subject)]
    else:
        found["signal"] = {DDC: "distance off route in 1 s", LK: "distance from centre line"}[metric]
    return found | {"peak": measured, "limit": against}


def extended_evidence(finding: np.ndarray) -> dict[str, Any]:
    _, _, subject, _, measured, against = finding.tolist()
    return {"signal": f"change in {extended_comfort.SIGNALS[int(subject)]}", "peak": measured, "limit": against}
