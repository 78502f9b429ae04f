"""Patterns for the mirrors, and the predicted scores."""

import numpy as np
import pytest
from PIL import Image

import sci_jax
from sci_jax.design.patterns import Design
from tests.helpers import psnr


@pytest.mark.parametrize("suffix", ["bmp", "png", "tif"])
def test_the_pictures_have_one_bit_and_show_the_mask_in_the_middle_of_the_array(suffix, cli, tmp_path):
    layout = "--shape", "3,10,14", "--element", 3, "--mirrors", 2, "--array", "25,40", "--format", suffix
    assert cli("design", "-o", tmp_path / "out", *layout)[0] == 0
    mask = np.load(tmp_path / "out" / "mask.npz")["mask"]
    pictures = [Image.open(file) for file in sorted((tmp_path / "out").glob(f"*.{suffix}"))]
    assert mask.shape == (3, 10, 14) and [(picture.mode, picture.size) for picture in pictures] == [("1", (40, 25))] * 3
    for t, row, column in np.ndindex(3, 25, 40):
        is_inside = 2 <= row < 22 and 6 <= column < 34
        element = t, (row - 2) // 6 * 3, (column - 6) // 6 * 3
        assert bool(pictures[t].getpixel((column, row))) == (is_inside and mask[element] == 1)
    assert 0.3 < mask.mean() < 0.7


def test_each_kind_is_what_its_name_says():
    balanced = Design(8, (32, 48), 1, "balanced", 0.25).mask()
    assert (balanced.sum(0) == 2).all() and np.ptp(balanced.mean((1, 2))) < 0.06
    shifting = Design(8, (32, 48), 2, "shifting").mask()
    assert np.array_equal(shifting[1:, :, :-2], shifting[:-1, :, 2:])
    assert not np.array_equal(*(Design(8, (32, 48), seed=seed).mask() for seed in (0, 1)))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--array", "40,20"], "take 16x32 mirrors"),
        (["--element", 9], "1 to 8 pixels"),
        (["--density", 1], "between 0 and 1"),
        (["--compare"], "go together"),
        (["--clip", "a.mp4", "--compare", "size=1,2"], "NAME=VALUE"),
        (["--clip", "a.mp4", "--compare", "kind=random,best"], "kind must be one of"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(flags, message, cli, tmp_path):
    status, _, errors = cli("design", "-o", tmp_path / "out", "--shape", "4,16,32", *flags)
    assert status == 2 and message in errors and not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_prediction_is_the_score_of_the_written_mask_and_coarse_or_blurred_ones_are_worse(cli, video, tmp_path):
    truth = video[:8, 32:96, 32:96]
    np.save(tmp_path / "clip.npy", truth)
    flags = "--shape", "8,64,64", "--clip", tmp_path / "clip.npy", "--compare", "element=1,3", "blur=0,1"
    status, printed, _ = cli("design", "-o", tmp_path / "out", *flags)
    sharp, blurred, coarse, _ = (float(line.split("|")[3]) for line in printed.splitlines()[2:6])
    mask = np.load(tmp_path / "out" / "mask.npz")["mask"]
    frames = sci_jax.reconstruct((truth * mask).sum(0), mask, gain=1).frames
    assert status == 0 and sharp == pytest.approx(np.mean(list(map(psnr, truth, frames))), abs=0.01)
    assert sharp > max(blurred, coarse) + 1


@pytest.mark.slow
def test_an_optimised_pattern_keeps_its_density_and_has_moved_from_its_start():
    first, later = (Design(2, (48, 48), 2, "optimised", 0.25, steps=steps).mask() for steps in (1, 12))
    assert set(np.unique(later)) == {0, 1} and later.mean((1, 2)).tolist() == [0.25, 0.25]
    assert np.array_equal(later[:, :24, :24], later[:, 24:, 24:]) and 0.02 < np.mean(first != later) < 0.3
