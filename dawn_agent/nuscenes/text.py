"""The printed table of a nuScenes run, and the words that it shares with the report."""

from __future__ import annotations

from typing import Any

from dawn_agent.nuscenes.metrics import AT_TIME, BOX_COLLISION, COLLISION, L2, MEAN_UP_TO, PROTOCOL

BASELINE = "constant_velocity"
TITLES = {L2: "L2 (m)", COLLISION: "Collision (%)", BOX_COLLISION: "Exact-box collision (%)"}
SCALES = {L2: 1, COLLISION: 100, BOX_COLLISION: 100}
CONVENTIONS = {MEAN_UP_TO: "Mean up to each time (the paper's convention)", AT_TIME: "At each time"}
_NAMES = 20  # characters before the first figure


def table_lines(result: dict[str, Any], agent: str) -> list[str]:
    """From the protocol's entry in `summary.json`."""
    if result["scored"] < result["scenes"]:
        return [f"{PROTOCOL}: no figures, since only {result['scored']} of {result['scenes']} samples were scored"]
    width = max(_NAMES, len(agent) + 2)

    def line(name: str, groups: list[str]) -> str:
        return f"{name:<{width}}" + "".join(f"{group:>27}" for group in groups)

    def figures(of: dict[str, Any], convention: str) -> list[str]:
        return ["".join(f" {SCALES[m] * x:5.2f}" for x in of[m][convention].values()) for m in TITLES]

    times = "".join(f"{time:>6}" for time in ("1 s", "2 s", "3 s", "Avg"))
    lines = [line(PROTOCOL, list(TITLES.values())), line(f"{result['scenes']} samples", [times] * len(TITLES))]
    for convention, title in CONVENTIONS.items():
        lines += [title, line(f"  {agent}", figures(result, convention))]
        lines += [line("  constant velocity", figures(result[BASELINE], convention))]
    return [*lines, "", *notes(result)]


def notes(result: dict[str, Any]) -> list[str]:
    excused = result["excused_steps"]
    return [
        "Collision is on the DAWN release's 0.5 m grid, without yaw; exact boxes turn with the plan.",
        f"Steps excused because the logged path collides too: {excused[COLLISION]} on the grid, "
        f"{excused[BOX_COLLISION]} with exact boxes.",
        f"Samples whose speed is from poses, since no CAN reading precedes them: {result['samples_without_can']}.",
    ]
