"""The links between world and action. The weights have no zeroed layer, so a broken link would show."""

import math

import pytest
import torch

from dawn_agent.model.dawn import random_model
from dawn_agent.model.motion import from_origin, to_actions, to_states, to_trajectory

STRAIGHT = torch.arange(1, 9)[:, None] * torch.tensor([3.0, 0, 0]).expand(2, 1, 3)
SWERVE = torch.arange(1, 9)[:, None] * torch.tensor([2.0, 0.5, 0.1]).expand(2, 1, 3)


@pytest.fixture(autouse=True)
def _without_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(autouse=True)
def _another_image_moves_the_plan(_without_gradients, model, situation, images):
    latents = model.encode(torch.from_numpy(images[:8, :128, :256].copy())).unflatten(0, (2, 4))
    first, second = (plan(model, situation._replace(latents=x)) for x in (latents, latents.flip(0)))
    assert gap(first, second) > 1e-2


def plan(model, situation):
    return model(situation, model.noise(2, torch.Generator().manual_seed(0))).states[:, -1]


def gap(first, second):
    return (first - second).abs().max().item()


@pytest.mark.parametrize("changed", ["latents", "actions"])
def test_the_predictor_is_causal(model, situation, changed):
    inputs = {"latents": torch.randn(2, 11, *model.config.latent_shape), "actions": torch.randn(2, 11, 3)}
    before = model.predictor(**inputs, status=situation.status)
    inputs[changed][:, 6] = torch.randn_like(inputs[changed][:, 6])
    after = model.predictor(**inputs, status=situation.status)
    assert gap(before[:, :6], after[:, :6]) == 0
    assert all(gap(before[:, step], after[:, step]) > 1e-4 for step in range(6, 11))


def test_a_changed_plan_changes_the_future_unless_that_link_is_cut(model, situation):
    def effect(model):
        return gap(*(model(situation, initial=initial).futures for initial in (STRAIGHT, SWERVE)))

    assert effect(model) > 1e-2
    assert effect(model.switched(action_to_world=False)) == 0


def test_a_changed_future_changes_the_plan_unless_that_link_is_cut(model, situation):
    def effect(model):
        before = plan(model, situation)
        with model.predictor.latents_out.register_forward_hook(lambda _, __, output: output.flip(-1)):
            return gap(before, plan(model, situation))

    assert effect(model) > 1e-2
    assert effect(model.switched(world_to_action=False)) == 0


def test_planning_in_place_equals_the_loop_that_training_differentiates(model, situation):
    noise = model.noise(2)
    with torch.enable_grad():
        trained = model(situation, noise, world_gradient=True)
    assert trained.futures.requires_grad
    assert all(gap(first, second) < 1e-4 for first, second in zip(model(situation, noise), trained))


def test_each_round_imagines_the_plan_that_it_starts_from(model, situation):
    result = model(situation)
    expected = model.imagine(model.predictor.observe(*situation), result.chosen()[:, :-1])
    assert gap(result.futures, expected) < 1e-4
    assert gap(result.futures[:, 0], result.futures[:, 1]) > 1e-3


@pytest.mark.parametrize(
    ("switches", "rounds"),
    [
        ({"rounds": 1}, 1),
        ({"rounds": 6}, 6),
        ({"interaction": False}, 1),
        ({"use_predictor": False}, 0),
        ({"rollout_steps": 0}, 0),
    ],
)
def test_switches_set_the_number_of_rounds(model, situation, switches, rounds):
    noise = model.noise(2)
    usual, switched = model(situation, noise).states, model.switched(**switches)(situation, noise).states
    assert switched.shape[1] == 1 + rounds
    assert torch.equal(switched[:, :5], usual[:, : 1 + rounds])
    assert model.predictor is not None


def test_a_shorter_rollout_is_the_start_of_the_long_one(model, situation):
    long, short = (model.switched(rollout_steps=steps)(situation, initial=SWERVE) for steps in (8, 2))
    assert torch.equal(short.futures[:, 0], long.futures[:, 0, :2])
    assert gap(short.states, long.states) > 1e-3


@pytest.mark.parametrize(
    "changes",
    [
        {"future_steps": 12, "rollout_steps": 12},
        {"poses": 6},
        {"latents": 64},
        {"use_resampler": False, "image_width": 64, "image_height": 64},
        {"resampler": {"width": 32}, "predict_change": False, "cruise_prior": False},
    ],
)
def test_other_shapes_of_model_plan(model, situation, changes):
    config = model.config.updated({"rounds": 1, **changes})
    model = random_model(config)
    frames = torch.randint(256, (2, 4, config.image_height, config.image_width, 3), dtype=torch.uint8)
    result = model(situation._replace(latents=model.encode(frames)))
    assert result.chosen().shape == (2, 2, config.poses, 3)
    assert result.futures.shape == (2, 1, config.rollout_steps, *config.latent_shape)
    assert result.states.isfinite().all()


def test_every_step_of_an_arc_is_the_same_action():
    yaw = torch.arange(1, 9) * 0.5  # passes π
    arc = torch.stack([10 * yaw.sin(), 10 * (1 - yaw.cos()), yaw], -1)
    actions = to_actions(from_origin(to_trajectory(to_states(arc))))
    assert gap(actions, torch.tensor([10 * math.sin(0.5), 10 * (1 - math.cos(0.5)), 0.5])) < 1e-5


def test_speed_survives_the_status_embedding(model):
    slow, fast = model.denoiser.status_in(torch.tensor([[0, 1, 0, 0, speed, 0, 0, 0] for speed in (2.0, 20.0)]))
    assert gap(slow, fast) > 0.1
