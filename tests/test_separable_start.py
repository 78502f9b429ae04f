"""The start under a shear: one picture times one spectrum."""

import numpy as np
import pytest

import sci_jax
from sci_jax.inference.separable_start import SeparableStart, best_picture, mixed_with_fit
from sci_jax.physics.geometry import Shear
from sci_jax.types import Answer, Job
from tests.helpers import psnr
from tests.test_shear import streak

PATTERN = sci_jax.random_mask((2, 48, 64))[0]
SHEAR = Shear(2, frames=16)
MASK = SHEAR.spread(np.stack(16 * [PATTERN]))
BARS = np.full(PATTERN.shape, 0.1, np.float32)
BARS[8:40, 14:50] += 0.8 * (np.arange(36) % 6 < 3)
TARGET = np.linspace(1, 0.3, 16, dtype=np.float32)[:, None, None] * BARS


@pytest.mark.parametrize(("step", "axis", "frames"), [(2, "x", 4), (-3, "x", 5), (1, "y", 3), (-2, "y", 4)])
def test_the_picture_is_that_of_dense_least_squares(step, axis, frames):
    rng = np.random.default_rng(0)
    weights = rng.random((frames, 9, 11), np.float32)
    prior = rng.random((9, 11), np.float32)
    columns = [streak(weights, unit, step, axis) for unit in np.eye(99).reshape(99, 9, 11)]
    y = rng.random(columns[0].shape, np.float32)
    matrix = np.reshape(columns, (99, -1)).T
    expected = np.linalg.solve(matrix.T @ matrix + 0.3 * np.eye(99), matrix.T @ y.ravel() + 0.3 * prior.ravel())
    found = best_picture(Shear(step, "yx".index(axis), frames=frames), y, weights, prior, 0.3)
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-4)


def with_errors(truth, deviation):
    frames = truth + deviation * np.random.default_rng(1).standard_normal(truth.shape, np.float32)
    return Answer(frames, np.full_like(frames, deviation**2))


@pytest.mark.parametrize("backwards", [False, True])
def test_a_target_under_a_lamp_is_resolved_in_either_sweep(backwards):
    order = slice(None, None, -1 if backwards else 1)
    truth = SHEAR.spread(TARGET)[order]
    first = with_errors(truth, 0.2)
    stage = SeparableStart(lambda jobs: (first for _ in jobs), SHEAR, lambda number: backwards)
    (answer,) = stage([Job((truth * MASK[order]).sum(0), MASK[order], 0.0)])
    is_open = MASK[order] > 0
    assert np.abs(answer.frames - truth)[is_open].mean() < 0.03


@pytest.mark.parametrize("mask", [MASK, 0.6 * MASK + 0.3 * SHEAR.spread(np.ones_like(TARGET))], ids=["binary", "grey"])
def test_a_good_answer_for_a_moving_scene_is_left_alone(mask):
    truth = SHEAR.spread(np.stack([np.roll(BARS, t, (0, 1)) for t in range(16)]))
    first = with_errors(truth, 0.03)
    mixed = mixed_with_fit(SHEAR, (truth * mask).sum(0), mask, *first)
    assert psnr(truth, mixed) > psnr(truth, first.frames) - 0.1


def test_in_a_region_the_light_from_beyond_its_ends_is_not_taken_for_its_own():
    truth, mask = (each[..., 20:74] for each in (SHEAR.spread(TARGET), MASK))
    inside = SHEAR.spread(SHEAR.gather(np.ones_like(truth)))
    first = with_errors(truth, 0.2)
    mixed = mixed_with_fit(SHEAR, (truth * mask).sum(0), mask, np.where(inside, first.frames, truth), first.variance)
    assert np.abs(mixed - truth)[mask * inside > 0].mean() < 0.03


def test_a_black_snapshot_stays_black():
    mixed = mixed_with_fit(SHEAR, 0 * MASK[0], MASK, 0 * MASK + 1e-4, 0 * MASK + 1e-8)
    assert np.abs(mixed).max() < 2e-4


@pytest.mark.slow
def test_the_default_resolves_bars_across_the_shear():
    frames = sci_jax.reconstruct(streak(TARGET, PATTERN, 2, "x"), PATTERN, shear=2, gain=1).frames
    assert psnr(TARGET, frames) > 26
