"""A `nuscenes_infos_*.pkl` as arrays, from MMDetection3D's layouts and from UniAD's and VAD's, which add keys.

The added status, commands and ego paths are not read: each of them has seen the future.
"""

from __future__ import annotations

import gc
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from dawn_agent.data.logs import expecting
from dawn_agent.data.pickles import load_pickle
from dawn_agent.errors import DawnError, listed

OBSTACLES = ("car", "truck", "construction_vehicle", "bus", "trailer", "motorcycle", "bicycle", "pedestrian")
MAX_SIZE = 100.0  # m, of a box
_KIND = {name: kind for kind, name in enumerate(OBSTACLES)}
_CLEAR_MAJORITY = 0.9
Info = dict[str, Any]


@dataclass(frozen=True)
class Keyframes:
    """F keyframes in the file's order, and their B obstacles. The ego frame is the rear axle's: x forward, y left."""

    version: str  # the folder of nuScenes' tables, such as v1.0-trainval
    tokens: list[str]
    images: list[str]  # the front camera's file names
    intrinsics: np.ndarray  # (F, 3, 3) the front camera's
    camera_to_ego: np.ndarray  # (F, 4, 4)
    times: np.ndarray  # (F,) int64 µs
    poses: np.ndarray  # (F, 3) world frame
    speeds: np.ndarray  # (F,) m/s, since the front image was taken some 35 ms before; NaN if it was not before
    starts: np.ndarray  # (F + 1,) keyframe f has the obstacles from starts[f] to starts[f + 1]
    kinds: np.ndarray  # (B,) int8 into OBSTACLES
    boxes: np.ndarray  # (B, 6) as the scorer's `Box`, each in the ego frame of its keyframe


@dataclass(frozen=True)
class _Raw:
    """What every layout holds. A transform is (F, 4, 4)."""

    version: str
    tokens: list[str]
    images: list[str]
    times: np.ndarray  # (F,) µs
    image_times: np.ndarray
    intrinsics: np.ndarray
    ego_to_world: np.ndarray
    lidar_to_ego: np.ndarray
    camera_to_ego: np.ndarray  # the ego frame of the image's time
    camera_to_lidar: np.ndarray  # the lidar's frame of the keyframe's time
    names: list[list[str]]
    boxes: list[np.ndarray]  # (n, 7) each, in the lidar's frame: centre, size, yaw


def read_infos(path: Path) -> Keyframes:
    collecting = gc.isenabled()
    gc.disable()  # until the file's million objects are gone, which the collector would go through again and again
    try:
        return _keyframes(path)
    finally:
        if collecting:
            gc.enable()


def _keyframes(path: Path) -> Keyframes:
    contents = load_pickle(path)
    with expecting("a nuScenes infos file with annotations", path), np.errstate(all="ignore"):
        if not isinstance(contents, dict):
            raise ValueError("it has neither `infos` nor `data_list`")
        if not (contents["data_list"] if "data_list" in contents else contents["infos"]):
            raise ValueError("it holds no sample")
        raw = _of_data_list(contents) if "data_list" in contents else _of_infos(contents)
        if repeated := [token for token, count in Counter(raw.tokens).items() if count > 1]:
            raise DawnError(f"{path} holds these samples more than once: {listed(repeated)}.")
        ego = raw.ego_to_world
        poses = np.column_stack([ego[:, :2, 3], np.arctan2(ego[:, 1, 0], ego[:, 0, 0])])
        starts, kinds, boxes = _obstacles(raw)
        sound = np.isfinite(boxes).all(1) & (boxes[:, 4:] >= 0).all(1) & (boxes[:, 4:] <= MAX_SIZE / 2).all(1)
        bad = {*np.flatnonzero(~np.isfinite(poses).all(1)), *(starts.searchsorted(np.flatnonzero(~sound), "right") - 1)}
        if bad:
            raise DawnError(
                f"In {path}, these samples have a pose or box that is not finite, or a size outside 0 to "
                f"{MAX_SIZE:g} m: {listed(raw.tokens[row] for row in sorted(bad))}."
            )
        images = [PureWindowsPath(image).name for image in raw.images]  # which splits at either kind of slash
        camera = images, raw.intrinsics.reshape(len(poses), 3, 3), raw.camera_to_ego
        return Keyframes(raw.version, raw.tokens, *camera, raw.times, poses, _speeds(raw), starts, kinds, boxes)


def _of_infos(contents: Info) -> _Raw:
    """MMDetection3D up to 1.0, UniAD and VAD."""
    infos = contents["infos"]
    cameras = [info["cams"]["CAM_FRONT"] for info in infos]

    def transforms(records: Sequence[Info], name: str) -> np.ndarray:
        rotations = np.array([record[f"{name}_rotation"] for record in records], np.float64)
        matrices = np.tile(np.eye(4), (len(records), 1, 1))
        matrices[:, :3, :3] = rotations if rotations.ndim == 3 else _rotations(rotations)
        matrices[:, :3, 3] = [record[f"{name}_translation"] for record in records]
        return matrices

    return _Raw(
        version=str(contents["metadata"]["version"]),
        tokens=[str(info["token"]) for info in infos],
        images=[str(camera["data_path"]) for camera in cameras],
        times=np.array([info["timestamp"] for info in infos], np.int64),
        image_times=np.array([camera["timestamp"] for camera in cameras], np.int64),
        intrinsics=np.array([camera["cam_intrinsic"] for camera in cameras], np.float64),
        ego_to_world=transforms(infos, "ego2global"),
        lidar_to_ego=transforms(infos, "lidar2ego"),
        camera_to_ego=transforms(cameras, "sensor2ego"),
        camera_to_lidar=transforms(cameras, "sensor2lidar"),
        boxes=[np.asarray(info["gt_boxes"], np.float64) for info in infos],
        names=[np.asarray(info["gt_names"]).tolist() for info in infos],
    )


def _of_data_list(contents: Info) -> _Raw:
    """MMDetection3D from 1.1, whose times are in seconds."""
    infos, about = contents["data_list"], contents["metainfo"]
    cameras = [info["images"]["CAM_FRONT"] for info in infos]
    names = {label: name for name, label in about["categories"].items() if label >= 0}

    def stacked(records: Sequence[Info], key: str) -> np.ndarray:
        return np.array([record[key] for record in records], np.float64)

    return _Raw(
        version=str(about["version"]),
        tokens=[str(info["token"]) for info in infos],
        images=[str(camera["img_path"]) for camera in cameras],
        times=np.rint(1e6 * stacked(infos, "timestamp")).astype(np.int64),
        image_times=np.rint(1e6 * stacked(cameras, "timestamp")).astype(np.int64),
        intrinsics=stacked(cameras, "cam2img"),
        ego_to_world=stacked(infos, "ego2global"),
        lidar_to_ego=stacked([info["lidar_points"] for info in infos], "lidar2ego"),
        camera_to_ego=stacked(cameras, "cam2ego"),
        camera_to_lidar=_inverted(stacked(cameras, "lidar2cam")),
        boxes=[stacked(info["instances"], "bbox_3d") for info in infos],
        names=[[names.get(box["bbox_label_3d"], "") for box in info["instances"]] for info in infos],
    )


def _obstacles(raw: _Raw) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    frames = np.repeat(np.arange(len(raw.names)), [len(names) for names in raw.names])
    kinds = np.array([_KIND.get(name, -1) for names in raw.names for name in names], np.int8)
    rows = np.concatenate([boxes.reshape(len(names), 7) for boxes, names in zip(raw.boxes, raw.names)])
    frames, rows, kinds = frames[kinds >= 0], rows[kinds >= 0], kinds[kinds >= 0]
    if len(rows) and _width_comes_first(rows[kinds != _KIND["pedestrian"]]):
        length, width, yaw = rows[:, 4], rows[:, 3], -rows[:, 6] - np.pi / 2
    else:
        length, width, yaw = rows[:, 3], rows[:, 4], rows[:, 6]
    to_ego = raw.lidar_to_ego[frames, :2]
    centres = _applied(to_ego, rows[:, :3])
    ahead = to_ego[:, :, 0] * np.cos(yaw)[:, None] + to_ego[:, :, 1] * np.sin(yaw)[:, None]
    boxes = np.column_stack([centres, ahead / np.hypot(*ahead.T)[:, None], length / 2, width / 2])
    return frames.searchsorted(np.arange(len(raw.names) + 1)), kinds, boxes


def _width_comes_first(vehicles: np.ndarray) -> bool:
    """MMDetection3D 1.0 changed the order of sizes and the sense of yaw, and no key says which a file has."""
    wider, longer = (vehicles[:, 3] < vehicles[:, 4]).sum(), (vehicles[:, 3] > vehicles[:, 4]).sum()
    if max(wider, longer) <= _CLEAR_MAJORITY * (wider + longer):
        raise ValueError(
            f"its boxes follow no one convention: {longer} vehicles have their length first and {wider} their width"
        )
    return bool(wider > longer)


def _speeds(raw: _Raw) -> np.ndarray:
    """The camera's place relative to the lidar includes how far the car went between their two times."""
    earlier = _inverted(raw.camera_to_ego)[:, :3, 3]
    for transform in (raw.camera_to_lidar, raw.lidar_to_ego):
        earlier = _applied(transform[:, :3], earlier)
    seconds = (raw.times - raw.image_times) / 1e6
    return np.where(seconds > 0, -earlier[:, 0] / seconds, np.nan)


def _applied(transforms: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Rows (N, R, 4) of transforms on points (N, 3). Written out, since some builds of NumPy multiply wrongly."""
    return (transforms[:, :, :3] * points[:, None]).sum(2) + transforms[:, :, 3]


def _inverted(transforms: np.ndarray) -> np.ndarray:
    inverse = np.tile(np.eye(4), (len(transforms), 1, 1))
    inverse[:, :3, :3] = transforms[:, :3, :3].swapaxes(1, 2)
    inverse[:, :3, 3] = -_applied(inverse[:, :3], transforms[:, :3, 3])
    return inverse


def _rotations(quaternions: np.ndarray) -> np.ndarray:
    """(N, 3, 3) from (N, 4) quaternions (w, x, y, z)."""
    w, x, y, z = (quaternions / np.sqrt(np.square(quaternions).sum(1, keepdims=True))).T
    halves = [
        [0.5 - y * y - z * z, x * y - w * z, x * z + w * y],
        [x * y + w * z, 0.5 - x * x - z * z, y * z - w * x],
        [x * z - w * y, y * z + w * x, 0.5 - x * x - y * y],
    ]
    return 2 * np.array(halves).transpose(2, 0, 1)
