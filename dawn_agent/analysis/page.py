"""Renders the report. Users' text reaches the page only through Jinja's escaping, or as JSON shown as text."""

from __future__ import annotations

import base64
import hashlib
import json
import math
import shlex
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any

import jinja2
import pandas as pd

from dawn_agent.analysis.run import Run
from dawn_agent.analysis.sections import Section

_MOST_CRASHES = 200  # listed in the page


def page(
    run: Run,
    sections: Mapping[str, Section],
    views: Mapping[str, list[dict[str, Any]]],
    images: Sequence[str],
    problems: Sequence[str],
) -> str:
    web = resources.files(__package__) / "web"
    template, style, *scripts = (
        (web / name).read_text(encoding="utf-8")
        for name in ("report.html.j2", "report.css", "elements.js", "table.js", "scene.js", "rounds.js", "report.js")
    )
    script = "\n".join(scripts)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters["fixed"] = lambda value, decimals: "–" if math.isnan(value) else f"{value:.{decimals}f}"
    environment.filters["total"] = lambda bar: sum(bar.parts.values())
    environment.tests["known"] = math.isfinite
    protocols = [
        {"columns": _columns(section.table), "views": views[name], "meanings": section.meanings}
        for name, section in sections.items()
    ]
    command = f"dawn report {shlex.quote(str(run.path.absolute()))}"
    return environment.from_string(template).render(
        summary=run.summary,
        sections=sections,
        problems=problems,
        crashes=run.crashes,
        most_crashes=_MOST_CRASHES,
        about=_about(run),
        data={"protocols": protocols, "images": images, "command": command},
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _columns(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Numbers as they are, and text as positions in a sorted list of its `levels`."""
    columns = []
    for name, column in table.rename_axis("token").reset_index().items():
        if column.dtype.kind in "iuf":
            values = [None if math.isnan(x) else int(x) if x % 1 == 0 else x for x in column.tolist()]
            columns.append({"name": name, "values": values})
        else:
            codes, levels = pd.factorize(column.fillna("").astype(str), sort=True)
            columns.append({"name": name, "values": codes.tolist(), "levels": levels.tolist()})
    return columns


def _about(run: Run) -> dict[str, str]:
    manifest = run.manifest
    config, planner = manifest["config"], manifest["identity"]["planner"]
    facts = {
        "experiment": config.get("experiment_name"),
        "plans": config.get("plans") or config.get("submission_file_path"),
        "agent options": " ".join(manifest["agent_overrides"]),
        "split": " ".join([manifest["split"]["path"], *manifest["split"]["overrides"]]),
        "data root": manifest["locations"]["data_root"],
        "official metric cache": manifest["official_metric_cache"],
        **{name.replace("_", " "): value for name, value in planner.items() if name != "labels"},
        "versions": ", ".join(f"{name} {version}" for name, version in manifest["versions"].items()),
    }
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in facts.items()
        if value not in (None, "")
    }
