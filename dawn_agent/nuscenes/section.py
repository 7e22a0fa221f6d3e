"""The report's section for nuScenes, with its drawings."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from dawn_agent.analysis import drawing
from dawn_agent.analysis.intervals import RESAMPLES, Estimate, estimates, totals
from dawn_agent.analysis.run import Run
from dawn_agent.analysis.sections import Drawing, Section, breakdowns
from dawn_agent.data.logs import expecting
from dawn_agent.data.nuscenes import NuScenes
from dawn_agent.data.nuscenes_infos import OBSTACLES
from dawn_agent.data.nuscenes_status import POSES
from dawn_agent.data.plans import INTERVAL
from dawn_agent.data.poses import to_world
from dawn_agent.nuscenes.collisions import AXLE_TO_CENTRE, HALF_LENGTH, HALF_WIDTH
from dawn_agent.nuscenes.metrics import AT_TIME, BOX_COLLISION, COLLISION, L2, MEAN_UP_TO, METRICS, Futures, by_horizon
from dawn_agent.nuscenes.tables import MISS, failing_steps, step_columns
from dawn_agent.nuscenes.text import BASELINE, SCALES, notes
from dawn_agent.runs.folder import FAILURES

_SHORT = {L2: "L2", COLLISION: "collision", BOX_COLLISION: "box collision"}
_MEANINGS = {
    COLLISION: "The ego car's cells meet an obstacle's on the release's grid",
    BOX_COLLISION: "The ego car's exact box, turned with the plan, meets an obstacle's",
    L2: f"Distance from the logged path. Above {MISS:g} m at any step it is listed as a failure",
}
_ROWS = {L2: "L2 (m)", COLLISION: "collision (%)", BOX_COLLISION: "box collision (%)"}
_CONVENTIONS = {MEAN_UP_TO: "mean up to each time", AT_TIME: "at each time"}
_COLUMNS = {"average": 3, "1 s": 0, "2 s": 1, "3 s": 2}  # the headline comes first
_DRAWN_AS = {"pedestrian": "pedestrian", "bicycle": "bicycle", "motorcycle": "bicycle"}
_BEYOND = 8.0  # m outside the window within which obstacles are kept


def nuscenes_section(run: Run, name: str) -> Section:
    result, file = run.summary["protocols"][name], f"{name}.csv"
    rows = run.table(file, "token", *(c for metric in METRICS for c in step_columns(metric))).set_index("token")
    with expecting("a table of nuScenes results", run.path / file):
        rows = rows[rows[step_columns(L2)[0]].notna()]
        if len(rows) != result["scored"]:
            raise ValueError(f"it has {len(rows)} of the run's {result['scored']} samples")
        values = {m: by_horizon(SCALES[m] * rows[step_columns(m)].to_numpy(np.float64)) for m in METRICS}
    scenes, complete = run.scenes.loc[rows.index], result["scored"] == result["scenes"]
    l2 = pd.DataFrame({_SHORT[L2]: values[L2][MEAN_UP_TO][:, -1]}, rows.index)
    caption = f"No figures, since only {len(rows):,} of {result['scenes']:,} samples were scored."
    figures, bars = {}, {}
    if complete:
        count = scenes["log"].nunique()
        spread = f"95% intervals from {RESAMPLES:,} resamples of the {count:,} nuScenes scenes"
        caption = f"{len(rows):,} samples. {spread if count > 1 else 'A single scene gives no interval'}. "
        caption += "The paper's convention is the mean up to each time."
        figures = _figures(values, result[BASELINE], scenes["log"])
        bars = breakdowns(l2, pd.Series(1 / len(l2), l2.index), scenes)
        del bars["metric"]
    return Section(
        title="L2 (m)",
        caption=caption,
        figures=figures,
        notes=notes(result) if complete else [],
        unit="metres of error",
        breakdowns=bars,
        table=_table(run, l2, scenes),
        draw=partial(_drawn, run),
        meanings={_SHORT[metric]: meaning for metric, meaning in _MEANINGS.items()},
        decimals=2,
    )


def _figures(
    values: dict[str, dict[str, np.ndarray]], baseline: dict[str, Any], logs: pd.Series
) -> dict[str, dict[str, Estimate]]:
    figures = {}
    for convention, words in _CONVENTIONS.items():
        for metric, title in _ROWS.items():
            ours = pd.DataFrame({name: values[metric][convention][:, i] for name, i in _COLUMNS.items()}, logs.index)
            theirs = [SCALES[metric] * value for value in baseline[metric][convention].values()]
            figures[f"{title}, {words}"] = estimates(totals(ours, logs))
            figures[f"{title}, {words}: constant velocity"] = {n: Estimate(theirs[i]) for n, i in _COLUMNS.items()}
    return figures


def _table(run: Run, l2: pd.DataFrame, scenes: pd.DataFrame) -> pd.DataFrame:
    """Collisions first, then by error."""
    failures = run.table(FAILURES, "token", "metric", "time", "track_class", "peak")
    rank = failures["metric"].map({metric: rank for rank, metric in enumerate(_MEANINGS)})
    main = failures.assign(rank=rank).sort_values("rank", kind="stable").drop_duplicates("token").set_index("token")
    evidence = [_described(*row) for row in main[["metric", "time", "track_class", "peak"]].itertuples(index=False)]
    table = l2.round(2)
    table["main failure"] = main["metric"].map(_SHORT).reindex(table.index, fill_value="none")
    table["evidence"] = pd.Series(evidence, main.index, object).reindex(table.index, fill_value="")
    order = np.lexsort((-l2[_SHORT[L2]], main["rank"].reindex(table.index, fill_value=len(METRICS))))
    return table.join(scenes.round(1)).iloc[order]


def _described(metric: str, time: float, kind: str, peak: float) -> str:
    if metric == L2:
        return f"over {MISS:g} m from the logged path at {time:.1f} s, and {peak:.1f} m at most"
    return f"meets a {kind.replace('_', ' ')} at {time:.1f} s"


def _drawn(run: Run, token: str) -> Drawing:
    dataset = cast(NuScenes, run.dataset())
    sample, keyframes, plan = dataset.by_token[token], dataset.keyframes, run.planned(token)["plans"][:POSES]
    measures = Futures.of(keyframes, [sample]).measure(plan[None])
    paths = {"human": sample.poses(0, POSES), "plan": drawing.from_origin(plan)}
    bounds, findings = drawing.window(list(paths.values())), []
    failing = dict(zip(METRICS, failing_steps(measures)[0]))
    for metric in (metric for metric in _MEANINGS if failing[metric].any()):
        step, kind = int(failing[metric].argmax()), ""
        marks: dict[str, Any] = {"point": drawing.points(plan)[step]}
        if metric != L2:
            box = measures.obstacles[0, step, int(metric == BOX_COLLISION)]
            kind, marks = OBSTACLES[keyframes.kinds[box]], {"actor": f"box {box}"}
        text = _described(metric, (step + 1) * INTERVAL, kind, measures.l2.max())
        findings.append(drawing.finding(_SHORT[metric], text, step=step + 1, **marks))
    remarks = ["Only the grid's cells meet here; the exact boxes do not."]
    remarks *= bool(failing[COLLISION].any() and not failing[BOX_COLLISION].any())
    centres = to_world(np.array([AXLE_TO_CENTRE, 0, 0]), paths["plan"].astype(np.float64))
    ego = drawing.actor("ego", "ego", (2 * HALF_LENGTH, 2 * HALF_WIDTH), centres)
    actors = [*_obstacles(dataset, sample.rows, paths["human"], bounds), ego]
    return Drawing(drawing.view(bounds, INTERVAL, POSES + 1, actors, paths, findings, notes=remarks), paths, sample)


def _obstacles(dataset: NuScenes, rows: tuple[int, ...], logged: np.ndarray, bounds: np.ndarray) -> Iterator[dict]:
    """An infos file names no tracks, so each box is an actor that is there for one step."""
    keyframes = dataset.keyframes
    for step, row in enumerate(rows):
        for index in range(keyframes.starts[row], keyframes.starts[row + 1]):
            x, y, cos, sin, *half = keyframes.boxes[index]
            poses = np.full((len(rows), 3), np.nan)
            poses[step] = to_world(np.array([x, y, np.arctan2(sin, cos)]), logged[step])
            if (poses[step, :2] >= bounds[:2] - _BEYOND).all() and (poses[step, :2] <= bounds[2:] + _BEYOND).all():
                kind = _DRAWN_AS.get(OBSTACLES[keyframes.kinds[index]], "vehicle")
                yield drawing.actor(f"box {index}", kind, [2 * side for side in half], poses)
