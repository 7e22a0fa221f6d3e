import copy
import math

import pytest
import torch

from dawn_agent.model.config import PRESETS
from dawn_agent.model.dawn import Dawn
from dawn_agent.model.denoiser import Hypothesis
from dawn_agent.model.layers import checkpoint_activations, normalise
from dawn_agent.model.motion import to_states
from dawn_agent.training.losses import Future, joint_loss, planning_loss, world_loss


@pytest.fixture
def future(model, situation):
    trajectory = torch.arange(1, 9)[:, None] * torch.tensor([[[2.5, 0.3, 0.05]], [[1.5, -0.2, -0.05]]])
    latents = normalise(torch.randn(2, 8, *model.config.latent_shape))
    return Future(trajectory, latents, torch.arange(16).view(2, 8) % 3 > 0)


def shifted_modes(trajectory, offsets, logits):
    states = to_states(trajectory)[:, None].repeat(1, len(offsets), 1, 1)
    states[..., 1] += torch.tensor(offsets)[:, None]
    return Hypothesis(states, torch.tensor(logits).expand(len(states), -1))


@pytest.mark.parametrize(
    ("offsets", "expected"),
    [
        ([0.5, 3.5], 0.5**2 / 2 + math.log(2)),  # only the nearest mode regresses; equal logits cost log 2
        ([0.0, 0.1], 0.1**2 / 2 / (1 + math.exp(10))),  # a near tie is not ranked
        ([3.0, 6.0], 2.5),  # nor are modes that all miss
    ],
)
def test_the_planning_loss_has_its_known_value(future, offsets, expected):
    loss = planning_loss(shifted_modes(future.trajectory, offsets, [0.0, 0.0]), future.trajectory, 0.01)
    assert loss.item() == pytest.approx(expected, abs=1e-5)


def test_missing_images_do_not_reach_the_world_loss(model, situation, future):
    def loss_with(where, value):
        latents = future.latents.masked_fill(where[..., None, None], value)
        return world_loss(model.predictor, situation, future._replace(latents=latents)).item()

    usual = world_loss(model.predictor, situation, future).item()
    assert loss_with(~future.present, math.nan) == usual
    assert loss_with(future.present, 0.0) != usual
    assert world_loss(model.predictor, situation, future._replace(present=future.present & False)) == 0


def test_future_frames_reach_only_the_world_loss(model, situation, future):
    def terms(future):
        torch.manual_seed(0)
        return joint_loss(model, situation, model(situation), future, 1.0)

    before, after = terms(future), terms(future._replace(latents=-future.latents))
    assert before["world"] != after["world"]
    assert (before["proposal"], before["refinement"]) == (after["proposal"], after["refinement"])


def gradients(model, situation, future, recompute=False):
    model = copy.deepcopy(model)
    checkpoint_activations(model, recompute)
    torch.manual_seed(0)
    joint_loss(model, situation, model(situation), future, 1.0)["loss"].backward()
    return {name: x.grad for name, x in model.named_parameters() if name.startswith(("predictor", "denoiser"))}


@pytest.mark.parametrize(
    "switches", [{}, {"world_to_action": False}, {"action_to_world": False}, {"use_predictor": False}]
)
def test_every_weight_gets_a_gradient_as_distributed_training_needs(model, situation, future, switches):
    found = gradients(model.switched(rounds=1, **switches), situation, future._replace(present=future.present & False))
    assert [name for name, gradient in found.items() if gradient is None or not gradient.isfinite().all()] == []


def test_activation_checkpointing_changes_no_gradient(model, situation, future):
    model = model.switched(rounds=2)
    torch.testing.assert_close(gradients(model, situation, future, True), gradients(model, situation, future))


def test_joint_training_learns_to_plan_and_to_foresee(situation, future):
    model = Dawn(PRESETS["tiny"].updated({"rounds": 1, "sampler_steps": 2}))
    optimiser = torch.optim.Adam(model.parameters(), 2e-3)
    errors, world = [], []
    for _ in range(50):
        result = model(situation)
        terms = joint_loss(model, situation, result, future, 1.0)
        optimiser.zero_grad()
        terms["loss"].backward()
        optimiser.step()
        errors.append((result.chosen()[:, -1] - future.trajectory)[..., :2].norm(dim=-1).mean().item())
        world.append(terms["world"].item())
    assert min(errors[-5:]) < 0.3 * errors[0]
    assert world[-1] < 0.8 * world[0]
