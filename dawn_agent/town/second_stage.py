"""NAVSIM v2's synthetic scenes: the world four seconds after a first-stage scene, seen from other places."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dawn_agent.data.annotations import KINDS, MOVES
from dawn_agent.data.pickle_writer import Call, Instance, write_pickle
from dawn_agent.data.poses import rotated
from dawn_agent.town.actors import Actor
from dawn_agent.town.drive import HISTORY, PLAN
from dawn_agent.town.logs import EPOCH, FRAME_TIME, OTHER_CAMERAS, Recording, command, dynamics

# Where the ego starts, in metres along the road and to the left of where the expert arrived.
SHIFTS = ((0.0, 0.0), (0.0, 0.8), (0.0, -0.8), (-1.5, 0.4), (-3.0, -0.4), (1.0, 0.0))
SYNTHETIC_TOKEN_LENGTH = 17  # the devkit tells a synthetic scene by it

_ACTORS, _MAPS = "nuplan.common.actor_state", "nuplan.common.maps.maps_datatypes"
_GREEN, _RED = 0, 2  # nuPlan's TrafficLightStatusType


def write_group(recording: Recording, now: int, folder: Path) -> list[list[str]]:
    """Write the scenes that continue frame `now` and the one before it. Returns their tokens in pairs."""
    return [[_write_scene(recording, first, shift, folder) for first in (now, now - 1)] for shift in SHIFTS]


def _write_scene(recording: Recording, first: int, shift: tuple[float, float], folder: Path) -> str:
    now, frames = first + PLAN, []
    for index in range(now + 1 - HISTORY, now + 1):
        logged, token = recording.frames[index], recording.token(first, shift, index, length=SYNTHETIC_TOKEN_LENGTH)
        frame = replace(logged, ego=replace(logged.ego, s=logged.ego.s + shift[0], d=logged.ego.d + shift[1]))
        motion = np.array(dynamics(frame.ego), np.float32)
        status = {
            "ego_pose": recording.pose(frame.ego),
            "ego_velocity": motion[:2],
            "ego_acceleration": motion[2:],
            "driving_command": command(frame),
            "in_global_frame": True,
        }
        cameras: dict[str, Any] = {name.lower(): {} for name in OTHER_CAMERAS}
        frames.append(
            {
                **recording.common(index, frame, token),
                "annotations": recording.annotations(frame, token),
                "ego_status": status,
                "lidar_path": None,
                "camera_dict": {"cam_f0": recording.photograph(frame, token, folder / "sensor_blobs"), **cameras},
            }
        )
    about = {
        "log_name": recording.name,
        "scene_token": token,
        "map_name": recording.city,
        "initial_token": token,
        "num_history_frames": HISTORY,
        "num_future_frames": 0,
        "corresponding_original_scene": recording.token(now),
        "corresponding_original_initial_token": recording.token(first),
    }
    future = range(now + 1, now + PLAN + 1)
    scene = {
        "scene_metadata": about,
        "frames": frames,
        "extended_detections_tracks": [_detections(recording, index) for index in future],
        "extended_traffic_light_data": [_lights(recording, index) for index in future],
    }
    write_pickle(folder / "synthetic_scene_pickles" / f"{token}.pkl", scene)
    return token


def _time(index: int) -> Instance:
    return Instance(f"{_ACTORS}.state_representation.TimePoint", {"time_us": EPOCH + index * FRAME_TIME}, slots=True)


def _lights(recording: Recording, index: int) -> Instance:
    lights = [
        {
            "status": Call(f"{_MAPS}.TrafficLightStatusType", (_RED if red else _GREEN,)),
            "lane_connector_id": connector,
            "timestamp": _time(index),
        }
        for connector, red in recording.lights(recording.frames[index])
    ]
    statuses = [Instance(f"{_MAPS}.TrafficLightStatusData", light) for light in lights]
    return Instance(f"{_MAPS}.TrafficLightStatuses", {"traffic_lights": statuses})


def _detections(recording: Recording, index: int) -> Instance:
    actors = sorted(
        recording.frames[index].actors.items(), key=lambda item: KINDS.index(item[1].name)
    )  # nuPlan's order
    objects = [_tracked_object(recording, index, number, actor) for number, actor in actors]
    tracked = Instance(f"{_ACTORS}.tracked_objects.TrackedObjects", {"tracked_objects": objects})
    return Instance(
        "nuplan.planning.simulation.observation.observation_type.DetectionsTracks", {"tracked_objects": tracked}
    )


def _tracked_object(recording: Recording, index: int, number: int, actor: Actor) -> Instance:
    pose, kind = recording.pose(actor), KINDS.index(actor.name)
    # StateSE2 keeps its three values in slots, although it also has a dictionary.
    centre = Instance(f"{_ACTORS}.state_representation.StateSE2", dict(zip(("x", "y", "heading"), pose)), slots=True)
    box = {"_center": centre, **dict(zip(("_length", "_width", "_height"), actor.size))}
    about = {
        "timestamp_us": EPOCH + index * FRAME_TIME,
        "token": recording.token(recording.token(index), number),
        "track_id": None,
        "track_token": recording.token("track", number),
        "category_name": None,
    }
    vector = rotated(np.array([actor.speed, 0.0]), pose[2])
    components = {"_x": vector[0], "_y": vector[1], "_array": vector}
    velocity = Instance(f"{_ACTORS}.state_representation.StateVector2D", components, slots=True)
    common = {
        "_metadata": Instance(f"{_ACTORS}.scene_object.SceneObjectMetadata", about),
        "instance_token": None,
        "_tracked_object_type": Call(f"{_ACTORS}.tracked_objects_types.TrackedObjectType", (kind,)),
        "_box": Instance(f"{_ACTORS}.oriented_box.OrientedBox", box),
    }
    if not MOVES[kind]:
        still = {"predictions": None, "past_trajectory": None, "velocity": velocity}
        return Instance(f"{_ACTORS}.static_object.StaticObject", {**common, **still})
    moving: dict[str, Any] = {
        "_velocity": velocity,
        "_angular_velocity": None,
        "_predictions": [],
        "_past_trajectory": None,
    }
    return Instance(f"{_ACTORS}.agent.Agent", {**common, **moving, "_initial_time_stamp": _time(index)})
