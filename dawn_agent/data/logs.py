"""OpenScene logs and NAVSIM's synthetic scenes as arrays. Frames are nominally 0.5 s apart."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dawn_agent.data.pickles import load_pickle
from dawn_agent.data.poses import heading_of
from dawn_agent.errors import DawnError

_CALIBRATION = ("sensor2lidar_rotation", "sensor2lidar_translation", "cam_intrinsic", "distortion")


@dataclass(frozen=True)
class Log:
    """The ego car's side of one file of F frames: all that planning needs. `annotations` has the rest."""

    name: str
    tokens: list[str]
    cities: list[str]
    images: list[str]  # the front camera's, relative to the sensor folder
    calibration: dict[str, list]  # the front camera's in the first frame, under OpenScene's keys
    times: np.ndarray  # (F,) int64 µs
    poses: np.ndarray  # (F, 3) rear axle, world frame
    dynamics: np.ndarray  # (F, 4) float32 vx, vy, ax, ay in the ego frame; NAVSIM rounds them so
    commands: np.ndarray  # (F, 4) float32 one-hot: left, straight, right, unknown
    has_route: np.ndarray  # (F,) bool
    follows: str | None = None  # for a synthetic scene, the last frame's token of the scene that it continues


@contextmanager
def expecting(what: str, path: Path) -> Iterator[None]:
    """Report a file with other contents than its reader expects."""
    try:
        yield
    except DawnError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise DawnError(f"{path} is not {what}: {cause}.") from error


def read_log(path: Path) -> Log:
    contents = load_pickle(path)
    with expecting("an OpenScene log or a synthetic scene", path):
        log = _synthetic_log(contents) if isinstance(contents, dict) else log_of_frames(contents)
        if not all(np.isfinite(array).all() for array in (log.poses, log.dynamics, log.commands)):
            raise ValueError("an ego pose, velocity, acceleration or command is not finite")
        return log


def log_of_frames(frames: Sequence[dict[str, Any]]) -> Log:
    """From OpenScene's frame dictionaries."""
    position = np.array([frame["ego2global_translation"][:2] for frame in frames], np.float64)
    rotation = np.array([frame["ego2global_rotation"] for frame in frames], np.float64)
    return Log(
        name=str(frames[0]["log_name"]),
        cities=[str(frame["map_location"]) for frame in frames],
        poses=np.column_stack([position, heading_of(rotation)]),
        dynamics=_four_columns([frame["ego_dynamic_state"] for frame in frames]),
        commands=_four_columns([frame["driving_command"] for frame in frames]),
        **_common(frames, [frame["cams"]["CAM_F0"] for frame in frames]),
    )


def _synthetic_log(scene: dict[str, Any]) -> Log:
    frames, about = scene["frames"], scene["scene_metadata"]
    status = [frame["ego_status"] for frame in frames]
    return Log(
        name=str(about["log_name"]),
        cities=[str(about["map_name"])] * len(frames),
        poses=np.array([s["ego_pose"] for s in status], np.float64).reshape(len(frames), 3),
        dynamics=_four_columns([[*s["ego_velocity"], *s["ego_acceleration"]] for s in status]),
        commands=_four_columns([s["driving_command"] for s in status]),
        follows=str(about["corresponding_original_scene"]),
        **_common(frames, [frame["camera_dict"]["cam_f0"] for frame in frames]),
    )


def _common(frames: Sequence[dict[str, Any]], cameras: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {
        "tokens": [str(frame["token"]) for frame in frames],
        "times": np.array([frame["timestamp"] for frame in frames], np.int64),
        "has_route": np.array([len(frame.get("roadblock_ids", ())) > 0 for frame in frames]),
        "images": [str(camera.get("data_path", "")) for camera in cameras],
        "calibration": {k: np.asarray(cameras[0][k], float).tolist() for k in _CALIBRATION if k in cameras[0]},
    }


def _four_columns(rows: list[Any]) -> np.ndarray:
    return np.array(rows, np.float32).reshape(len(rows), 4)
