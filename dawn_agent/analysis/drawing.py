"""The parts of a bird's-eye view, as the JSON that scene.js draws. All is in the ego frame: x forward, y left."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_MARGIN, _LEAST = 12.0, 44.0  # m around the paths; the least width of a view


def window(paths: Sequence[np.ndarray]) -> np.ndarray:
    """The square (4,) that shows paths (P, 2 or more): least x and y, then greatest."""
    points = np.concatenate([np.zeros((1, 2)), *(path[:, :2] for path in paths)])
    low, high = points.min(0), points.max(0)
    half = max((high - low).max() + 2 * _MARGIN, _LEAST) / 2
    return np.concatenate([(low + high) / 2 - half, (low + high) / 2 + half])


def points(path: np.ndarray) -> list[list[float]]:
    """(P, 2 or more) to the centimetre."""
    return np.asarray(path, np.float64)[:, :2].round(2).tolist()


def actor(name: str, kind: str, size: Sequence[float], poses: np.ndarray) -> dict[str, Any]:
    """A box of a length and width. `poses` (steps, 3) are its centre's, NaN while it is absent.

    They are stored in cm and mrad, each as the change from the last, which keeps 200 tracks a scene small.
    """
    present = ~np.isnan(poses[:, 0])
    changes = np.diff(np.rint(poses[present] * (100, 100, 1000)).astype(np.int64), axis=0, prepend=0)
    return {
        "name": name,
        "kind": kind,
        "size": [round(float(side), 2) for side in size],
        "absent": np.flatnonzero(~present).tolist(),
        "changes": np.trim_zeros(changes.ravel(), "b").tolist(),
    }


def finding(metric: str, text: str, lost: str = "", step: int | None = None, **marks: Any) -> dict[str, Any]:
    """What went wrong. From `step` on, the view shows its `marks`: a `point` (2,) and an `actor` by name."""
    return {"metric": metric, "text": text, "lost": lost, "step": step, **marks}


def view(
    bounds: np.ndarray,
    interval: float,
    steps: int,
    actors: Sequence[dict[str, Any]],
    paths: Mapping[str, np.ndarray],
    findings: Sequence[dict[str, Any]],
    areas: Sequence[dict[str, Any]] = (),
    notes: Sequence[str] = (),
) -> dict[str, Any]:
    """`steps` moments, `interval` s apart, the present first.

    The actor of the kind "ego" is the planner's car. `paths` (P, 2 or more) are by role: "plan", "driven", "human",
    "reference" or "centre". An area has a `role`, its `rings` as `points`, and may have the steps when it is `shown`.
    """
    return {
        "bounds": bounds.round(2).tolist(),
        "interval": interval,
        "steps": steps,
        "areas": list(areas),
        "actors": list(actors),
        "paths": {role: points(path) for role, path in paths.items()},
        "findings": list(findings),
        "notes": list(notes),
    }


def from_origin(plan: np.ndarray) -> np.ndarray:
    """A plan (P, 2 or more) with the present pose before it."""
    return np.concatenate([np.zeros_like(plan[:1]), plan])
