import json
import os
from dataclasses import asdict
from importlib import resources

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import save_file

from dawn_agent import DawnError, Planner, checkpoint
from dawn_agent.checkpoint import METADATA_KEY, describe, load_checkpoint, model_config, save_checkpoint, weights_hash
from dawn_agent.model.config import PRESETS
from dawn_agent.model.dawn import Dawn
from dawn_agent.model.resampler import ResamplerDecoder


@pytest.fixture
def saved(model, tmp_path):
    save_checkpoint(tmp_path / "tiny.safetensors", model, ["town"])
    return tmp_path / "tiny.safetensors"


@pytest.fixture
def lightning_state(model):
    description = torch.tensor(list(describe(model.config, ["town"]).encode()), dtype=torch.uint8)
    return {"agent.description": description, **model.state_dict(prefix="agent.model.")}


def test_a_saved_planner_plans_the_same(model, saved, images, observe):
    loaded, scene = Planner.load(saved, "cpu"), vars(observe(images[:4]))
    assert np.array_equal(loaded.plan(**scene).modes, Planner(model, "cpu").plan(**scene).modes)
    assert loaded.info["labels"] == ["town"]
    assert saved.stat().st_size < 10e6
    assert list(saved.parent.iterdir()) == [saved]


def test_switches_apply_on_load_and_are_saved(saved):
    Planner.load(saved, rounds=2, use_predictor=False, rollout_steps=None).save(saved)
    config = Planner.load(saved).config
    assert (config.rounds, config.use_predictor, config.rollout_steps) == (2, False, 8)
    with pytest.raises(DawnError, match="no World Predictor"):
        Planner.load(saved, use_predictor=True)


@pytest.mark.parametrize(
    ("switches", "message"),
    [
        ({"latents": 64}, "cannot be switched"),
        ({"rounds": -1}, "rounds cannot be -1"),
        ({"world_to_action": "no"}, "must be of type bool"),
        ({"rollout_steps": 9}, "exceeds future_steps=8"),
    ],
)
def test_bad_switches_are_named(saved, switches, message):
    with pytest.raises(DawnError, match=message):
        Planner.load(saved, **switches)


def test_a_mismatch_is_listed(model, saved):
    weights = {**model.state_dict(), "extra": torch.ones(1), "encoder.norm.weight": torch.ones(3)}
    weights["encoder.norm.bias"] = weights["encoder.norm.bias"] * torch.nan
    del weights["encoder.patch_bias"]
    save_file(weights, saved, {METADATA_KEY: describe(model.config, [])})
    with pytest.raises(DawnError) as caught:
        load_checkpoint(saved)
    for part in ("1 missing: encoder.patch_bias", "1 unexpected: extra", "is (3,), not (", "NaN or infinity: encoder"):
        assert part in str(caught.value)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        (None, "does not carry a model config"),
        ({METADATA_KEY: json.dumps({"format_version": 99})}, "needs a newer dawn-agent"),
        ({METADATA_KEY: "[1"}, "Cannot use the config"),
    ],
)
def test_foreign_files_are_refused(model, saved, metadata, message):
    save_file(model.state_dict(), saved, metadata)
    with pytest.raises(DawnError, match=message):
        load_checkpoint(saved)


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.999])
@pytest.mark.parametrize("lightning", [False, True])
def test_a_truncated_file_is_named(saved, lightning_state, lightning, kept):
    if lightning:
        torch.save({"state_dict": lightning_state}, saved)
    os.truncate(saved, int(kept * saved.stat().st_size))
    with pytest.raises(DawnError, match=r"tiny\.safetensors is .*damaged"):
        load_checkpoint(saved)


def test_absent_checkpoints_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "DEMO", tmp_path / "demo.safetensors")
    for path, message in ((None, "without weights"), (tmp_path / "gone", "no checkpoint file"), ("demo", "lacks")):
        with pytest.raises(DawnError, match=message):
            load_checkpoint(path)


def test_a_lightning_file_loads_without_running_its_pickle(model, lightning_state, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = tmp_path / "epoch=1-step=2.ckpt"
    extras = {"callbacks": {"best": torch.tensor(0.5), "folder": tmp_path, "lr": np.float64(1)}, "x": MakesFolder()}
    torch.save({"state_dict": lightning_state, **extras}, path)
    loaded, labels = load_checkpoint(path)
    assert (weights_hash(loaded), loaded.config, labels) == (weights_hash(model), model.config, ("town",))
    assert not (tmp_path / "ran").exists()


def test_the_yaml_offers_every_option_and_changes_none():
    options = yaml.safe_load((resources.files("navsim_configs") / "model" / "paper.yaml").read_text())
    assert model_config(options.pop("preset"), options) == PRESETS["paper"]
    assert options.keys() == asdict(PRESETS["paper"]).keys()


def test_the_paper_preset_has_the_releases_sizes():
    with torch.device("meta"):
        parts = [*Dawn(PRESETS["paper"]).children(), ResamplerDecoder(PRESETS["paper"])]
    millions = [sum(weight.numel() for weight in part.parameters()) / 1e6 for part in parts]
    assert millions == pytest.approx([304, 101, 22, 48, 101], abs=1)
