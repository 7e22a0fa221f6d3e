from dataclasses import replace

import numpy as np
import pytest
import torch

from dawn_agent.checkpoint import model_config
from dawn_agent.config import load_config
from dawn_agent.data.cameras import prepare_image, read_image
from dawn_agent.errors import DawnError
from dawn_agent.model.dawn import random_model
from dawn_agent.training.losses import mode_temperature
from dawn_agent.training.optimisers import orthogonalised
from dawn_agent.training.pretraining import Pretraining, tube_masks
from dawn_agent.training.samples import Batches, Samples
from dawn_agent.training.settings import Settings
from dawn_agent.training.store import FrameStore


@pytest.fixture
def model():
    return random_model(model_config("tiny", {"image_width": 64, "image_height": 32, "patch": 16, "latents": 2}))


def test_the_paper_config_has_the_papers_schedule():
    training = load_config("train", [])["training"]
    settings = Settings.of(training, "stage4")
    assert training["stages"] == [2, 3, 4]
    assert (settings.epochs, settings.weight_decay) == (150, 0.04)
    assert [settings.lr_at(x) for x in (0, 8 / 150, 1)] == pytest.approx([5e-5, 1e-4, 0], rel=1e-3)
    assert [settings.momentum_at(x) for x in (0, 1)] == pytest.approx([0.996, 0.999])
    assert settings.temperature_at(0.5) == pytest.approx(mode_temperature(75), rel=0.01)


@pytest.mark.parametrize("neighbours", [1, 4])
def test_an_epoch_visits_every_scene_once_in_a_new_order(data, neighbours):
    batches = Batches(Samples.of_scenes(data.train, 6, 4), np.empty, 16, neighbours, seed=0)
    first, second = np.concatenate([batches.rows(number) for number in range(5)]).reshape(2, 40)
    assert sorted(first) == sorted(second) == list(range(40))
    assert first.tolist() != second.tolist()
    assert ((np.diff(first) == 1).mean() > 0.6) == (neighbours == 4)


def test_a_batch_holds_each_frame_once_and_in_its_place(data):
    samples = Samples.of_scenes(data.train, 6, 8)
    batch = samples.batch(np.array([5, 6]), lambda number: np.array(int(samples.files[number].stem)))
    assert len(batch["frames"]) == 11
    assert batch["frames"][batch["index"]][1, :10].tolist() == list(range(6, 16))
    assert batch["present"][1].tolist() == [True] * 10 + [False] * 2
    with pytest.raises(DawnError, match="needs 8 future poses"):
        Samples.of_scenes(data.train, 8, 8)


def test_video_frames_sort_by_their_numbers(data, tmp_path):
    samples = Samples.of_videos(data.val[0].folder)
    assert [samples.files[number].stem for number in samples.frames[8]] == ["8", "9", "10", "11"]
    with pytest.raises(DawnError, match="No folder under"):
        Samples.of_videos(tmp_path / "absent")


def test_the_store_encodes_a_frame_once_for_each_set_of_weights(data, machine, model):
    files = [data.train[0].image(offset) for offset in (0, 4, 0)]
    store = FrameStore(files, model.config.image_size, machine)
    assert store.fill(model, machine) == 2
    pixels = torch.from_numpy(prepare_image(read_image(files[1]), model.config.image_size))
    assert np.abs(store.latents(1) - model.encode(pixels).detach().numpy()).max() < 5e-3
    with torch.no_grad():
        model.denoiser.role_queries.add_(1)
        assert FrameStore(files, model.config.image_size, machine).fill(model, machine) == 0
        next(machine.cache_dir.rglob("*.bin")).write_bytes(b"damaged")
        assert store.fill(model, machine) == 1
        assert store.fill(model, replace(machine, precision="bf16")) == 2
        model.resampler[1].queries.add_(1)
        assert store.fill(model, machine) == 2


def test_hidden_pixels_never_reach_the_student(model):
    torch.manual_seed(0)
    shown, hidden = tube_masks(1, model.config.token_grid, 0.75, torch.device("cpu"))
    assert sorted([*shown[0].tolist(), *hidden[0].tolist()]) == list(range(32))
    assert len({token % 8 for token in shown[0].tolist()}) == 2
    clip = torch.randint(0, 256, (1, 4, 32, 64, 3), dtype=torch.uint8)
    other = clip.clone()
    for token in hidden[0].tolist():
        other[0, token // 8, token % 8 // 4 * 16 :, token % 4 * 16 :][:16, :16] = 0
    assert torch.equal(model.encoder(clip, shown), model.encoder(other, shown))


def test_the_teacher_is_a_moving_average(model):
    stage = Pretraining(model, Settings.of(load_config("train", [])["training"], "stage1"))
    with torch.no_grad():
        model.encoder.norm.bias.add_(1)
    stage.after_step(0.0)
    assert stage.teacher.norm.bias.tolist() == pytest.approx([0.004] * 64)


@pytest.mark.parametrize("shape", [(2, 16, 48), (2, 48, 16)])
def test_muon_evens_out_singular_values(shape):
    torch.manual_seed(0)
    values = torch.linalg.svdvals(orthogonalised(torch.randn(shape) * torch.logspace(-1, 0, shape[2])))
    assert 0.6 < values.min() < values.max() < 1.25
