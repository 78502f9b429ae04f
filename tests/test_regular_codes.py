"""The start under a code whose pixels each open once, in a regular order."""

import jax
import numpy as np
import pytest
from scipy import ndimage

from sci_jax import random_mask
from sci_jax.models.refiners.special_masks import raster_code_start, regular_code_start

RASTER = np.arange(36).reshape(6, 6)
FRAMES = np.random.default_rng(0).random((1, 36, 30, 30), np.float32)
Y = np.random.default_rng(1).random((1, 30, 30), np.float32)
start = jax.jit(raster_code_start)


def code(turns):
    return (np.tile(turns, (30, 30))[:30, :30] == np.arange(36)[:, None, None]).astype("f4")[None]


@pytest.mark.parametrize("turns", [RASTER, RASTER.T, RASTER[::-1, ::-1]])
def test_under_a_raster_code_the_start_moves_halfway_to_an_interpolation(turns):
    mask = 0.8 * code(turns)
    blurred = [
        ndimage.gaussian_filter(part[0], 2, mode="constant", truncate=3) for part in (mask * Y[:, None], mask**2)
    ]
    expected = (FRAMES[0] + blurred[0] / blurred[1]) / 2
    inner = np.s_[:, 6:-6, 6:-6]
    np.testing.assert_allclose(start(FRAMES, Y, mask)[0][inner], expected[inner], atol=0.01)


OTHER_MASKS = [
    code(np.random.default_rng(2).permutation(36).reshape(6, 6)),
    code(np.arange(30)[:, None]),  # a rolling shutter
    code(RASTER) + 0.1,
    random_mask((36, 30, 30))[None],
]


@pytest.mark.parametrize("mask", OTHER_MASKS)
def test_under_any_other_mask_it_stays(mask):
    assert np.array_equal(start(FRAMES, Y, mask), FRAMES)


def test_it_stays_where_no_pixel_is_open():
    mask = code(RASTER) * (np.arange(30) >= 8)
    result = start(FRAMES, Y, mask)
    np.testing.assert_allclose(result[..., :2], FRAMES[..., :2], atol=1e-6)
    assert np.abs(result - FRAMES)[..., 10:].mean() > 0.1


ROWS, COLUMNS = np.indices((30, 30))
LATTICE = code((3 * ROWS + 35 * COLUMNS) % 216 // 6)
start_where_moving = jax.jit(regular_code_start)


@pytest.mark.parametrize("mask", [LATTICE, LATTICE.mT, code(RASTER)])
def test_under_a_regular_code_large_motion_is_interpolated_and_still_detail_is_not(mask):
    swaying = 0.5 + 0.4 * np.sin(np.arange(36)[:, None, None] / 4 + (ROWS + COLUMNS) / 15).astype("f4")
    assert np.abs(start_where_moving(FRAMES, (mask * swaying).sum(1), mask) - swaying).mean() < 0.04
    assert np.abs(start_where_moving(FRAMES, Y, mask) - FRAMES).mean() < 0.002


@pytest.mark.parametrize("mask", OTHER_MASKS)
def test_under_an_irregular_mask_nothing_is_interpolated(mask):
    assert np.array_equal(start_where_moving(FRAMES, Y, mask), FRAMES)
