import numpy as np
import pytest
import torch
from PIL import Image

from dawn_agent.data.observation import Observation
from dawn_agent.model.config import PRESETS
from dawn_agent.model.dawn import Situation, random_model


@pytest.fixture(scope="session")
def model():
    """Tiny, with no zeroed layer, and built as the paper's: linear patches, residual rounds, every mode imagined."""
    changes = {"patch": 16, "stem": 0, "merge_patches": False, "residual_refinement": True, "imagined_modes": 6}
    return random_model(PRESETS["tiny"].updated(changes))


@pytest.fixture(scope="session")
def images():
    """Twelve different camera images: blocks of colour, since pixel noise averages out to one grey."""
    blocks = np.random.default_rng(0).integers(0, 256, (12, 3, 4, 3), dtype=np.uint8)
    return blocks.repeat(90, 1).repeat(120, 2)


@pytest.fixture
def image_files(images, tmp_path):
    paths = [tmp_path / f"frame{index}.jpg" for index in range(len(images))]
    for path, image in zip(paths, images):
        Image.fromarray(image).save(path)
    return paths


@pytest.fixture(scope="session")
def observe():
    """A scene of steady driving with the given frames."""

    def observation(frames, speed=6.0):
        history = np.outer([-1.5, -1.0, -0.5, 0.0], [speed, 0.1, 0.02])
        return Observation(frames, history, np.array([speed, 0.1]), np.array([0.3, 0.0]), np.array([0, 1, 0, 0]))

    return observation


@pytest.fixture
def situation(model):
    """Two scenes."""
    torch.manual_seed(0)
    history = torch.tensor([-3.0, -2, -1, 0])[:, None] * torch.tensor([[[3, 0.1, 0.02]], [[1, 0, -0.05]]])
    status = torch.tensor([[0, 1, 0, 0, 6, 0.1, 0.3, 0], [0, 0, 0, 1, 2, 0, -1, 0.2]])
    return Situation(torch.randn(2, 4, *model.config.latent_shape), history, status)
