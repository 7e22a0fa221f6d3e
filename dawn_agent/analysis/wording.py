"""Rows of `failures.csv` as sentences."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dawn_agent.scoring.protocols import COMFORT, DAC, DDC, EC, EP, HC, LK, NC, TLC, TTC

MEANINGS = {
    NC: "no at-fault collision",
    DAC: "drivable area compliance",
    DDC: "driving direction compliance",
    TLC: "traffic light compliance",
    EP: "ego progress",
    TTC: "time to collision",
    LK: "lane keeping",
    COMFORT: "comfort",
    HC: "history comfort",
    EC: "extended comfort",
}
_SIGNAL = "{signal}: {peak:.2f}, limit {limit:g}"
_SENTENCES = {
    NC: "hit {track_class} ({contact}) at {time:.1f} s, {ego_speed:.1f} against {track_speed:.1f} m/s",
    TTC: "{look_ahead:.1f} s from {track_class} at {time:.1f} s, {ego_speed:.1f} against {track_speed:.1f} m/s",
    DAC: "{corner} corner off the road at {time:.1f} s, up to {depth:.2f} m",
    TLC: "red light {light} at {time:.1f} s, {ego_speed:.1f} m/s",
    EP: "{progress:.1f} m against the reference's {reference_progress:.1f} m",
    EC: _SIGNAL,
}


def described(failure: Mapping[str, Any]) -> str:
    return _SENTENCES.get(failure["metric"], _SIGNAL + ", at {time:.1f} s").format_map(failure)


def remarks(failure: Mapping[str, Any]) -> list[str]:
    """Who else would have passed or failed, as far as that is known."""
    answers = {
        "human_fails": ("the human does better", "the human fails too"),
        "other_mode_passes": ("no other mode passes", "another mode passes"),
        "earlier_round_passes": ("no earlier round passes", "an earlier round passes"),
    }
    return [texts[bool(failure[name])] for name, texts in answers.items() if failure[name] in (True, False)]
