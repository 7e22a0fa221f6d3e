"""Plans that try the scorer's edges, drawn around a scene's own motion."""

from __future__ import annotations

import numpy as np

from dawn_agent.data.dataset import Clip
from dawn_agent.data.plans import INTERVAL, POSES
from dawn_agent.data.poses import to_local
from dawn_agent.scoring.scene import Scene

TIMES = np.arange(1, POSES + 1) * INTERVAL
KINDS = ("wobbling", "grazing kerbs", "grazing cars", "turning", "stopping", "reversing", "spinning", "erratic")


def probes(clip: Clip, scene: Scene, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, 8, 3) plans in the ego frame, taking KINDS in turn."""
    speed = float(clip.log.dynamics[clip.frame, 0])
    base = scene.human if scene.human is not None else to_local(scene.references["v2"][5:41:5], scene.ego[:3])
    others = to_local(scene.tracks.sightings, scene.ego[:3])
    others = others[(others[:, 0] > 0) & (np.hypot(others[:, 0], others[:, 1]) < 15 + 4 * abs(speed))]
    return np.array([_probe(KINDS[row % len(KINDS)], base, speed, others, rng) for row in range(count)])


def _probe(kind: str, base: np.ndarray, speed: float, others: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    ramp = (TIMES / TIMES[-1])[:, None]
    if kind == "wobbling":
        return base * [rng.uniform(0.5, 1.4), 1, 1] + rng.normal(0, [0.2, 0.2, 0.02], base.shape)
    if kind == "grazing kerbs":
        left = np.column_stack([-np.sin(base[:, 2]), np.cos(base[:, 2])])
        return _headed(base[:, :2] + left * rng.uniform(-6, 6) * ramp ** rng.uniform(0.5, 2))
    if kind == "grazing cars" and len(others):
        beside = others[rng.integers(len(others)), :2] + [rng.uniform(-6, 3), rng.choice([-1, 1]) * rng.uniform(1, 3)]
        return _headed(beside * ramp * rng.uniform(0.8, 1.6))
    if kind == "spinning":
        return np.column_stack([base[:, :2] * rng.choice([0, 0.1, 1]), TIMES * rng.uniform(-4, 4)])
    if kind == "erratic":
        return rng.normal(0, [8, 4, 1.5], base.shape).cumsum(0)
    speeds = speed + rng.uniform(-1, 2.5) * TIMES
    if kind in ("stopping", "reversing"):
        speeds = np.maximum(speed - rng.uniform(1, 8) * TIMES, 0 if kind == "stopping" else -rng.uniform(0.1, 5))
    headings = (speeds * INTERVAL).cumsum() * rng.normal(0, 0.04)
    steps = np.column_stack([np.cos(headings), np.sin(headings)]) * speeds[:, None] * INTERVAL
    return np.column_stack([steps.cumsum(0), headings])


def _headed(points: np.ndarray) -> np.ndarray:
    steps = np.diff(points, axis=0, prepend=np.zeros((1, 2)))
    return np.column_stack([points, np.arctan2(steps[:, 1], steps[:, 0])])
