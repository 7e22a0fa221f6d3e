"""The official protocols as data, and the formula that turns a row of sub-scores into a score."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dawn_agent.errors import DawnError

NC, DAC, DDC = "no_at_fault_collisions", "drivable_area_compliance", "driving_direction_compliance"
TLC, EP, TTC = "traffic_light_compliance", "ego_progress", "time_to_collision_within_bound"
LK, COMFORT, HC, EC = "lane_keeping", "comfort", "history_comfort", "two_frame_extended_comfort"
SHORT = {NC: "NC", DAC: "DAC", DDC: "DDC", TLC: "TLC", EP: "EP", TTC: "TTC", LK: "LK", COMFORT: "C", HC: "HC", EC: "EC"}


class ComfortRule(NamedTuple):
    acceleration_window: int  # samples of the Savitzky-Golay filters
    jerk_window: int
    at_centre: bool  # add the centre's share of the turn to the longitudinal acceleration


@dataclass(frozen=True, eq=False)
class Version:
    """All that differs between the rules of NAVSIM v1.1 and v2."""

    name: str
    score_name: str
    metrics: tuple[str, ...]  # in the order of the official CSV
    multipliers: tuple[str, ...]
    weights: Mapping[str, float]
    future_frames: int  # of logged traffic
    ttc_steps: int  # that a look ahead starts from
    comfort: ComfortRule
    junctions_have_direction: bool
    progress_needs_compliance: bool  # a plan's own multipliers scale its progress
    drops_initial_contacts: bool  # replay removes the tracks that touch the ego car at the start
    forgivable: tuple[str, ...]  # set to 1 where the human scores exactly 0

    def __reduce__(self) -> str:
        """Each version is one object, in every process."""
        return self.name.upper()

    def multiplier(self, row: Mapping[str, Any]) -> Any:
        product = 1.0
        for metric in self.multipliers:
            product = product * row[metric]
        return product

    def score(self, row: Mapping[str, Any]) -> Any:
        """From columns or single values. Extended comfort, where absent or NaN, drops out with its weight."""
        total, weight = 0.0, 0.0
        for metric, share in self.weights.items():
            if metric != EC:
                total, weight = total + share * row[metric], weight + share
            elif EC in row:
                total, weight = total + share * np.nan_to_num(row[EC]), weight + share * ~np.isnan(row[EC])
        return self.multiplier(row) * (total / weight)

    def points_lost(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """Splits one minus the score among the sub-metrics.

        The multipliers share what their product takes, in proportion to their shortfalls. Each weighted metric
        takes its own shortfall of what the product leaves.
        """
        product = self.multiplier(row)
        shortfall = sum(1 - row[metric] for metric in self.multipliers)
        lost = {m: (1 - product) * (1 - row[m]) / np.where(shortfall > 0, shortfall, 1) for m in self.multipliers}
        shares = {metric: share * ~np.isnan(row[metric]) for metric, share in self.weights.items() if metric in row}
        weight = sum(shares.values())
        return lost | {m: product * share / weight * np.nan_to_num(1 - row[m]) for m, share in shares.items()}


V1 = Version(
    name="v1",
    score_name="PDMS",
    metrics=(NC, DAC, EP, TTC, COMFORT, DDC),
    multipliers=(NC, DAC),
    weights={EP: 5, TTC: 5, COMFORT: 2},
    future_frames=10,
    ttc_steps=41,
    comfort=ComfortRule(41, 41, at_centre=False),
    junctions_have_direction=True,
    progress_needs_compliance=True,
    drops_initial_contacts=False,
    forgivable=(),
)
V2 = Version(
    name="v2",
    score_name="EPDMS",
    metrics=(NC, DAC, DDC, TLC, EP, TTC, LK, HC, EC),
    multipliers=(NC, DAC, DDC, TLC),
    weights={EP: 5, TTC: 5, LK: 2, HC: 2, EC: 2},
    future_frames=8,
    ttc_steps=32,
    comfort=ComfortRule(8, 15, at_centre=True),
    junctions_have_direction=False,
    progress_needs_compliance=False,
    drops_initial_contacts=True,
    forgivable=(NC, DAC, DDC, TLC, TTC, LK),
)
VERSIONS = (V1, V2)


class Protocol(NamedTuple):
    name: str
    version: Version
    reactive: bool
    summary_rows: tuple[str, ...]  # of the official CSV; the last holds the headline

    @property
    def two_stage(self) -> bool:
        return len(self.summary_rows) > 1


_STAGES = ("extended_pdm_score_stage_one", "extended_pdm_score_stage_two", "extended_pdm_score_combined")
PROTOCOLS = {
    "v1": Protocol("v1", V1, False, ("average",)),
    "v2": Protocol("v2", V2, False, ("average_all_frames",)),
    "v2_reactive": Protocol("v2_reactive", V2, True, ("average_all_frames",)),
    "v2_two_stage": Protocol("v2_two_stage", V2, True, _STAGES),
}


def protocols_named(names: str | Iterable[str]) -> list[Protocol]:
    names = list(dict.fromkeys(map(str, names))) if isinstance(names, (list, tuple)) else [str(names)]
    if not names or not set(names) <= set(PROTOCOLS):
        raise DawnError(f"No protocol {', '.join(names) or 'was named'}. There are: {', '.join(PROTOCOLS)}.")
    return [PROTOCOLS[name] for name in names]
