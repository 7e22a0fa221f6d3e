"""Runs any `AbstractAgent` of a NAVSIM devkit, v1.1 or v2, on our scenes. The devkit is imported on first use."""

from __future__ import annotations

import inspect
import os
import random
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from importlib import import_module, resources
from pathlib import Path
from typing import Any

import numpy as np
import torch
from hydra import compose, initialize_config_dir
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from hydra.utils import instantiate
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dawn_agent.checkpoint import UNTRAINED, weights_hash
from dawn_agent.config import unquoted
from dawn_agent.data.cache import file_digest
from dawn_agent.data.dataset import HISTORY, Clip, Dataset
from dawn_agent.data.logs import expecting
from dawn_agent.data.pickles import load_pickle
from dawn_agent.data.plans import INTERVAL, interval_of
from dawn_agent.data.private import whole_clips
from dawn_agent.errors import DawnError, listed
from dawn_agent.runs.agents import Agent, Planned
from dawn_agent.runs.folder import digest_of

_CONFIGS = "planning/script/config/common"
_TRIES = 8  # scenes on which an agent may crash before it shows its sampling


class DevkitAgent(Agent):
    """Gives the agent's own `compute_trajectory` what the devkit would give it, one scene at a time."""

    batch_size = 8

    def __init__(self, name: str, overrides: Sequence[str], dataset: Dataset | None) -> None:
        devkit = _import_devkit(name)
        if dataset is None:
            raise DawnError(f"{name} is not one of our agents, and a devkit's needs a readable train_test_split.")
        self.name, self.interval, self._does_without_lidar = name, INTERVAL, False
        self._settings = _agent_settings(name, overrides, Path(devkit.__file__).parents[1] / _CONFIGS, dataset)
        _seed_with(name)
        try:
            self.agent = instantiate(self._settings)
            self.agent.initialize()
            self._inputs = _Inputs(devkit, self.agent.get_sensor_config(), dataset)
        except Exception as error:
            hint = (
                " It may need agent.checkpoint_path=FILE." if self._settings.get("checkpoint_path", 1) is None else ""
            )
            raise DawnError(f"Cannot start {name}. {_cause(error.__cause__ or error)}{hint}") from error

    @property
    def info(self) -> dict[str, Any]:
        """Each file that the config names counts by its contents, and so does the folder of the agent's code."""
        agent, files = self.agent, list[str]()
        config = _by_contents(self._settings, files)
        learns = hasattr(agent, "_modules") and any(True for _ in agent.parameters())  # some skip Module.__init__
        untrained = learns and not files and self._settings.get("checkpoint_path", 1) is None
        ours = any(kind.__module__ == "dawn_agent.agent" for kind in type(agent).__mro__)
        return {
            "config": config,
            "weights_hash": weights_hash(agent) if learns else None,
            "code": digest_of(map(file_digest, sorted(Path(inspect.getfile(type(agent))).parent.glob("*.py")))),
            "requires_scene": bool(agent.requires_scene),
            "labels": list(agent.labels) if ours else [UNTRAINED] * untrained,
        }

    def files(self, clip: Clip) -> list[Path]:
        """An agent that asks for all sensors may never use the lidar. Where there is none, one plan tells."""
        files = self._inputs.files(clip)
        if None in files and not self._does_without_lidar:
            if isinstance(crash := self._trajectory(clip), DawnError):
                raise DawnError(
                    f"{self.name} asks for lidar, which the scene {clip.token} does not have, and fails on it: {crash}"
                    "\nSynthetic scenes have none. v2's TransFuser does without under agent.config.latent=True."
                )
            self._does_without_lidar = True
        return [file for file in files if file]

    def adopt_sampling(self, clips: Sequence[Clip]) -> float:
        """Learns the seconds between the agent's poses from a plan. Until a caller asks, only NAVSIM's are taken."""
        for clip in clips[:_TRIES]:
            if not isinstance(trajectory := self._trajectory(clip), DawnError):
                self.interval = self._interval(trajectory, clip)
                break
        return self.interval

    def plan_batches(self, batches: Iterable[Sequence[Clip]]) -> Iterator[list[Planned]]:
        return ([self._planned(clip) for clip in batch] for batch in batches)

    def _planned(self, clip: Clip) -> Planned:
        """A crash is the scene's alone. Another sampling stops the run, since it would spoil every score."""
        if isinstance(trajectory := self._trajectory(clip), DawnError):
            return trajectory
        if (interval := self._interval(trajectory, clip)) != self.interval:
            raise DawnError(
                f"{self.name} gives poses {interval:g} s apart for {clip.token}, and this run takes them "
                f"{self.interval:g} s apart. An agent must keep to one rate."
            )
        return {"plans": np.array(trajectory.poses)}

    def _interval(self, trajectory: Any, clip: Clip) -> float:
        return interval_of(trajectory, f"The plan of {self.name} for {clip.token}")

    def _trajectory(self, clip: Clip) -> Any:
        """The agent's `Trajectory`, or the error that it crashed with."""
        _seed_with(clip.token)
        try:
            scene = [self._inputs.scene(clip)] if self.agent.requires_scene else []
            trajectory = self.agent.compute_trajectory(self._inputs.agent_input(clip), *scene)
            # Built again, so that anything but a trajectory of (P, 3) numbers fails here.
            return self._inputs.devkit.Trajectory(np.asarray(trajectory.poses) * 1.0, trajectory.trajectory_sampling)
        except Exception as error:
            return DawnError(_cause(error))


class _Inputs:
    """A clip as the devkit's classes. Its own loaders would read the whole split again, and open maps."""

    def __init__(self, devkit: Any, sensors: Any, dataset: Dataset) -> None:
        self.devkit, self._sensors, self._dataset = devkit, sensors, dataset
        self._loaded: dict[Path, list[dict[str, Any]]] = {}
        self._maps: tempfile.TemporaryDirectory[str] | None = None

    def _frames(self, clip: Clip) -> list[dict[str, Any]]:
        """All frames of the clip's file, as they are stored. The last file is kept."""
        path = clip.source.path
        if path not in self._loaded:
            contents = load_pickle(path)
            if self._dataset.split.private and not clip.synthetic:
                contents = whole_clips(contents)
            self._loaded = {path: contents["frames"] if isinstance(contents, dict) else contents}
        return self._loaded[path]

    def _history(self, clip: Clip) -> list[tuple[dict[str, Any], list[str]]]:
        """Each frame up to now, oldest first, with the sensors that the agent wants of it."""
        count = HISTORY if clip.synthetic else self._dataset.split.num_history_frames
        frames = self._frames(clip)[clip.frame + 1 - count : clip.frame + 1]
        return [(frame, self._sensors.get_sensors_at_iteration(step)) for step, frame in enumerate(frames)]

    def files(self, clip: Clip) -> list[Path | None]:
        """None stands for a lidar sweep that was never recorded."""
        if not any(vars(self._sensors).values()):
            return []
        files: list[Path | None] = []
        with expecting("a log with sensors", clip.source.path):
            for frame, wanted in self._history(clip):
                cameras = {name.lower(): camera for name, camera in _cameras(frame).items()}
                paths = [frame.get("lidar_path") if n == "lidar_pc" else cameras[n]["data_path"] for n in wanted]
                files += [clip.source.sensors / path if path else None for path in paths]
        return files

    def agent_input(self, clip: Clip) -> Any:
        devkit, root, history = self.devkit, clip.source.sensors, self._history(clip)
        statuses, cameras, lidars = [], [], []
        for (frame, wanted), pose in zip(history, clip.poses(1 - len(history), 0)):
            if status := frame.get("ego_status"):  # a synthetic scene's, which the devkit does not round
                values = [pose, status["ego_velocity"], status["ego_acceleration"], status["driving_command"]]
            else:
                motion = np.array(frame["ego_dynamic_state"], np.float32)
                values = [pose.astype(np.float32), motion[:2], motion[2:], frame["driving_command"]]
            statuses.append(devkit.EgoStatus(*map(np.array, values)))
            cameras.append(devkit.Cameras.from_camera_dict(root, _cameras(frame), wanted))
            sweep = frame.get("lidar_path")
            lidars.append(devkit.Lidar.from_paths(root, Path(sweep), wanted) if sweep else devkit.Lidar())
        return devkit.AgentInput(statuses, cameras, lidars)

    def scene(self, clip: Clip) -> Any:
        """With map, annotations and future, for agents that set `requires_scene`."""
        if self._maps is None:  # nuPlan writes locks and rasters among its maps, so it gets a tree of links
            self._maps = tempfile.TemporaryDirectory(prefix="dawn-maps-")
            self.devkit.NUPLAN_MAPS_ROOT = self._maps.name
            maps = self._dataset.locations.maps_root
            for file in (file for pattern in ("*.json", "[!.]*/*/*") for file in maps.glob(pattern)):
                link = Path(self._maps.name, file.relative_to(maps))
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(file)
        if clip.synthetic:  # this file has already passed our unpickler's allow-list
            return self.devkit.Scene.load_from_disk(clip.source.path, clip.source.sensors, self._sensors)
        past = self._dataset.split.num_history_frames
        frames = self._frames(clip)[clip.frame + 1 - past : clip.frame + 1 + clip.future]
        return self.devkit.Scene.from_scene_dict_list(frames, clip.source.sensors, past, clip.future, self._sensors)


def _cameras(frame: dict[str, Any]) -> dict[str, Any]:
    return frame["cams"] if "cams" in frame else frame["camera_dict"]


def _import_devkit(name: str) -> Any:
    """`navsim.common.dataclasses` of the installed devkit, or else of the one in NAVSIM_DEVKIT_ROOT."""
    if (root := os.environ.get("NAVSIM_DEVKIT_ROOT")) and root not in sys.path:
        sys.path.append(root)
    try:
        return import_module("navsim.common.dataclasses")
    except ImportError as error:
        raise DawnError(
            f"There is no agent {name!r} among ours: {_our_agents()}. Others need a NAVSIM devkit, installed or in "
            f"NAVSIM_DEVKIT_ROOT, with nuplan-devkit ({error})."
        ) from error


def _our_agents() -> str:
    files = (resources.files("navsim_configs") / "agent").iterdir()
    return ", ".join(sorted(file.name.removesuffix(".yaml") for file in files if file.name.endswith(".yaml")))


def _agent_settings(name: str, overrides: Sequence[str], configs: Path, dataset: Dataset) -> dict[str, Any]:
    """The resolved `agent` node. It may refer to the data's folders by NAVSIM's names."""
    first = dataset.clips[0].source
    folders = {key: str(path) for key, path in asdict(dataset.locations).items() if path}
    folders |= dict.fromkeys(("original_sensor_path", "sensor_blobs_path"), str(first.sensors))
    folders["navsim_log_path"] = str(first.path.parent)
    try:
        with initialize_config_dir(str(configs), version_base=None):
            composed = compose(f"agent/{name}", [_with_quoted_path(override) for override in overrides])
        settings: Any = OmegaConf.to_container(OmegaConf.merge(folders, composed).agent, resolve=True)
    except (HydraException, OmegaConfBaseException) as error:
        if isinstance(error, MissingConfigException) and error.missing_cfg_file == f"agent/{name}":
            theirs = listed(sorted(path.stem for path in configs.glob("agent/*.yaml")), 40)
            raise DawnError(f"There is no agent {name!r}. Ours are {_our_agents()}; {configs} has {theirs}.") from None
        raise DawnError(f"Bad option for {name}: {str(error).splitlines()[0]}") from error
    checkpoint = settings.get("checkpoint_path")
    if isinstance(checkpoint, str) and checkpoint.endswith((".ckpt", ".pth", ".pt")) and not os.path.exists(checkpoint):
        raise DawnError(f"There is no checkpoint file {checkpoint}.")
    return settings


def _with_quoted_path(override: str) -> str:
    """Hydra's grammar rejects paths such as `epoch=1-step=2.ckpt`. Other values keep the types that it gives them."""
    key, _, value = override.partition("=")
    if not key.endswith("_path") or value in ("", "null") or value.startswith("["):
        return override
    return f"{key}={QuotedString(os.path.expanduser(unquoted(value)), Quote.single).with_quotes()}"


def _by_contents(value: Any, files: list[str]) -> Any:
    """A config with a digest in place of each file's path. Those paths are added to `files`."""
    if isinstance(value, dict):
        return {str(key): _by_contents(item, files) for key, item in value.items()}
    if isinstance(value, list):
        return [_by_contents(item, files) for item in value]
    if isinstance(value, str) and os.path.isfile(value):
        files.append(value)
        return f"file {file_digest(Path(value))}"
    return value


def _seed_with(text: str) -> None:
    """An agent that samples then gives a scene the same plan in any order, so resuming changes nothing."""
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(zlib.crc32(text.encode()))


def _cause(error: BaseException) -> str:
    return str(error) if isinstance(error, DawnError) else f"{type(error).__name__}: {error}"
