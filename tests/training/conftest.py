from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from dawn_agent.cli import main
from dawn_agent.data.observation import Observation
from dawn_agent.model.ranker import SUB_SCORES
from dawn_agent.training.command import read_options, recipe_of
from dawn_agent.training.data import TrainingData
from dawn_agent.training.processes import Machine, launch

SMALL = [
    "model=tiny",
    "model.image_width=64",
    "model.image_height=32",
    "model.patch=16",
    "model.latents=2",
    "model.rounds=2",
    "model.sampler_steps=2",
    "model.future_steps=4",
    "model.rollout_steps=4",
    *(f"model.{name}.depth=1" for name in ("predictor", "denoiser")),
    "training.common.max_steps=4",
    *(f"training.stage{n}.{x}" for n in range(1, 6) for x in ("batch_size=4", "epochs=1000", "validations=2")),
]


@dataclass(frozen=True)
class Sketch:
    """A scene from no dataset: the edge of a bright band shows how far to the side the car will drift."""

    folder: Path
    frame: int
    drift: np.ndarray
    future: int = 6

    @property
    def token(self):
        return f"{self.folder.name}-{self.frame}"

    def image(self, offset):
        return self.folder / f"{self.frame + offset}.png"

    def poses(self, first, last):
        return np.outer(np.arange(first, last + 1), [2.0, 0.5 * self.drift[self.frame], 0.0])

    def observation(self):
        history = np.outer([-3, -2, -1, 0], [2.0, 0, 0])
        return Observation([self.image(n) for n in range(-3, 1)], history, [4.0, 0], [0.0, 0], [0, 1, 0, 0])


def sketches(folder, count, seed):
    folder.mkdir()
    drift = np.sin(0.45 * np.arange(count + 9) + seed)
    for frame, side in enumerate(drift):
        pixels = np.full((32, 64, 3), 40, np.uint8)
        pixels[:, : round(32 - 30 * side)] = 220
        Image.fromarray(pixels).save(folder / f"{frame}.png")
    return [Sketch(folder, frame, drift) for frame in range(3, count + 3)]


@pytest.fixture
def data(tmp_path):
    """Six-pose scenes, judged by how near the last pose is."""
    train, val = sketches(tmp_path / "train", 40, 0), sketches(tmp_path / "val", 8, 1)
    ends = {scene.token: scene.poses(6, 6)[0, :2] for scene in train + val}

    def nearness(token, plans):
        return np.exp(-np.linalg.norm(plans[:, -1, :2] - ends[token], axis=-1))

    def judge(tokens, plans):
        return np.array([nearness(token, plan[None])[0] for token, plan in zip(tokens, plans)])

    def sub_scores(token, plans, protocol):
        return dict.fromkeys([*SUB_SCORES[protocol], "score"], nearness(token, plans))

    return TrainingData(train, val, judge, ("sketch",), sub_scores)


@pytest.fixture
def machine(tmp_path):
    return Machine(launch("cpu"), tmp_path / "cache", save_minutes=0)


@pytest.fixture
def recipe(tmp_path):
    def make(*overrides, name="run"):
        return recipe_of(
            read_options("train", [*SMALL, "model.poses=6", f"output_dir={tmp_path / name}", *overrides])[0]
        )

    return make


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def town(tmp_path_factory):
    root = tmp_path_factory.mktemp("town")
    sizes = ["train_scenes=90", "val_scenes=6", "test_scenes=12", "two_stage_scenes=0"]
    assert main(["town", "seed=3", f"output_dir={root}", *sizes]) == 0
    return root


@pytest.fixture(scope="session")
def on_town(town, tmp_path_factory):
    """Options of `dawn train` for a few steps of a small model."""
    cache = tmp_path_factory.mktemp("cache")
    return [*SMALL, f"data_root={town}", f"cache_dir={cache}", "train_test_split=town_train", "val_split=town_val"]
