"""Velocities from the snapshot, for scenes that a first estimate cannot resolve."""

import jax
import numpy as np
import pytest
from scipy import ndimage

import sci_jax
from sci_jax.models.refiners.velocity_search import LEAST_SIGNIFICANCE, window_velocities, with_missed_velocities

SHAPE = 8, 48, 96
MASKS = {"random": sci_jax.random_mask(SHAPE), "shifting": sci_jax.shifting_mask(SHAPE)}
TRACERS = 3 * ndimage.gaussian_filter(1.0 * (np.random.default_rng(0).random((192, 240)) < 0.12), 0.7)
search = jax.jit(window_velocities)


def flowing(velocity):
    moved = (ndimage.shift(TRACERS, t * np.array(velocity), order=1) for t in range(8))
    return np.stack([picture[72:120, 72:168] for picture in moved]).astype("f4")


@pytest.mark.parametrize("mask", MASKS.values(), ids=MASKS)
def test_each_window_of_each_snapshot_gives_its_own_velocity(mask):
    velocities = np.array([[(2, 4), (-2.5, 3.25)], [(0, -9), (6, 0)]])
    videos = [np.dstack([flowing(left)[..., :48], flowing(right)[..., 48:]]) for left, right in velocities]
    found, significance = search((videos * mask).sum(1), np.stack([mask, mask]))
    np.testing.assert_allclose(np.moveaxis(found[:, :, 0], 0, -1), velocities, atol=0.26)
    assert significance.min() > LEAST_SIGNIFICANCE


@pytest.mark.parametrize("mask", MASKS.values(), ids=MASKS)
def test_still_black_and_unrelated_frames_give_none(mask):
    still = ndimage.gaussian_filter(flowing((0, 0)), (0, 1, 1))
    for videos in ([still, 0 * still], np.random.default_rng(1).random((2, *SHAPE), np.float32)):
        assert search((videos * mask).sum(1), np.stack([mask, mask]))[1].max() < LEAST_SIGNIFICANCE


def test_only_unsure_cells_of_a_window_whose_flow_has_missed_it_get_the_velocity():
    mask = MASKS["random"][None]
    flow = np.zeros((2, 2, 8, 12, 24), "f4")
    flow[..., :4, :12] = np.reshape([[2.2, 3.9], [-2.2, -3.9]], (2, 2, 1, 1, 1))
    deviation = np.full(mask.shape, 0.1, "f4")
    deviation[..., :24, :] = 0.01
    result = jax.jit(with_missed_velocities)(flow, (flowing((2, 4)) * mask).sum(1), mask, deviation)
    expected = flow.copy()
    expected[..., 6:, 12:] = np.reshape([[2, 4], [-2, -4]], (2, 2, 1, 1, 1))
    np.testing.assert_array_equal(result, expected)
