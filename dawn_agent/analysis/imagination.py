"""DAWN's plan round by round, and the future that it imagined, shown as the nearest real frames."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from dawn_agent.analysis import drawing
from dawn_agent.analysis.pictures import SMALL_WIDTH, Album
from dawn_agent.analysis.run import Run
from dawn_agent.data.dataset import HISTORY, Clip
from dawn_agent.data.plans import INTERVAL, MAX_COORDINATE
from dawn_agent.errors import DawnError
from dawn_agent.runs.agents import Agent
from dawn_agent.runs.options import Options

if TYPE_CHECKING:
    from dawn_agent.planner import Planner

DAWN = "dawn_agent"
_SAME = 0.25  # m. Another device or batch size rounds differently; more than this is another mode


def planner_of(run: Run, agent: Agent | None, overrides: Sequence[str] = ()) -> Planner:
    """The run's own planner: the live agent's, or else loaded again, with `overrides` such as another path."""
    if agent is None:
        keys = {override.partition("=")[0] for override in overrides}
        kept = [override for override in run.manifest["agent_overrides"] if override.partition("=")[0] not in keys]
        agent = Options({}, [], [*kept, *overrides]).agent(DAWN, run.dataset())
    now, then = agent.info, run.manifest["identity"]["planner"]
    if now["weights_hash"] != then["weights_hash"]:
        raise DawnError(f"The checkpoint's weights ({now['weights_hash']}) are not the run's ({then['weights_hash']}).")
    return agent.planners[0]  # type: ignore[attr-defined]


def deliberation(planned: dict[str, np.ndarray]) -> dict[str, Any]:
    """The `rounds` and `modes` of a scene's rows of plans.npz, as far as an agent gave them in DAWN's shapes."""
    found = {}
    for name in ("rounds", "modes"):
        plans = planned.get(name, np.empty(0))
        if plans.shape[1:] == planned["plans"].shape and plans.dtype.kind == "f":
            usable = plans[(np.abs(plans) <= MAX_COORDINATE).all((1, 2))]
            found[name] = [drawing.points(drawing.from_origin(plan)) for plan in usable]
    return found


def imagined(planner: Planner, clip: Clip, rounds: np.ndarray, album: Album) -> dict[str, Any] | None:
    """For each round and step, the nearest of the scene's own frames. None if this planner imagines nothing.

    Nearness is the mean absolute difference of the latents, which the predictor is trained on.
    """
    ((plan,),) = planner.plan_batches([[clip.observation()]], futures=True)
    if isinstance(plan, DawnError):
        raise plan
    if plan.futures is None or not plan.futures.size:
        return None
    again = plan.rounds[:, : rounds.shape[1]]  # a run keeps only the poses that its benchmark scores
    if again.shape != rounds.shape or np.abs(again - rounds)[..., :2].max() > _SAME:
        raise DawnError("Planning this scene again gave another plan than the run's.")
    frames, latents = [], []
    for offset in range(1 - HISTORY, min(plan.futures.shape[1], clip.future) + 1):
        with suppress(DawnError):  # future images need not exist
            image, _ = album.add(clip.image(offset), SMALL_WIDTH)
            latents.append(planner.latents(clip.image(offset)))
            frames.append({"time": offset * INTERVAL, "image": image})
    distances = np.stack([np.abs(plan.futures - real).mean((2, 3), np.float64) for real in latents], -1)
    return {
        "interval": INTERVAL,
        "frames": frames,
        "nearest": distances.argmin(-1).tolist(),
        "distances": distances.min(-1).round(3).tolist(),
    }
