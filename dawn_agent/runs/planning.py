"""Plans a split in shards. The split alone fixes the batches, so workers and resuming change no plan."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from dawn_agent.data.dataset import Clip
from dawn_agent.errors import DawnError, listed
from dawn_agent.runs.agents import Agent
from dawn_agent.runs.folder import RunFolder
from dawn_agent.runs.progress import Progress

_LEAST, _MOST = 64, 256  # scenes in a shard


def shards_of(clips: Sequence[Clip]) -> list[list[Clip]]:
    """Consecutive scenes, cut between logs where possible, since preparing a scene reads its whole log."""
    shards: list[list[Clip]] = []
    for clip in clips:
        shard = shards[-1] if shards else []
        new_log = not shard or shard[-1].source is not clip.source
        if not shard or shard[-1].synthetic != clip.synthetic or len(shard) >= (_LEAST if new_log else _MOST):
            shards.append([])
        shards[-1].append(clip)
    return shards


def check_files(agent: Agent, clips: Sequence[Clip]) -> None:
    needed = {file: clip.token for clip in clips for file in agent.files(clip)}
    if missing := [file for file in needed if not file.is_file()]:
        raise DawnError(
            f"{len(missing)} of the {len(needed)} sensor files that the agent reads do not exist: "
            f"{listed(missing, 3)}. Check the download, or give original_sensor_path or synthetic_sensor_path."
        )


def planned_shards(
    agent: Agent, shards: Sequence[list[Clip]], folder: RunFolder, crashes: dict[str, str], progress: Progress
) -> Iterator[list[Clip]]:
    """Yields each shard once its plans are in the folder. The scenes that could not be planned go to `crashes`."""
    size = agent.batch_size
    batches = [[shard[start : start + size] for start in range(0, len(shard), size)] for shard in shards]
    batches = [[batch for batch in some if any(c.token not in folder.rows for c in batch)] for some in batches]
    answers: Any = agent.plan_batches(batch for some in batches for batch in some)
    with closing(answers):
        for shard, some in zip(shards, batches):
            for batch in some:
                new = {clip.token: plan for clip, plan in zip(batch, next(answers)) if clip.token not in folder.rows}
                crashes.update({token: str(plan) for token, plan in new.items() if isinstance(plan, DawnError)})
                folder.add({token: plan for token, plan in new.items() if not isinstance(plan, DawnError)})
                progress.advance("planned", len(new))
            yield shard
