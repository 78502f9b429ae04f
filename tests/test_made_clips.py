"""Synthetic clips: slowed real ones, and scientific scenes."""

import numpy as np
import pytest
from scipy import ndimage

from sci_jax.data import generation, scientific, synthetic
from sci_jax.data.slow_motion import slowed, slowed_clip

PICTURE = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((96, 160)), 2) * 300 + 128


def panning(speed, frames):
    return np.stack([PICTURE[:, speed * t :][:, :96] for t in range(frames)]).clip(0, 255).astype("u1")


def test_a_slowed_pan_is_the_slower_pan():
    inside = np.s_[:, 16:-16, 16:-16]
    assert np.abs(slowed(panning(4, 3), 4).astype(int) - panning(1, 8))[inside].mean() < 0.5


def test_a_clip_that_is_too_small_and_too_short_is_still_slowed_to_size():
    assert slowed_clip(np.random.default_rng(0), panning(2, 2), 100, 50).shape == (50, 100, 100)


@pytest.mark.parametrize("scene", sorted(set(scientific.SCENES), key=repr), ids=lambda scene: scene.__name__)
def test_scientific_scenes_have_contrast_and_move_slowly(scene):
    rng = np.random.default_rng(0)
    videos = np.array([scene(rng, 64, 12) for _ in range(8)]).clip(0, 1)
    one_step, many_steps = (np.abs(videos[:, lag:] - videos[:, :-lag]).mean() for lag in (1, 10))
    assert videos.shape == (8, 12, 64, 64) and np.median(np.ptp(videos, (1, 2, 3))) > 0.3
    assert 0 < 1.4 * one_step < many_steps


@pytest.mark.parametrize("kind", generation.KINDS)
def test_made_clips_depend_on_the_seed_and_not_on_the_cores(kind, monkeypatch):
    def make(cores, seed):
        monkeypatch.setattr(generation, "usable_cores", lambda: cores)
        return [clip for _, clip in generation.make_clips([], [[panning(4, 12)]], kind, 20, 24, 30, seed)]

    clips = make(1, 0)
    assert [len(clip) for clip in clips] == [30, 24, 24, 24] * 5
    assert all(map(np.array_equal, clips, make(3, 0))) and not any(map(np.array_equal, clips, make(1, 1)))
    assert not np.array_equal(clips[0], clips[generation.BATCH])


def test_only_the_named_scientific_scenes_are_made(monkeypatch):
    for name, value in {"tracers": 0.2, "cells": 0.6}.items():
        monkeypatch.setitem(
            scientific.SCENES_BY_NAME, name, lambda _, side, frames, value=value: np.full((frames, side, side), value)
        )
    made = generation.make_clips([], [], "scientific", 60, 24, 8, 0, ("tracers", "tracers", "tracers", "cells"))
    clips = [clip for _, clip in made]
    assert not any(np.ptp(clip, 0).any() for clip in clips)  # every real scene moves
    assert 0.6 < np.mean([clip.mean() < 128 for clip in clips]) < 0.9


def test_shrunk_layers_keep_the_fine_detail_that_a_blur_would_remove():
    grain = np.random.default_rng(0).integers(256, size=(600, 600), dtype="u1")
    videos = [synthetic.moving_layers(np.random.default_rng(1), lambda: grain, 128, 2, shrink) for shrink in (1, 2.5)]
    assert videos[1].std() == pytest.approx(videos[0].std(), rel=0.15)
    near, shrunk = (np.corrcoef(video[..., 1:].ravel(), video[..., :-1].ravel())[0, 1] for video in videos)
    assert abs(shrunk) < near / 2


def test_small_objects_cover_little_and_mostly_leave_their_place_in_two_frames():
    rng = np.random.default_rng(0)
    covered = np.array([synthetic.with_small_objects(rng, np.full((3, 64, 64), 128, "u1")) != 128 for _ in range(20)])
    assert 0.01 < covered.mean() < 0.15 and (covered[:, 0] & covered[:, 2]).sum() < 0.4 * covered[:, 0].sum()


def test_grain_is_faint_and_fresh_in_each_frame():
    rng = np.random.default_rng(0)
    for _ in range(10):
        grain = synthetic.with_grain(rng, np.full((2, 96, 96), 128, "u1")) - 128.0
        assert 0.4 < grain.std() < 3.1 and abs(np.corrcoef(grain.reshape(2, -1))[0, 1]) < 0.15
