"""A recorded drive as an OpenScene log with its pictures."""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from dawn_agent.data.pickle_writer import write_pickle
from dawn_agent.data.poses import to_local
from dawn_agent.town.actors import Actor, Ego, Phase, World
from dawn_agent.town.camera import CALIBRATION, RANGE, Camera
from dawn_agent.town.drive import Frame
from dawn_agent.town.maps import Route
from dawn_agent.town.road import AHEAD, LEFT, RIGHT

EPOCH, FRAME_TIME = 1_600_000_000_000_000, 500_000  # µs
OTHER_CAMERAS = ("CAM_L0", "CAM_L1", "CAM_L2", "CAM_R0", "CAM_R1", "CAM_R2", "CAM_B0")
_NO_PICTURE = {"data_path": "absent.jpg", **CALIBRATION}  # the devkit wants all eight cameras named
_COMMANDS = dict(zip((LEFT, AHEAD, RIGHT), np.eye(4, dtype=np.int64)))


@dataclass(frozen=True)
class Recording:
    name: str  # of the log; it holds the seed, so no two towns share a token
    city: str
    world: World
    route: Route
    frames: list[Frame]

    @cached_property
    def _camera(self) -> Camera:
        return Camera(self.world)

    def token(self, *parts: object, length: int = 16) -> str:
        """Hexadecimal. It begins with a letter, so that YAML never takes it for a number."""
        digest = hashlib.sha256(repr((self.name, *parts)).encode())
        return "abcdef"[digest.digest()[-1] % 6] + digest.hexdigest()[: length - 1]

    def pose(self, of: Actor | Ego) -> np.ndarray:
        """(3,) in the world frame."""
        x, y, heading = self.world.road.pose(of.s, of.d, of.yaw)
        return np.array([x, y, math.remainder(heading, math.tau)])

    def lights(self, frame: Frame) -> list[tuple[int, bool]]:
        """Each lane connector that a nearby light governs for the ego, and whether it shows red."""
        return [
            (connector, phase in (Phase.RED, Phase.RED_AMBER))
            for junction, connectors, phase in zip(self.world.road.junctions, self.route.signalled, frame.phases)
            if abs(junction.start - frame.ego.s) < RANGE
            for connector in connectors
        ]

    def common(self, index: int, frame: Frame, token: str) -> dict[str, Any]:
        """The keys that logs and synthetic scenes share."""
        return {
            "token": token,
            "timestamp": EPOCH + index * FRAME_TIME,
            "roadblock_ids": [str(block) for block in self.route.blocks],
            "traffic_lights": self.lights(frame),
        }

    def annotations(self, frame: Frame, token: str, prefix: str = "") -> dict[str, Any]:
        """Boxes and velocities in the ego frame."""
        actors = list(frame.actors.values())
        poses = to_local(np.array([self.pose(actor) for actor in actors]).reshape(-1, 3), self.pose(frame.ego))
        sizes, speeds = np.array([a.size for a in actors]).reshape(-1, 3), np.array([a.speed for a in actors])
        velocities = np.column_stack([speeds * np.cos(poses[:, 2]), speeds * np.sin(poses[:, 2]), 0 * speeds])
        return {
            f"{prefix}boxes": np.column_stack([poses[:, :2], sizes[:, 2] / 2, sizes, poses[:, 2]]),
            f"{prefix}names": np.array([actor.name for actor in actors], str),
            f"{prefix}velocity_3d": velocities,
            "instance_tokens": [self.token(token, number) for number in frame.actors],
            "track_tokens": [self.token("track", number) for number in frame.actors],
        }

    def photograph(self, frame: Frame, token: str, sensors: Path) -> dict[str, Any]:
        """Write the front camera's picture, and return that camera's entry."""
        name, ego = f"{self.name}/CAM_F0/{token}.jpg", frame.ego
        picture = self._camera.picture(self.world.road.pose(ego.s, ego.d, ego.yaw), frame.actors.values(), frame.phases)
        (sensors / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(sensors / name, quality=88, subsampling=0)
        return {"data_path": name, **CALIBRATION}

    def write(self, logs: Path, sensors: Path) -> None:
        write_pickle(logs / f"{self.name}.pkl", [self._entry(index, sensors) for index in range(len(self.frames))])

    def _entry(self, index: int, sensors: Path) -> dict[str, Any]:
        frame, token = self.frames[index], self.token(index)
        x, y, heading = self.pose(frame.ego)
        return {
            **self.common(index, frame, token),
            "frame_idx": index,
            "log_name": self.name,
            "scene_token": self.token("scene"),
            "map_location": self.city,
            "ego2global_translation": np.array([x, y, 0.0]),
            "ego2global_rotation": np.array([math.cos(heading / 2), 0, 0, math.sin(heading / 2)]),
            "ego_dynamic_state": dynamics(frame.ego),
            "driving_command": command(frame),
            "anns": self.annotations(frame, token, prefix="gt_"),
            "lidar_path": "absent.pcd",
            "cams": {"CAM_F0": self.photograph(frame, token, sensors), **dict.fromkeys(OTHER_CAMERAS, _NO_PICTURE)},
        }


def dynamics(ego: Ego) -> list[float]:
    """vx, vy, ax, ay in the ego frame."""
    return [ego.speed, 0.0, ego.acceleration, ego.speed**2 * ego.curvature]


def command(frame: Frame) -> np.ndarray:
    """(4,) one-hot: left, straight, right, unknown."""
    return _COMMANDS[frame.turn]
