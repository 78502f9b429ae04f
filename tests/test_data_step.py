"""The refiners' weighted projection, against dense matrices."""

import numpy as np
import pytest

from sci_jax import random_mask
from sci_jax.models import Estimate
from sci_jax.models.refiners.admm import LEAST_GRAM, Problem


def problem_under(mask, y):
    return Problem.around(Estimate(np.zeros_like(mask)), y, mask, np.zeros_like(y))


@pytest.mark.parametrize("has_share", [False, True])
def test_a_projection_shares_the_residual_as_the_dense_weights_do(has_share):
    rng = np.random.default_rng(0)
    mask, frames, weights = rng.uniform(0.2, 1, (3, 2, 5, 3, 4)).astype("f4")
    y, factors, penalty = rng.uniform(0.2, 3, (3, 2, 3, 4)).astype("f4")
    problem = problem_under(mask, y)
    projected = np.array(problem.weighted_by(weights, factors if has_share else None).project(frames, penalty))
    for snapshot, row, column in np.ndindex(y.shape):
        pixel = snapshot, row, column
        values = snapshot, slice(None), row, column
        diagonal = weights[values] / weights[values].mean()
        share = factors[pixel] * float(problem.contrast[pixel]) if has_share else 1
        matrix = np.diag(diagonal) - (1 - share) * np.outer(diagonal, diagonal) / diagonal.sum()
        residual = y[pixel] - mask[values] @ frames[values]
        step = matrix @ mask[values] * residual / (mask[values] @ matrix @ mask[values] + LEAST_GRAM + penalty[pixel])
        assert projected[values] == pytest.approx(frames[values] + step, abs=1e-5)


@pytest.mark.parametrize(("low", "high", "expected"), [(0, 1, 0.96), (0.2, 0.8, 0.36), (0.1, 0.4, 0.36), (0, 0, 0.1)])
def test_contrast_is_the_square_of_the_masks_modulation(low, high, expected):
    mask = (low + (high - low) * random_mask((32, 40, 40)))[None]
    assert problem_under(mask, mask[:, 0]).contrast.mean() == pytest.approx(expected, abs=0.03)
