"""The one unpickler. It builds containers, arrays and inert records, and runs nothing that a file names."""

from __future__ import annotations

import codecs
import collections
import gc
import io
import lzma
import math
import pickle
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from dawn_agent.errors import DawnError

MAX_BYTES = 2 << 30  # of one pickle, on disk or decompressed; OpenScene's logs and nuScenes' infos are far smaller
MAX_XZ_BYTES = 256 << 20  # an official metric cache entry decompresses to a few MB

_PDM = "navsim.planning.simulation.planner.pdm_planner"
_ACTORS = "nuplan.common.actor_state"
_TRAJECTORY = "nuplan.planning.simulation.trajectory"
_DEVKIT_CLASSES = {
    "navsim.common.dataclasses": "Trajectory",
    "navsim.common.enums": "SceneFrameType",
    "navsim.planning.metric_caching.metric_cache": "MetricCache MapParameters",
    f"{_PDM}.observation.pdm_observation": "PDMObservation",
    f"{_PDM}.observation.pdm_occupancy_map": "PDMOccupancyMap PDMDrivableMap",
    f"{_PDM}.utils.pdm_path": "PDMPath",
    f"{_ACTORS}.agent": "Agent",
    f"{_ACTORS}.agent_state": "AgentState",
    f"{_ACTORS}.car_footprint": "CarFootprint",
    f"{_ACTORS}.dynamic_car_state": "DynamicCarState",
    f"{_ACTORS}.ego_state": "EgoState",
    f"{_ACTORS}.oriented_box": "OrientedBox",
    f"{_ACTORS}.scene_object": "SceneObject SceneObjectMetadata",
    f"{_ACTORS}.state_representation": "Point2D StateSE2 StateVector2D TimePoint",
    f"{_ACTORS}.static_object": "StaticObject",
    f"{_ACTORS}.tracked_objects": "TrackedObjects",
    f"{_ACTORS}.tracked_objects_types": "TrackedObjectType",
    f"{_ACTORS}.vehicle_parameters": "VehicleParameters",
    f"{_ACTORS}.waypoint": "Waypoint",
    "nuplan.common.maps.maps_datatypes": (
        "SemanticMapLayer TrafficLightStatusData TrafficLightStatusType TrafficLightStatuses"
    ),
    "nuplan.planning.simulation.observation.observation_type": "DetectionsTracks",
    f"{_TRAJECTORY}.interpolated_trajectory": "InterpolatedTrajectory",
    f"{_TRAJECTORY}.predicted_trajectory": "PredictedTrajectory",
    f"{_TRAJECTORY}.trajectory_sampling": "TrajectorySampling",
}


class Record:
    """Stands for a devkit object: its attributes, and in `args` what its constructor was given (an enum's value)."""

    def __init__(self, *args: Any) -> None:
        self.args = args

    def __setstate__(self, state: Any) -> None:
        for part in state if isinstance(state, tuple) else (state,):  # classes with slots give a pair
            self.__dict__.update(part or {})


class _Dtype:
    """Stands for a dtype, and takes only its byte order from the file: NumPy crashes on a damaged state."""

    def __init__(self, code: str, *_: Any) -> None:
        self.real = np.dtype(str(code))

    def __setstate__(self, state: Any) -> None:
        self.real = self.real.newbyteorder(state[1])


class _Array(np.ndarray):
    """An array that checks its stored shape against its data, which NumPy does not do for objects."""

    def __setstate__(self, state: Any) -> None:
        *_, shape, dtype, fortran, data = state
        if len(data) != math.prod(map(int, shape)) * (1 if dtype.real.hasobject else dtype.real.itemsize):
            raise ValueError("an array's shape does not fit its data")
        super().__setstate__((1, shape, dtype.real, fortran, data))

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickled again, it is a plain array."""
        return self.view(np.ndarray).__reduce_ex__(protocol)


def _empty_array(*_: Any) -> np.ndarray:
    """What NumPy's pickles start from. The shape that they give is ignored, so that none can reserve memory."""
    return _Array(0, np.int8)


def _from_buffer(buffer: bytes, dtype: _Dtype, shape: tuple[int, ...], order: Any) -> np.ndarray:
    return np.frombuffer(buffer, dtype.real).reshape(shape, order=order)


def _scalar(dtype: _Dtype, data: bytes) -> Any:
    return np.frombuffer(data, dtype.real)[0] if dtype.real.itemsize else dtype.real.type()


def _allow_list() -> dict[tuple[str, str], Any]:
    allowed: dict[tuple[str, str], Any] = {
        ("_codecs", "encode"): lambda text, _: codecs.encode(text, "latin1"),  # bytes under protocol 2
        ("collections", "OrderedDict"): collections.OrderedDict,
        ("numpy", "dtype"): _Dtype,
        ("numpy", "ndarray"): _empty_array,
        ("pathlib", "PosixPath"): PurePosixPath,
        ("pathlib._local", "PosixPath"): PurePosixPath,
        ("shapely.io", "from_wkb"): lambda wkb: wkb,  # readers convert all of a scene's geometries in one call
    }
    for builtins in ("builtins", "__builtin__"):
        allowed[builtins, "bytes"] = lambda: b""  # the data of an empty array under protocol 2
    for core in ("numpy.core", "numpy._core"):
        allowed[f"{core}.multiarray", "_reconstruct"] = _empty_array
        allowed[f"{core}.multiarray", "scalar"] = _scalar
        allowed[f"{core}.numeric", "_frombuffer"] = _from_buffer
    for module, names in _DEVKIT_CLASSES.items():
        allowed.update({(module, name): type(name, (Record,), {}) for name in names.split()})
    return allowed


_ALLOWED = _allow_list()


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it names {module}.{name}, which is not on the allow-list of data classes")
        return _ALLOWED[module, name]


def check_size(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise DawnError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GiB for one pickle.")


def load_pickle(path: Path, xz: bool = False) -> Any:
    """Read a foreign pickle as data. Devkit objects become `Record`s named after their class."""
    if not path.is_file():
        raise DawnError(f"{path} does not exist.")
    check_size(path)
    collecting = gc.isenabled()
    gc.disable()  # the collector otherwise takes most of the time
    try:
        return _Unpickler(io.BytesIO(_decompressed(path) if xz else path.read_bytes())).load()
    except Exception as error:  # a damaged pickle can raise anything
        cause = "it is truncated" if isinstance(error, EOFError) else str(error) or type(error).__name__
        raise DawnError(f"Cannot read {path}: {cause}.") from error
    finally:
        if collecting:
            gc.enable()


def _decompressed(path: Path) -> bytes:
    with lzma.open(path) as stream:
        data = stream.read(MAX_XZ_BYTES + 1)
    if len(data) > MAX_XZ_BYTES:
        raise ValueError(f"it decompresses to more than the limit of {MAX_XZ_BYTES >> 20} MiB")
    return data
