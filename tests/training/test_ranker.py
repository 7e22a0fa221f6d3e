import json
from dataclasses import replace

import numpy as np
import torch

from dawn_agent import Planner
from dawn_agent.checkpoint import model_config
from dawn_agent.model.dawn import Situation, random_model
from dawn_agent.model.motion import from_actions, from_origin, to_actions
from dawn_agent.model.ranker import OUTPUTS, SUB_SCORES, expected_merit, merit
from dawn_agent.scoring.protocols import V1, V2
from dawn_agent.training.recipe import train_dawn
from dawn_agent.training.variations import with_variations


def arc(stride, radius=30.0):
    yaw = torch.arange(1, 9) * stride / radius
    return torch.stack([radius * yaw.sin(), radius * (1 - yaw.cos()), yaw], -1)


def test_sub_scores_are_combined_as_the_scorer_combines_them():
    logits = torch.randn(20, len(OUTPUTS), generator=torch.Generator().manual_seed(0))
    predicted = dict(zip(OUTPUTS, logits.sigmoid().T))
    scores = [x.score({column: predicted[x.name, column] for column in SUB_SCORES[x.name]}) for x in (V1, V2)]
    torch.testing.assert_close(expected_merit(logits), merit(*scores))


def test_steps_lead_back_to_their_trajectory():
    plans = torch.rand(5, 8, 3, generator=torch.Generator().manual_seed(0)) * 2 - 1
    torch.testing.assert_close(from_actions(to_actions(from_origin(plans))), plans)


def test_variations_spread_round_a_plan_and_head_where_they_go():
    torch.manual_seed(0)
    first, *rest = with_variations(arc(4.0), 500)
    assert torch.equal(first, arc(4.0))
    ends = torch.stack(rest)[:, -1, :2]
    assert (ends.mean(0) - first[-1, :2]).norm() < 0.5
    assert ends.std(0).min() > 1
    ahead, aside, turn = to_actions(from_origin(torch.stack(rest))).unbind(-1)
    assert (torch.atan2(aside, ahead) - turn / 2).abs().max() < 0.01  # a chord halves the turn of its arc


def test_variations_of_standing_still_neither_reverse_nor_spin():
    torch.manual_seed(0)
    ahead, _, turn = to_actions(from_origin(with_variations(arc(0.0), 500))).unbind(-1)
    assert ahead.min() > -1e-5
    assert ahead.max() > 0.5
    assert turn[ahead < 1e-5].abs().max() < 1e-5


def test_a_verdict_depends_on_its_own_plan_and_future_and_on_no_other():
    torch.manual_seed(0)
    model = random_model(model_config("tiny", {"ranker": True}))
    situation = Situation(torch.randn(1, 4, 8, 64), torch.randn(1, 4, 3), torch.randn(1, 8))
    plans = with_variations(torch.stack([arc(2.0), arc(4.0)])[None], 1)
    verdicts = model.verdicts(situation, plans)
    torch.testing.assert_close(model.verdicts(situation, plans[:, 1:, :1]), verdicts[:, 1:, :1])
    assert not torch.allclose(verdicts[:, :, 0], verdicts[:, :, 1])
    assert not torch.allclose(model.switched(action_to_world=False).verdicts(situation, plans), verdicts)


def test_it_learns_a_choice_that_only_the_image_shows(recipe, data, machine):
    """Progress here is going to the side that the band shows, and the planner's six modes fan out blindly."""
    side = {scene.token: np.sign(scene.poses(6, 6)[0, 1]) for scene in [*data.train, *data.val]}

    def sub_scores(token, plans, protocol):
        progress = 1 / (1 + np.exp(-side[token] * (plans[:, -1, 1] - plans[:, -1, 1].mean())))
        perfect = dict.fromkeys(SUB_SCORES[protocol], np.ones(len(plans)))
        return {**perfect, "ego_progress": progress, "score": progress}

    run = recipe("training.stage5.max_steps=150", "training.stage5.batch_size=8")
    changes = {name: value for name, value in run.model.items() if name != "preset"}
    model, start = random_model(model_config("tiny", changes)), run.output_dir.with_name("start.safetensors")
    with torch.no_grad():
        model.denoiser.head.regress[-1].weight[1] *= 10
    Planner(model, "cpu").save(start)
    path = train_dawn(replace(run, checkpoint_path=start), [5], replace(data, sub_scores=sub_scores), machine)
    record = json.loads(path.with_suffix(".json").read_text())
    figures = max(record["validations"], key=lambda figures: figures["ranked_score"])
    confident, ranked, best = (figures[f"{name}_score"] for name in ("confident", "ranked", "best"))
    assert best - confident > 0.1
    assert ranked - confident > 0.6 * (best - confident)
