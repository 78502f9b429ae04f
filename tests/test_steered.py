"""The steered refiner, with small weights that no training has shaped."""

import functools

import jax
import numpy as np
import pytest
from flax.traverse_util import unflatten_dict
from hypothesis import given, strategies as st

from sci_jax import random_mask
from sci_jax.models import Estimate, Runtime, SteeredRefiner
from sci_jax.models.refiners.steered import learned_parameters
from sci_jax.models.refiners.steering import Steering, _silu
from sci_jax.models.weights import load_refiner
from tests.helpers import DATA, psnr, random_weights, refiner_inputs

SMALL = SteeredRefiner(rounds=2, channels=8, coarse_channels=8, depth=1, members=12, distinct_rounds=2)
FOLLOWING = SMALL.clone(neighbours=(1, -2), preconditioned=True)
WEIGHTS = random_weights(SMALL.weight_shapes(), 0.5)


def test_untrained_it_denoises_as_the_plain_loop_does(video):
    inputs = refiner_inputs(truth := video[:8, 40:72, 40:72])
    refiner = SMALL.clone(members=48)
    result = jax.jit(refiner.run)(refiner.initial_weights(), *inputs)
    assert psnr(truth, result.frames) > psnr(truth, inputs[-1].frames) + 4
    np.testing.assert_allclose(result.log_variance, inputs[-1].log_variance, atol=0.5)


@pytest.mark.slow
def test_preconditioning_finds_a_flicker_sooner_under_a_grey_mask():
    mask = 0.3 + 0.4 * random_mask((4, 32, 32))[None]
    truth = np.broadcast_to(np.float32([0.4, 0.6, 0.6, 0.4])[:, None, None], mask.shape)
    y = (mask * truth).sum(1)
    inputs = y, mask, 0 * y, Estimate(np.full_like(mask, 0.5), np.full_like(mask, -5))
    refiners = SMALL, SMALL.clone(preconditioned=True)
    plain, preconditioned = (jax.jit(each.run)(each.initial_weights(), *inputs).frames for each in refiners)
    start = psnr(truth, inputs[-1].frames)
    assert psnr(truth, preconditioned) - start > 3 * (psnr(truth, plain) - start) > 0


@pytest.mark.slow
def test_cpu_kernels_give_the_plain_result_on_odd_sides(video):
    inputs = refiner_inputs(video[:8, 40:59, 40:62])
    runs = (FOLLOWING.clone(rounds=1, runtime=runtime).run for runtime in (Runtime(), Runtime.tuned()))
    plain, tuned = (jax.jit(run)(random_weights(FOLLOWING.weight_shapes(), 0.5), *inputs) for run in runs)
    assert plain.frames.shape == (2, 4, 19, 22) and np.abs(plain.log_variance - inputs[-1].log_variance).max() > 0.3
    np.testing.assert_allclose(tuned[:2], plain[:2], atol=1e-3)


@pytest.mark.slow
def test_the_answer_is_the_mean_of_what_training_sees_in_the_last_rounds(video):
    inputs = refiner_inputs(video[:8, 40:52, 40:52])
    variables = {"params": unflatten_dict(WEIGHTS, sep=".")}
    advance = jax.jit(functools.partial(SMALL.apply, variables, *inputs, method="advance"))
    state = SMALL.apply(variables, inputs[-1], method="start")
    key = jax.random.key(0)
    state, early = advance(state, np.array([0, 1]), key)
    _, late = advance(state, np.array([2, 3]), key)
    expected = (early.frames[1] + late.frames[0] + late.frames[1]) / 3
    assert np.abs(late.frames[1] - expected).mean() > 1e-3
    assert np.abs(jax.jit(SMALL.clone(rounds=4).run)(WEIGHTS, *inputs).frames - expected).mean() < 1e-4


@pytest.mark.slow
def test_the_first_rounds_use_their_own_networks_and_later_ones_the_shared(video):
    inputs = refiner_inputs(video[:8, 40:52, 40:52])
    unshared = SMALL.clone(unshared_rounds=2)
    weights = random_weights(unshared.weight_shapes(), 0.5)
    start = SMALL.apply({"params": unflatten_dict(WEIGHTS, sep=".")}, inputs[-1], method="start")

    @functools.partial(jax.jit, static_argnums=0)
    def one_round(refiner, weights, numbers):
        variables = {"params": unflatten_dict(weights, sep=".")}
        return refiner.apply(variables, *inputs, start, numbers, jax.random.key(0), method="advance")[1].frames

    for number in range(4):
        expected = {name: weights[name] for name in WEIGHTS}
        if number < 2:
            expected |= {name: weights[f"phases.{name}"][number] for name in WEIGHTS if f"phases.{name}" in weights}
        numbers = np.array([number])
        assert np.abs(one_round(unshared, weights, numbers) - one_round(SMALL, expected, numbers)).mean() < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("speck", [0, 0.5])
def test_rounds_stop_on_a_dark_picture_but_not_for_one_speck_in_it(speck):
    mask = random_mask((4, 40, 40))[None]
    truth = np.zeros((1, 4, 40, 40), "f4")
    truth[0, range(4), 20, range(18, 22)] = speck
    y = (mask * truth).sum(1)
    weights = SMALL.initial_weights()
    inputs = y, mask, 0 * y, Estimate(0 * truth, np.full_like(truth, -7))
    stopping, whole = (SMALL.clone(rounds=2, stops_early=choice) for choice in (True, False))
    stopped, full = (jax.jit(refiner.run)(weights, *inputs).frames for refiner in (stopping, whole))
    assert np.allclose(stopped, full, rtol=0, atol=1e-6) == bool(speck)
    np.testing.assert_allclose(stopped, full, atol=2e-3)


def test_a_first_estimate_without_a_variance_gets_none(video):
    *measured, first = refiner_inputs(video[:8, :8, :8])
    assert jax.eval_shape(SMALL.run, WEIGHTS, *measured, Estimate(first.frames)).log_variance is None


@given(st.lists(st.floats(-3, 3), min_size=6, max_size=6))
def test_no_step_parameters_make_the_loop_diverge(free):
    """Where nothing is shrunk, one pixel's error, its last error and its dual follow a linear map."""
    _, momentum, relaxation, decay, *_ = map(float, learned_parameters(np.float32(free), 1))
    ahead = np.array([1 + momentum, -momentum, 0])
    dual = np.array([0, 0, decay])
    step = np.array([(1 - relaxation) * ahead + dual, [1, 0, 0], dual - ahead])
    assert np.abs(np.linalg.eigvals(step)).max() < 1 + 1e-4


def test_the_network_sees_across_snapshots_but_only_nearby_in_space():
    network = Steering(1, 2, 1)
    frames = np.zeros((3, 2, 12, 12), "f4")
    rest = [], None, np.zeros((3, 2, 6, 6, 4), "f4"), np.zeros(4, "f4")
    variables = network.init(jax.random.key(0), [frames], *rest)
    frames[0, 1, 0, 0] = 1
    (changed,), _ = network.apply(variables, [frames], *rest)
    assert np.any(changed, (2, 3)).tolist() == [[True, True], [True, False], [False, False]]
    assert np.any(changed, (0, 1, 2)).tolist() == [True] * 4 + [False] * 8


def test_the_activation_is_silu_and_has_a_gradient_at_any_size():
    x = np.array([-1e4, -100, -3, 0, 0.5, 100, 1e4], "f4")
    values, slopes = jax.vmap(jax.value_and_grad(_silu))(x)
    assert values == pytest.approx([0, 0, -0.142278, 0, 0.311230, 100, 1e4], abs=1e-5)
    assert slopes == pytest.approx([0, 0, -0.088104, 0.5, 0.739961, 1, 1], abs=1e-5)


@pytest.mark.parametrize("version", ["format2", pytest.param("format3", marks=pytest.mark.slow)])
def test_a_stored_steered_refiner_still_gives_its_result(version):
    """Never regenerate these files: they stand for weights that users hold."""
    refiner, weights = load_refiner(DATA / version / "steered.safetensors")
    truth = np.load(DATA / "format2" / "scenes.npz")["steered"]
    result = jax.jit(refiner.run)(weights, *refiner_inputs(truth, noise=0.02))
    # Rounding on another machine may swap the last member of a group.
    assert np.abs(result[:2] - np.load(DATA / version / "steered.npy")).mean((1, 2, 3, 4)) == pytest.approx(
        [0, 0], abs=5e-4
    )
