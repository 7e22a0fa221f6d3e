"""Applies a version's metrics to rollouts, doing once what the versions share."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from dawn_agent.scoring.metrics.collision import collision
from dawn_agent.scoring.metrics.comfort import comfort
from dawn_agent.scoring.metrics.direction import direction
from dawn_agent.scoring.metrics.drivable_area import drivable_area
from dawn_agent.scoring.metrics.lane_keeping import lane_keeping
from dawn_agent.scoring.metrics.progress import metres_gained
from dawn_agent.scoring.metrics.time_to_collision import time_to_collision
from dawn_agent.scoring.metrics.traffic_light import traffic_light
from dawn_agent.scoring.protocols import COMFORT, DAC, DDC, EC, EP, HC, LK, NC, TLC, TTC, Version
from dawn_agent.scoring.scene import Stage
from dawn_agent.scoring.traffic import Traffic

Findings = dict[str, np.ndarray]  # by metric: (K, 6), as `metrics.finding` lays out


class Judge:
    """K rollouts (K, STEPS, STATE) on one stage. Progress and extended comfort need others, and are left to callers."""

    def __init__(self, stage: Stage, states: np.ndarray) -> None:
        self.stage, self.states = stage, states
        self._done: dict[tuple[str, str], np.ndarray] = {}

    @cached_property
    def metres(self) -> np.ndarray:
        return metres_gained(self.states, self.stage.centreline)

    def findings(self, version: Version, traffic: Traffic) -> Findings:
        return self.alone(version) | self.among(version, traffic, slice(None))

    def alone(self, version: Version) -> Findings:
        """The metrics that traffic has no part in."""
        return {metric: self._alone(metric, version) for metric in version.metrics if metric not in (NC, TTC, EP, EC)}

    def among(self, version: Version, traffic: Traffic, rows: slice | list[int]) -> Findings:
        states, roads = self.states[rows], self.stage.roads
        return {
            NC: collision(states, traffic, roads),
            TTC: time_to_collision(states, traffic, roads, version.ttc_steps),
        }

    def _alone(self, metric: str, version: Version) -> np.ndarray:
        key = metric, "" if metric == DAC else version.name
        if key not in self._done:
            stage, states = self.stage, self.states
            self._done[key] = {
                DAC: lambda: drivable_area(states, stage.roads),
                DDC: lambda: direction(states, stage.roads, version.junctions_have_direction),
                TLC: lambda: traffic_light(states, stage.lights, stage.roads.outlines),
                LK: lambda: lane_keeping(states, stage.centreline, stage.roads),
                COMFORT: lambda: comfort(states, stage.past[:0], version.comfort),
                HC: lambda: comfort(states, stage.past, version.comfort),
            }[metric]()
        return self._done[key]
