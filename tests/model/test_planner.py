import json
from dataclasses import asdict, astuple, replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from dawn_agent import DawnError, Planner
from dawn_agent.data.cameras import prepare_image, read_image
from dawn_agent.inputs import ego_arrays
from dawn_agent.model.layers import normalise
from dawn_agent.model.motion import from_origin, to_actions, to_trajectory


@pytest.fixture
def planner(model):
    return Planner(model.switched(rounds=2), "cpu")


def same(first, second):
    return all(np.array_equal(a, b) for a, b in zip(astuple(first), astuple(second)))


@torch.no_grad()
def plain_modes(model, observation):
    """DAWN with nothing kept: real tubelets, the whole sequence for each step, and the context for each round."""
    history, status = (torch.from_numpy(x)[None] for x in ego_arrays(observation))
    pixels = torch.from_numpy(np.stack([prepare_image(x, model.config.image_size) for x in observation.frames]))
    latents = normalise(model.resampler(model.encoder(torch.stack([pixels, pixels], 1), paired=True)))[None]
    denoiser, noise = model.denoiser, model.noise(1, torch.Generator().manual_seed(0))
    states, _ = denoiser.propose(denoiser.observe(latents, status), noise, model.config.sampler_steps)
    for _ in range(model.config.rounds):
        futures = []
        for mode in to_trajectory(states).unbind(1):
            actions, world = torch.cat([to_actions(history), to_actions(from_origin(mode))], 1), latents
            for known in range(4, 12):
                world = torch.cat([world, model.predictor(world, actions[:, :known], status)[:, -1:]], 1)
            futures.append(world[:, 4:])
        context = denoiser.foresee(denoiser.observe(latents, status), torch.stack(futures, 1), torch.arange(6)[None])
        states, _ = denoiser.refine(context, states)
    return to_trajectory(states)[0].numpy()


def test_batched_plans_from_reused_frames_equal_the_plain_computation(model, images, observe):
    scenes = [observe(images[start : start + 4]) for start in range(3)]
    planner = Planner(model, "cpu", "fp32")
    (plans,) = planner.plan_batches([scenes])
    assert planner.frames.encoded == 6
    assert np.abs(plans[1].modes - plans[2].modes).max() > 1e-2
    assert np.abs(plans[2].modes - plain_modes(model, scenes[2])).max() < 1e-3


@pytest.mark.slow
def test_the_papers_model_with_reuse_equals_the_plain_computation(images, observe):
    planner, scene = Planner.untrained("paper", "cpu", "fp32"), observe(images[:4])
    first, reused = (planner.plan(**vars(scene)) for _ in range(2))
    assert same(first, reused)
    assert np.abs(planner.plan(**vars(observe(images[[3, 2, 1, 0]]))).modes - reused.modes).max() > 1e-3
    difference = np.abs(reused.modes - plain_modes(planner.model, scene)).max()
    print(f"{1e3 * difference:.4f} mm")
    assert difference < 1e-3


def test_a_plan_describes_itself(planner, images, observe):
    plan = planner.plan(**vars(observe(images[:4])), futures=True)
    assert (plan.modes.shape, plan.rounds.shape) == ((6, 8, 3), (3, 8, 3))
    assert plan.futures.shape == (2, 8, *planner.latents(images[0]).shape)
    assert plan.confidences.sum() == pytest.approx(1)
    np.testing.assert_allclose(plan.trajectory, plan.modes[plan.confidences.argmax()], atol=1e-6)
    assert np.array_equal(plan.trajectory, plan.rounds[-1])


def test_no_future_frame_reaches_a_plan(planner, images, observe):
    """Later scenes of a log show this scene's future, and they share its batch and the reuse cache."""

    def plans(log):
        planner.frames.clear()
        return next(planner.plan_batches([[observe(log[start : start + 4]) for start in (2, 1, 0)]]))

    before, after = plans(images), plans([*images[:4], *images[8:]])
    assert np.abs(before[1].modes - after[1].modes).max() > 1e-3
    assert same(before[2], after[2])


def test_plans_do_not_depend_on_what_is_cached(model, planner, image_files, observe):
    batches = [[observe(image_files[start : start + 4]) for start in starts] for starts in ((0, 1, 2), (3, 4, 7))]
    _, unbroken = planner.plan_batches(batches)
    assert planner.frames.encoded == 11
    frame_bytes = 4 * np.prod(model.config.latent_shape)
    forgetful = Planner(planner.model, "cpu", reuse_bytes=int(2 * frame_bytes))
    for other in (planner, Planner(planner.model, "cpu"), forgetful):
        assert all(map(same, next(other.plan_batches(batches[1:])), unbroken))
    assert len(forgetful.frames) == 2


def test_reuse_follows_content_not_names_or_buffers(planner, images, image_files):
    buffer = images[0].copy()
    first = planner.latents(buffer)
    buffer[:] = images[1]
    assert not np.array_equal(planner.latents(buffer), first)
    assert not np.array_equal(planner.latents(buffer.reshape(480, 270, 3)), planner.latents(buffer))
    from_file = planner.latents(image_files[0])
    assert np.array_equal(from_file, planner.latents(read_image(image_files[0])))
    image_files[0].write_bytes(image_files[1].read_bytes())
    assert not np.array_equal(planner.latents(image_files[0]), from_file)


def test_a_bad_image_fails_its_own_scene_only(planner, image_files, observe):
    batch = [observe(image_files[start : start + 4]) for start in (0, 4, 8)]
    (whole,) = planner.plan_batches([batch])
    image_files[1].unlink()
    image_files[9].write_bytes(image_files[9].read_bytes()[:2000])
    (missing, plan, truncated), only_failures, empty = planner.plan_batches([batch, batch[:1], []])
    assert same(plan, whole[1])
    for error, name in ((missing, "frame1.jpg"), (truncated, "frame9.jpg"), (only_failures[0], "frame1.jpg")):
        assert isinstance(error, DawnError)
        assert name in str(error)
    assert empty == []


def test_the_seed_alone_decides_the_noise(planner, images, observe):
    scene = vars(observe(images[:4]))
    first = planner.plan(**scene)
    torch.manual_seed(123)
    assert same(first, planner.plan(**scene))
    assert not same(first, Planner(planner.model, "cpu", seed=1).plan(**scene))


def test_all_four_commands_plan(planner, images, observe):
    plans = [planner.plan(**vars(replace(observe(images[:4]), command=command))) for command in np.eye(4, dtype=int)]
    assert len({plan.trajectory.tobytes() for plan in plans}) == 4


def test_a_given_trajectory_is_refined(planner, images, observe):
    scene, initial = vars(observe(images[:4])), np.outer(np.arange(1, 9), [2, 0.2, 0.05])
    plan = planner.plan(**scene, initial=initial)
    np.testing.assert_allclose(plan.rounds[0], initial, atol=1e-5)
    assert np.abs(plan.trajectory - initial).max() > 1e-2
    with pytest.raises(DawnError, match="no round"):
        Planner(planner.model.switched(rounds=0), "cpu").plan(**scene, initial=initial)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("frames", np.zeros((3, 8, 8, 3), np.uint8), "4 images"),
        ("frames", None, "4 images"),
        ("frames", np.zeros((4, 8, 8, 3)), "RGB uint8"),
        ("frames", np.zeros((4, 3, 8, 8), np.uint8), "RGB uint8"),
        ("history", np.zeros((4, 2)), r"history must have shape \(4, 3\)"),
        ("history", np.outer(np.arange(4), [-3, 0, 0]), "oldest first"),
        ("velocity", [np.nan, 0], "velocity holds NaN"),
        ("acceleration", ["a", "b"], "acceleration must be an array of numbers"),
        ("command", 1, "command must have shape"),
        ("command", [1, 1, 0, 0], "one-hot"),
        ("initial", np.zeros((6, 3)), r"initial must have shape \(8, 3\)"),
    ],
)
def test_bad_input_is_named(planner, images, observe, name, value, message):
    with pytest.raises(DawnError, match=message):
        planner.plan(**{**vars(observe(images[:4])), name: value})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "huge"}, "paper, tiny"),
        ({"device": "tpu"}, "cpu, cuda"),
        ({"device": "cuda:99"}, "no device"),
        ({"precision": "fp16"}, "fp32 or bf16"),
        ({"seed": "x"}, "seed"),
        ({"latents": 0}, "latents cannot be 0"),
        ({"encoder": {"depth": 10**9}}, "depth can be 128 at most"),
        ({"image_width": 100}, "patches"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(DawnError, match=message):
        Planner.untrained(**{"preset": "tiny", **options})


def test_an_untrained_planner_says_so_and_has_no_zeroed_layer():
    planner = Planner.untrained("tiny")
    info = json.loads(json.dumps(planner.info))
    assert (info["labels"], info["precision"], info["config"]) == (["untrained"], "fp32", asdict(planner.config))
    assert all(weight.any() for weight in planner.model.parameters() if weight.dim() > 1)
    assert info["weights_hash"] == Planner.untrained("tiny").info["weights_hash"]
    assert info["weights_hash"] != Planner.untrained("tiny", seed=1).info["weights_hash"]


def test_bf16_stays_close_and_does_not_round_metres(planner, images, observe):
    scene = vars(observe(images[:4], speed=15))
    low, full = Planner(planner.model, "cpu", "bf16").plan(**scene), planner.plan(**scene)
    assert 0 < np.abs(low.modes - full.modes)[..., :2].max() < 0.05
    assert all(weight.dtype == torch.float32 for weight in planner.model.parameters())


def test_a_plan_of_six_poses_serves_nuscenes(images, observe):
    planner = Planner.untrained("tiny", "cpu", poses=6, future_steps=6, rollout_steps=6)
    plan = planner.plan(**vars(observe(images[:4])), initial=np.outer(np.arange(1, 7), [2, 0, 0]), futures=True)
    assert (plan.trajectory.shape, plan.futures.shape[1]) == ((6, 3), 6)


def test_planning_never_waits_for_the_device(model, situation):
    """A CUDA graph can record neither a value read back nor a tensor made from the host's data."""
    called = set()

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            called.add(operation.overloadpacket.__name__)
            return operation(*args, **(kwargs or {}))

    noise, pixels = model.noise(2), torch.zeros(*model.config.image_size[::-1], 3, dtype=torch.uint8)
    with torch.no_grad(), Recorder():
        model.encode(pixels)
        model(situation, noise).chosen()
    assert "addmm" in called
    assert not called & {"_local_scalar_dense", "is_nonzero", "nonzero", "masked_select", "lift_fresh", "randn"}


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "metres"), [("fp32", 1e-3), ("bf16", 0.05)])
def test_captured_graphs_plan_like_the_cpu(planner, images, observe, precision, metres):
    batches = [[observe(images[i : i + 4], speed=i) for i in starts] for starts in ((0, 1), (2,), (3, 8), (0, 1))]
    gpu = Planner(planner.model, "cuda", precision)
    results = list(gpu.plan_batches(batches))
    for plans, expected in zip(results, planner.plan_batches(batches)):
        assert max(np.abs(a.modes - b.modes)[..., :2].max() for a, b in zip(plans, expected)) < metres
    gpu.frames.clear()
    assert all(map(same, results[0], results[3]))
    assert all(map(same, results[2], next(gpu.plan_batches(batches[2:3]))))
