import json
import pickle
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from dawn_agent.data.nuscenes import NuScenes
from dawn_agent.data.pickles import load_pickle

INFOS = "nuscenes_infos_val.pkl"


@pytest.fixture(autouse=True)
def _own_folders(monkeypatch, tmp_path):
    monkeypatch.delenv("OPENSCENE_DATA_ROOT", raising=False)
    monkeypatch.setenv("NAVSIM_EXP_ROOT", str(tmp_path / "exp"))


@pytest.fixture(scope="session")
def mini(shared):
    """The infos file of v1.0-mini's two validation scenes, in its data root."""
    return shared / "nuscenes" / INFOS


@pytest.fixture(scope="session")
def real(mini, tmp_path_factory):
    return NuScenes.open(mini, cache_dir=tmp_path_factory.mktemp("cache"))


class Root:
    """A data root that a test may change. `save` writes `infos` as a file in it."""

    def __init__(self, path, infos):
        self.path, self.infos = path, infos

    def save(self, infos=None, name=INFOS):
        contents = {"infos": self.infos if infos is None else infos, "metadata": {"version": "v1.0-mini"}}
        (self.path / name).write_bytes(pickle.dumps(contents))
        return self.path / name

    def open(self, *overrides):
        return NuScenes.open(self.save(), overrides)


@pytest.fixture
def copy(mini, tmp_path):
    """Of the real data."""
    for file in (file for file in mini.parent.rglob("*") if file.is_file()):
        target = tmp_path / "nuscenes" / file.relative_to(mini.parent)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
    return Root(tmp_path / "nuscenes", load_pickle(mini)["infos"])


@pytest.fixture
def street(tmp_path):
    """Two made-up scenes of 12 keyframes, with images. The car drives north at 4 m/s.

    In every keyframe a car keeps level with it 4 m to the left, and a cone 4 m to the right.
    """
    root, infos, samples, scenes = tmp_path / "street", [], [], []
    for folder in ("v1.0-mini", "can_bus", "samples/CAM_FRONT"):
        (root / folder).mkdir(parents=True)
    pixels = np.random.default_rng(0)
    for number in (1, 2):
        name, start = f"scene-000{number}", number * 10**9
        scenes.append({"token": f"t{name}", "name": name, "log_token": "log"})
        bus = [{"utime": start + t, "vel": [4, 0, 0], "accel": [0, 0, 9.8]} for t in range(5000, 6000000, 20000)]
        (root / "can_bus" / f"{name}_pose.json").write_text(json.dumps(bus))
        for frame in range(12):
            token, previous = f"s{number}f{frame}", f"s{number}f{frame - 1}" if frame else ""
            samples.append({"token": token, "scene_token": f"t{name}", "prev": previous})
            infos.append(_keyframe(token, start + frame * 500000, [100.0 * number, 2.0 * frame, 0]))
            Image.fromarray(pixels.integers(256, size=(9, 16, 3), dtype=np.uint8)).save(
                root / f"samples/CAM_FRONT/{token}.jpg"
            )
    for name, table in (("sample", samples), ("scene", scenes), ("log", [{"token": "log", "location": "boston"}])):
        (root / "v1.0-mini" / f"{name}.json").write_text(json.dumps(table))
    return Root(root, infos)


def _keyframe(token, time, position):
    camera = {"data_path": f"./data/nuscenes/samples/CAM_FRONT/{token}.jpg", "timestamp": time - 25000}
    camera |= {"sensor2ego_rotation": [1, 0, 0, 0], "sensor2ego_translation": [1.5, 0, 0]}
    camera |= {"sensor2lidar_rotation": np.eye(3), "sensor2lidar_translation": np.array([0.4, 0, 0])}
    camera["cam_intrinsic"] = np.eye(3)
    return {
        "token": token,
        "timestamp": time,
        "cams": {"CAM_FRONT": camera},
        "ego2global_translation": position,
        "ego2global_rotation": np.roll(Rotation.from_euler("z", np.pi / 2).as_quat(), 1).tolist(),
        "lidar2ego_translation": [1, 0, 0],
        "lidar2ego_rotation": [1, 0, 0, 0],
        "gt_boxes": np.array([[0, -4, 0, 0.4, 0.4, 1, 0], [0, 4, 0, 4.4, 1.8, 1.5, 0]], float),
        "gt_names": np.array(["traffic_cone", "car"]),
    }
