"""Simulated cameras for training."""

import jax
import numpy as np
import pytest

from sci_jax.data import cameras
from sci_jax.data.exposure import record_any_camera, record_one_camera
from sci_jax.data.random_stream import RandomStream

record_each = jax.jit(jax.vmap(record_any_camera, (0, None)))


def recordings(crops, count=400):
    keys = jax.random.split(jax.random.key(0), count)
    return jax.device_get(record_each(keys, crops))


def test_fresh_exposures_obey_the_physics_and_cover_the_kinds_of_mask(video):
    crops = (255 * video[None, :8, :32, :32]).astype("u1")
    frames, y, mask, noise, _ = (array[:, 0] for array in recordings(crops, 800))
    true_noise = np.sqrt(((y - (mask * frames).sum(1)) ** 2).mean((1, 2)))
    noisy = true_noise > 1e-4
    misjudged = (noise / true_noise.clip(1e-4, 0.06 * 8**0.5))[noisy]
    assert misjudged.min() > 0.66 and np.quantile(misjudged, 0.95) < 1.5 and 0.01 < np.mean(noise[~noisy] > 0) < 0.08
    assert mask.min() >= 0 and mask.max() <= 1 and 0.15 < noisy.mean() < 0.4
    kinds = {
        "grey": [((m > 0) & (m < 1)).any() for m in mask],
        "shifting": [np.array_equal(m[1:, :, :-1], m[:-1, :, 1:]) for m in mask],
        "periodic": [np.array_equal(m[:, :16], m[:, 16:]) for m in mask],
        "open once": [(m.sum(0) == 1).all() for m in mask],
    }
    assert all(0.01 < np.mean(found) < 0.3 for found in kinds.values()), {k: np.mean(v) for k, v in kinds.items()}
    in_turns = [np.array_equal(m[:, 3:], m[:, :-3]) and m[:, :3, :3].any((1, 2)).all() for m in mask]
    assert 0.002 < np.mean(in_turns) < 0.3  # about 1% at 8 frames


def test_a_given_mask_is_used_as_it_is(video):
    crop = (255 * video[:4, :8, :8]).astype("u1")
    mask = np.random.default_rng(0).random((4, 8, 8), "f4")
    recording = record_one_camera(jax.random.key(0), crop[None], mask, 0.0, vary_tone=False)
    np.testing.assert_allclose(recording.y[0], (mask * crop / 255).sum(0), atol=1e-5)


def test_a_sheared_camera_moves_scene_and_mask_together_in_every_snapshot():
    still = np.broadcast_to(np.random.default_rng(0).integers(256, size=(24, 24), dtype="u1"), (2, 10, 24, 24))
    recorded = recordings(still)
    moves = set()
    for frames, mask in zip(recorded.frames, recorded.mask, strict=True):
        assert np.array_equal(mask[0], mask[1])
        for move in [(step, axis) for step in (-2, -1, 1, 2) for axis in (-1, -2)]:
            if np.array_equal(frames[:, 1:], np.roll(frames[:, :-1], *move)):
                assert np.array_equal(mask[:, 1:], np.roll(mask[:, :-1], *move))
                moves.add(move)
    assert len(moves) == 8


def test_some_small_moving_lights_are_brightened_as_calibration_does_it():
    lights = np.zeros((2, 10, 24, 24), "u1")
    lights[:, range(10), 8, range(5, 15)] = 200
    assert np.quantile(recordings(lights).frames.max((1, 2, 3, 4)), [0.6, 0.93]).round().tolist() == [1, 9]


def test_some_long_codes_cycle_through_a_tile_of_four():
    masks = recordings(np.full((2, 10, 24, 24), 100, "u1")).mask[:, 0]
    cells = [mask[:4, :2, :2] for mask in masks if np.array_equal(mask, np.tile(mask[:4, :2, :2], (3, 12, 12))[:10])]
    assert 0.05 < len(cells) / len(masks) < 0.2
    assert all((cell.sum(0) == 1).all() and (cell.sum((1, 2)) == 1).all() for cell in cells)


def test_only_masks_seen_through_optics_dwell_and_they_do_at_either_end():
    recorded = recordings(np.full((2, 10, 24, 24), 100, "u1"))
    light = recorded.frames[:, 0].mean((2, 3))
    gains = light / light[:, [5]]
    is_grey = ((recorded.mask > 0) & (recorded.mask < 1)).any((1, 2, 3, 4))
    is_spectral = np.abs(gains[:, 4] - 1) > 4e-3
    gains, is_grey = gains[~is_spectral], is_grey[~is_spectral]
    assert np.mean(np.abs(gains[~is_grey] - 1).max(1) < 1e-5) > 0.98 and 0.02 < is_spectral.mean() < 0.1
    assert 2 < gains[:, 0].max() <= 2.6 and 2 < gains[:, -1].max() <= 2.6


def test_counted_photons_go_down_to_one_a_pixel_and_the_refiner_is_told_their_noise():
    recorded = recordings(np.full((2, 10, 24, 24), 100, "u1"))
    photons = []
    for y, mask, frames, told in zip(recorded.y, recorded.mask, recorded.frames, recorded.pixel_noise, strict=True):
        error = y - (mask * frames).sum(1)
        steps = np.diff(np.unique(y))
        if error.std() > 1e-4 and steps.min() > 2e-5 and np.allclose(np.sin(np.pi * steps / steps.min()), 0, atol=0.1):
            photons.append(y.mean() / steps.min())
            assert np.mean(error**2) == pytest.approx(steps.min() * y.mean(), rel=0.25)
            assert np.mean(told**2) == pytest.approx(np.mean(error**2), rel=1)
    assert min(photons) < 3 and max(photons) > 100


def test_a_spectral_cube_is_one_picture_under_at_most_two_smooth_spectra(video):
    cube = np.array(cameras.spectral_cube(RandomStream(jax.random.key(1)), video[None, :12, :32, :32]))[0]
    picture = video[0, :32, :32]
    spectra = cube[:, picture > 0] / picture[picture > 0]
    assert np.linalg.matrix_rank(spectra, 1e-3) <= 2 and np.ptp(spectra, 0).min() > 0.05
    assert np.abs(np.diff(spectra, axis=0)).max() < 0.5


def test_long_codes_include_shutters_on_a_lattice():
    masks = recordings(np.full((1, 20, 24, 24), 100, "u1"), 100).mask[:, 0]
    turns = [mask.argmax(0) for mask in masks if (mask.sum(0) == 1).all()]
    on_lattice = [each for each in turns if len(np.unique(np.diff(each) % 20)) == 2]
    assert 0.08 < len(on_lattice) / len(masks) < 0.35
