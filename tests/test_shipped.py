"""What the shipped weights must keep doing, against methods that need no training."""

import numpy as np
import pytest

from sci_jax import InputError, Reconstructor, random_mask, reconstruct, simulate
from sci_jax.models import GroupRefiner
from sci_jax.models.weights import SHIPPED, load_weights, save_weights
from tests.helpers import psnr, tracers_on_black

MASK = random_mask((8, 64, 64))
EXACT = {"gain": 1, "noise": 0, "dark": 0}


@pytest.mark.slow
def test_four_steered_rounds_beat_ten_plain_ones(video, tmp_path):
    save_weights(tmp_path / "plain", *load_weights(), refiner=(GroupRefiner(), {}))
    truth = video[:8, 32:96, 32:96]
    y = simulate(truth, MASK)
    steered = reconstruct(y, MASK, refine=4, **EXACT)
    plain = reconstruct(y, MASK, weights=tmp_path / "plain", **EXACT)
    assert psnr(truth, steered.frames) > psnr(truth, plain.frames)


def test_tracers_on_black_are_recovered_and_covered():
    truth = tracers_on_black(MASK.shape, 15)
    result = reconstruct(simulate(truth, MASK), MASK, **EXACT)
    assert psnr(truth, result.frames) > 35
    assert (np.abs(result.frames - truth) < 2 * result.uncertainty)[truth > 0.2].mean() > 0.85


@pytest.mark.slow
def test_ctm_sci_beats_gap_tv_and_knows_its_errors(video):
    truth = video[:8, 32:96, 32:96]
    y = simulate(truth, MASK)
    result = reconstruct(y, MASK, method="ctm-sci", **EXACT)
    assert psnr(truth, result.frames) > psnr(truth, reconstruct(y, MASK, method="gap-tv", **EXACT).frames) + 1
    assert 0.85 < (np.abs(result.frames - truth) < 2 * result.uncertainty).mean() < 0.995


def test_ctm_sci_borrows_the_trained_refiner_when_rounds_are_asked_for():
    borrowed = Reconstructor(method="ctm-sci", refine=3).compiled_refiner
    assert borrowed.refiner == Reconstructor(refine=3).compiled_refiner.refiner
    assert borrowed.weights


def test_ctm_sci_refuses_the_weights_of_another_network():
    with pytest.raises(InputError, match="another network than CTM-SCI"):
        Reconstructor(method="ctm-sci", weights=SHIPPED)
