"""The tables of `dawn ablate`, as Markdown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from dawn_agent.analysis.intervals import estimates, totals
from dawn_agent.model.config import STEP_SECONDS
from dawn_agent.training.ablations import ABLATIONS, PAPER_FULL

FULL, RETRAINED = "full", "_retrained"  # the first column of scores, and the ending of a retrained model's


def report(scenes: pd.DataFrame, world: Mapping[str, np.ndarray], about: str, labels: Sequence[str]) -> str:
    """`scenes` has a `log`, perhaps a `kind`, and a column of scores for each model. `world` is `Bench.world`'s."""
    heading = "# Ablations" + (f" ({', '.join(labels)})" if labels else "")
    note = " These are town scores, and say nothing about navtest." if "town" in labels else ""
    method = f"PDMS on {about}.{note} Brackets hold 95% intervals of paired differences, resampled by log."
    sections = [heading, method, _ablations(scenes), "## Choice of mode", _choice(scenes)]
    if "kind" in scenes:
        sections += ["## Kinds of scene", _kinds(scenes)]
    return "\n\n".join([*sections, "## World model", _world(world, scenes["log"].to_numpy())]) + "\n"


def _ablations(scenes: pd.DataFrame) -> str:
    rows = [["Full model", "as trained", *_against_full(scenes, FULL), f"{PAPER_FULL}"]]
    for name, ablation in ABLATIONS.items():
        for column, how in ((name + RETRAINED, "retrained"), (name, "switch at test time")):
            if column in scenes:
                rows.append([ablation.title, how, *_against_full(scenes, column), f"{ablation.paper}"])
    rows.append(["Images of other scenes", "at test time", *_against_full(scenes, "other_images"), ""])
    return _table(["Model", "How", "PDMS", "Against the full model", "Paper (navtest)"], rows)


def _choice(scenes: pd.DataFrame) -> str:
    titles = {FULL: "Most confident", "ranker": "The ranker's (beyond the paper)", "best_mode": "Best, by the scorer"}
    rows = [[title, *_against_full(scenes, column)] for column, title in titles.items() if column in scenes]
    table = _table(["Mode", "PDMS", "Against the most confident"], rows)
    gap = (scenes["best_mode"] - scenes[FULL]).mean()
    if "ranker" not in scenes or not gap:
        return table
    return f"{table}\n\nThe ranker closes {(scenes['ranker'] - scenes[FULL]).mean() / gap:.0%} of the gap."


def _kinds(scenes: pd.DataFrame) -> str:
    titles = {FULL: "Full model", "no_predictor" + RETRAINED: "No predictor, retrained", "other_images": "Other images"}
    shown = [column for column in titles if column in scenes]
    rows = [
        [str(kind), str(len(group)), *(f"{100 * group[column].mean():.1f}" for column in shown)]
        for kind, group in scenes.groupby("kind")
    ]
    return _table(["Kind", "Scenes", *(titles[column] for column in shown)], rows)


def _world(world: Mapping[str, np.ndarray], logs: np.ndarray) -> str:
    rows = []
    for step in range(1, world["present"].shape[1], 2):
        if (present := world["present"][:, step]).any():
            ours, *others = (world[f"{name}_error"][present, step] for name in ("rollout", "copy", "shuffled"))
            cells = [f"{x.mean():.3f}, {_difference(x - ours, logs[present], 3)}" for x in others]
            rows.append([f"{(step + 1) * STEP_SECONDS:g} s", f"{ours.mean():.3f}", *cells])
    table = _table(
        ["Horizon", "Rollout under the logged actions", "Copying the last latents", "Shuffled actions"], rows
    )
    return (
        f"Mean absolute error of the latents, and its excess over the rollout's.\n\n{table}\n\n"
        f"{1 - world['present'].mean():.1%} of the future images are missing. The latents' variance from scene to "
        f"scene is {world['latents'].var(0).mean():.3f}, where 1 is the most possible and 0 a collapse."
    )


def _against_full(scenes: pd.DataFrame, column: str) -> list[str]:
    points = 100 * (scenes[column] - scenes[FULL]).to_numpy()
    difference = "" if column == FULL else _difference(points, scenes["log"].to_numpy(), 1)
    return [f"{100 * scenes[column].mean():.1f}", difference]


def _difference(values: np.ndarray, logs: np.ndarray, digits: int) -> str:
    mean, low, high = estimates(totals(pd.DataFrame({"x": values}), pd.Series(logs)))["x"]
    return f"{mean:+.{digits}f} [{low:+.{digits}f}, {high:+.{digits}f}]"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
