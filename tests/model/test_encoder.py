import numpy as np
import pytest
import torch
from torch.nn import functional as F

from dawn_agent import DawnError
from dawn_agent.data.cameras import prepare_image, read_image
from dawn_agent.model.config import PRESETS
from dawn_agent.model.encoder import Encoder, standardise
from dawn_agent.model.resampler import ResamplerDecoder
from dawn_agent.vjepa import PUBLIC_WEIGHTS, load_vjepa


@pytest.fixture(autouse=True)
def _without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def oracle_class():
    return pytest.importorskip("transformers", minversion="4.53").VJEPA2Model


@pytest.fixture(scope="module")
def small_pair(oracle_class, tmp_path_factory):
    """A small random V-JEPA 2 from transformers, and ours loaded from its folder."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "num_attention_heads": 2, "num_hidden_layers": 3, "mlp_ratio": 2}
    oracle = oracle_class(oracle_class.config_class(crop_size=64, pred_num_hidden_layers=1, **sizes)).eval()
    for weight in oracle.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    folder = tmp_path_factory.mktemp("vjepa")
    oracle.save_pretrained(folder)
    ours = Encoder(
        PRESETS["tiny"].updated(
            {"encoder": {"width": 64, "heads": 2, "depth": 3, "mlp_ratio": 2}, "patch": 16, "stem": 0}
        )
    )
    load_vjepa(ours, folder)
    return oracle, ours, folder


@pytest.fixture(scope="module")
def public_encoder():
    with torch.device("meta"):
        encoder = Encoder(PRESETS["paper"])
    load_vjepa(encoder)
    return encoder


@pytest.mark.parametrize("paired", [False, True])
def test_a_square_clip_is_encoded_as_transformers_does(small_pair, paired):
    oracle, ours, _ = small_pair
    clip = torch.randint(256, (2, 4, 64, 64, 3), dtype=torch.uint8)
    video = standardise(clip).repeat_interleave(1 if paired else 2, 1)
    torch.testing.assert_close(ours(clip, paired=paired), oracle.get_vision_features(video), atol=1e-4, rtol=0)


def test_weights_of_another_size_are_refused(small_pair):
    with pytest.raises(DawnError, match=r"unexpected: blocks\.2\."):
        load_vjepa(Encoder(PRESETS["tiny"].updated({"encoder": {"depth": 2}, "patch": 16, "stem": 0})), small_pair[2])


def test_kept_tokens_keep_their_positions_and_see_no_others(model):
    patch = model.config.patch
    clip = torch.randint(256, (2, 2, 2 * patch, 4 * patch, 3), dtype=torch.uint8)
    shuffled = torch.stack([torch.randperm(16), torch.randperm(16)])
    torch.testing.assert_close(
        model.encoder(clip, shuffled), model.encoder(clip).take_along_dim(shuffled[..., None], 1)
    )
    first_frame = torch.arange(8).expand(2, -1)
    torch.testing.assert_close(model.encoder(clip, first_frame), model.encoder(clip[:, :1]))


def test_the_decoder_gives_a_token_for_every_patch(model, situation):
    rows, columns = model.config.token_grid
    tokens = ResamplerDecoder(model.config)(situation.latents[0])
    assert tokens.shape == (4, rows * columns, model.config.encoder.width)


@pytest.mark.parametrize(
    ("shape", "size", "crop"),
    [
        ((1080, 1920), (512, 256), np.s_[28:-28]),
        ((270, 480), (256, 128), np.s_[7:-7]),
        ((270, 480), (512, 256), np.s_[7:-7]),
        ((900, 1600), (512, 256), np.s_[23:-23]),
        ((1080, 1920), (256, 256), np.s_[:, 231:-231]),
    ],
)
def test_images_are_cropped_and_resized_without_antialiasing(shape, size, crop):
    image = np.random.default_rng(0).integers(0, 256, (*shape, 3), dtype=np.uint8)
    channels_first = torch.from_numpy(image[crop]).permute(2, 0, 1)[None].double()
    expected = F.interpolate(channels_first, size[::-1], mode="bilinear")[0].permute(1, 2, 0).numpy()
    assert np.abs(prepare_image(image, size) - expected).max() < 0.501


@pytest.mark.slow
def test_public_weights_give_the_releases_tokens_on_a_wide_image(shared, public_encoder):
    folder = shared / "navtest_frames"
    tokens = public_encoder(torch.tensor(read_image(folder / "encoder_input.png"))[None, None])[0]
    expected = torch.from_numpy(np.load(folder / "encoder_tokens.npy")).float()
    least = F.cosine_similarity(tokens, expected).min()
    print(f"least cosine {least:.7f}")
    assert least >= 0.999


@pytest.mark.slow
def test_public_weights_match_transformers_on_a_square_image(images, oracle_class, public_encoder):
    clip = torch.from_numpy(prepare_image(images[0], (256, 256)))[None, None]
    expected = oracle_class.from_pretrained(PUBLIC_WEIGHTS).get_vision_features(standardise(clip))
    least = F.cosine_similarity(public_encoder(clip), expected, dim=-1).min()
    print(f"least cosine {least:.7f}")
    assert least >= 0.99999
