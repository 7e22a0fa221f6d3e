"""`dawn report`: a run as one HTML file that opens offline."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dawn_agent.analysis.arguments import split_paths
from dawn_agent.analysis.imagination import DAWN, deliberation, imagined, planner_of
from dawn_agent.analysis.navsim_section import navsim_section
from dawn_agent.analysis.page import page
from dawn_agent.analysis.pictures import Album, front_view
from dawn_agent.analysis.run import Run
from dawn_agent.analysis.sections import Section
from dawn_agent.config import load_config, take
from dawn_agent.data.locations import Locations
from dawn_agent.errors import DawnError, listed
from dawn_agent.files import write_text
from dawn_agent.nuscenes.metrics import PROTOCOL as NUSCENES
from dawn_agent.nuscenes.section import nuscenes_section
from dawn_agent.runs.agents import Agent
from dawn_agent.runs.benchmark import Data
from dawn_agent.runs.folder import REPORT, SCENES
from dawn_agent.scoring.protocols import PROTOCOLS
from dawn_agent.tables import write_csv

if TYPE_CHECKING:
    from dawn_agent.planner import Planner

# By protocol. Another kind of protocol brings its own function, and so its own headline, table and drawings.
SECTIONS: dict[str, Callable[[Run, str], Section]] = dict.fromkeys(PROTOCOLS, navsim_section)
SECTIONS[NUSCENES] = nuscenes_section
WORST, MOST_DRAWN = 10, 200  # scenes of each protocol


def main(arguments: Sequence[str]) -> None:
    paths, overrides = split_paths(arguments)
    of_agent, overrides = take(overrides, "agent")
    config = load_config("report", overrides)
    if len(paths) != 1:
        raise DawnError("Give one run folder: dawn report RUN.")
    tokens = re.findall(r"""[^\s,[\]'"]+""", config["token"] or "")
    worst = config["worst"]
    if type(worst) is not int or worst < 0 or worst + len(tokens) > MOST_DRAWN:
        raise DawnError(f"worst is a whole number, and with the tokens may come to at most {MOST_DRAWN} scenes.")
    config["original_sensor_path"] = config["original_sensor_path"] or config["sensor_blobs_path"]
    run = Run(paths[0], {field.name: config[field.name] for field in fields(Locations)})
    output = Path(config["output_path"]).expanduser() if config["output_path"] else None
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise DawnError(f"output_path must name an .html file, not {output}.")
    gallery = Gallery(run, None, of_agent)
    if of_agent and run.summary["agent"] != DAWN:
        raise DawnError(f"agent.* options are for runs of {DAWN}, and this one is of {run.summary['agent']}.")
    if of_agent and isinstance(gallery.planner, DawnError):
        raise gallery.planner
    path = _write(run, gallery, worst, tokens, output)
    for problem in gallery.problems:
        print(problem, file=sys.stderr)
    print(f"The report is {path}")


def write_report(run_folder: Path, agent: Agent | None = None, dataset: Data | None = None) -> Path:
    """Writes a finished run's report.html. The live `agent` and `dataset` save loading them again.

    What cannot be drawn, for want of data, images or the checkpoint, is named in the page and stops nothing.
    """
    run = Run(run_folder, dataset=dataset)
    return _write(run, Gallery(run, agent), WORST, [], None)


class Gallery:
    """Completes drawings with images and DAWN's imagination, and notes what it had to leave out."""

    def __init__(self, run: Run, agent: Agent | None, overrides: Sequence[str] = ()) -> None:
        self.run, self.album, self._agent, self._overrides = run, Album(), agent, overrides
        self.problems: dict[str, None] = {}
        self._imagined: dict[str, dict[str, Any] | None] = {}

    @cached_property
    def planner(self) -> Planner | DawnError:
        try:
            return planner_of(self.run, self._agent, self._overrides)
        except DawnError as error:
            advice = "`dawn report` takes agent.checkpoint_path and agent.device."
            self.problems[f"DAWN's imagined futures are left out. {error} {advice}"] = None
            return error

    def views(self, section: Section, worst: int, asked: Sequence[str]) -> list[dict[str, Any]]:
        """Only a scene that was asked for by name raises if it cannot be drawn."""
        views = [self._view(section, token) for token in asked if token in section.table.index]
        try:
            views += (self._view(section, token) for token in section.table.index[:worst] if token not in asked)
        except (DawnError, OSError) as error:
            self.problems[f"Scenes are not drawn. {error}"] = None
        return views

    def _view(self, section: Section, token: str) -> dict[str, Any]:
        view, paths, clip = section.draw(token)
        planned = self.run.planned(token)
        view |= {"token": token, **deliberation(planned)}
        if clip is None:
            return view
        try:
            view["camera"] = front_view(clip, paths, self.album)
            if self.run.summary["agent"] == DAWN and not isinstance(self.planner, DawnError):
                if token not in self._imagined:
                    self._imagined[token] = imagined(self.planner, clip, planned["rounds"], self.album)
                view["imagined"] = self._imagined[token]
        except DawnError as error:
            view["notes"].append(f"No {'imagined future' if 'camera' in view else 'front image'}. {error}")
        return view


def _write(run: Run, gallery: Gallery, worst: int, tokens: Sequence[str], output: Path | None) -> Path:
    sections = {name: SECTIONS[name](run, name) for name in run.summary["protocols"]}
    tokens = list(dict.fromkeys(tokens))
    if absent := [t for t in tokens if not any(t in section.table.index for section in sections.values())]:
        crash = run.summary["crashes"].get(absent[0])
        cause = f" {absent[0]} crashed: {crash}" if crash else ""
        raise DawnError(f"The run in {run.path} did not score {listed(absent)}.{cause}")
    views = {name: gallery.views(section, worst, tokens) for name, section in sections.items()}
    write_text(output or run.path / REPORT, page(run, sections, views, gallery.album.images, list(gallery.problems)))
    if output is None:
        write_csv(run.path / SCENES, run.scenes.reset_index())
    return output or run.path / REPORT
