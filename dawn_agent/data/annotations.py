"""What a log says of the world around the ego car: objects, red lights and the route."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dawn_agent.data.logs import Log, expecting
from dawn_agent.data.pickles import load_pickle
from dawn_agent.data.poses import rotated, to_world
from dawn_agent.errors import DawnError

# In the order of nuPlan's TrackedObjectType.
KINDS = ("vehicle", "pedestrian", "bicycle", "traffic_cone", "barrier", "czone_sign", "generic_object", "ego")
VEHICLE, PEDESTRIAN, BICYCLE, EGO = 0, 1, 2, 7
MOVES = np.array([True, True, True, False, False, False, False, True])  # by kind; the others count as standing still
MAX_OBJECTS = 10_000  # in one frame; real frames hold a few hundred
_RED = 2  # nuPlan's TrafficLightStatusType
_KIND_OF_NAME = {name: kind for kind, name in enumerate(KINDS)}


@dataclass(frozen=True)
class Objects:
    """N objects in the world frame."""

    names: list[str]  # track tokens
    kinds: np.ndarray  # (N,) int8 into KINDS
    poses: np.ndarray  # (N, 3) centres
    sizes: np.ndarray  # (N, 2) length and width, m
    velocities: np.ndarray  # (N, 2) m/s


class Annotations:
    """One file's annotations, converted frame by frame as they are asked for."""

    def __init__(self, path: Path, log: Log) -> None:
        contents = load_pickle(path)
        self._path, self._log = path, log
        synthetic = isinstance(contents, dict)
        self._frames = contents["frames"] if synthetic else contents
        # A synthetic scene's future continues past its frames, as nuPlan objects.
        self._later_objects = (synthetic and contents.get("extended_detections_tracks")) or []
        self._later_lights = (synthetic and contents.get("extended_traffic_light_data")) or []
        self._objects: dict[int, Objects] = {}

    def __len__(self) -> int:
        return len(self._frames) + len(self._later_objects)

    def route(self, frame: int) -> list[int]:
        """Ids of roadblocks and roadblock connectors."""
        with expecting("a log with routes", self._path):
            return [int(block) for block in self._frames[frame]["roadblock_ids"]]

    def red_lights(self, frame: int) -> list[int]:
        """Ids of the lane connectors that show red."""
        later = frame - len(self._frames)
        with expecting("a log with traffic lights", self._path):
            if later < 0:
                return [int(lane) for lane, red in self._frames[frame]["traffic_lights"] if red]
            lights = self._later_lights[later].traffic_lights if later < len(self._later_lights) else []
            return [int(light.lane_connector_id) for light in lights if light.status.args[0] == _RED]

    def objects(self, frame: int) -> Objects:
        if frame not in self._objects:
            later = frame - len(self._frames)
            with expecting("an annotated log", self._path):
                if later < 0:
                    objects = _logged_objects(self._frames[frame], self._log.poses[frame])
                else:
                    objects = objects_of_records(self._later_objects[later].tracked_objects.tracked_objects)
            if len(objects.names) > MAX_OBJECTS:
                raise DawnError(f"Frame {frame} of {self._path} has more than the limit of {MAX_OBJECTS} objects.")
            if not (np.isfinite(objects.poses).all() and np.isfinite(objects.sizes).all()):
                raise DawnError(f"Frame {frame} of {self._path} has a box that is not finite.")
            self._objects[frame] = objects
        return self._objects[frame]


def _logged_objects(frame: dict[str, Any], ego: np.ndarray) -> Objects:
    """Boxes go from the ego frame to the world by yaw alone, as in the devkit."""
    notes, prefix = (frame["annotations"], "") if "annotations" in frame else (frame["anns"], "gt_")
    names = [str(token) for token in notes["track_tokens"]]
    boxes = np.asarray(notes[f"{prefix}boxes"], np.float64).reshape(len(names), 7)
    velocities = np.asarray(notes[f"{prefix}velocity_3d"], np.float64).reshape(len(names), 3)
    classes = np.asarray(notes[f"{prefix}names"]).reshape(len(names)).tolist()
    if unknown := set(classes) - set(KINDS):
        raise ValueError(f"NAVSIM has no object class {unknown.pop()!r}")
    kinds = np.array([_KIND_OF_NAME[name] for name in classes], np.int8)
    return Objects(names, kinds, to_world(boxes[:, [0, 1, 6]], ego), boxes[:, 3:5], rotated(velocities, ego[2]))


def objects_of_records(records: list[Any]) -> Objects:
    """From unpickled nuPlan agents and static objects."""
    rows = np.zeros((len(records), 7))
    for row, record in zip(rows, records):
        box, velocity = record._box, getattr(record, "_velocity", None)
        row[:5] = box._center.x, box._center.y, box._center.heading, box._length, box._width
        row[5:] = (velocity._x, velocity._y) if velocity else 0
    kinds = np.array([record._tracked_object_type.args[0] for record in records], np.int8)
    return Objects([str(r._metadata.track_token) for r in records], kinds, rows[:, :3], rows[:, 3:5], rows[:, 5:])
