"""The flow and the warps along it, on pictures whose motion is known."""

import jax
import numpy as np
import pytest
import skimage.data
from scipy import ndimage

from sci_jax.models import Runtime
from sci_jax.models.refiners import block_matching, optical_flow
from sci_jax.models.refiners.steered import _aligned

PICTURE = skimage.data.camera()[100:300, 150:350] / np.float32(255)


def panning(velocity, frames=4, size=(61, 70)):
    moved = (ndimage.shift(PICTURE, t * np.array(velocity), mode="mirror") for t in range(frames))
    return np.stack([picture[60:, 60:][: size[0], : size[1]] for picture in moved])


def steady_flow(velocity, frames=4, cells=(16, 18)):
    onward = np.broadcast_to(np.float32(velocity)[:, None, None, None], (2, frames, *cells))
    return np.stack([onward, -onward])


@jax.jit
def found_flow(video):
    return optical_flow.improved(video, optical_flow.improved(video, optical_flow.first_flow(video)))


@pytest.mark.parametrize("velocity", [(0, 0), (0.3, -0.2), (-2.6, 1.4), (4, 9)])
def test_the_flow_of_a_pan_is_its_velocity(velocity):
    error = np.abs(found_flow(panning(velocity)) - steady_flow(velocity))
    assert np.median(error) < 0.03 and np.quantile(error, 0.9) < 0.3


def test_a_blank_video_has_no_flow():
    assert not np.any(found_flow(np.zeros((4, 61, 70), "f4")))


def test_each_cell_is_read_at_its_own_place_and_only_inside_the_video():
    def waves(t, row, column):
        return np.stack([np.sin(0.5 * row + t) * np.cos(0.7 * column), np.cos(0.4 * (row - column) - t)], -1)

    video = waves(*np.indices((3, 22, 27))).astype("f4")
    motion = np.random.default_rng(0).uniform(-9, 9, (2, 3, 6, 7)).astype("f4")
    moved, is_valid = (np.reshape(each, (3, 6, 7, 4, 4, 2)) for each in optical_flow.warp(video, -1, motion, 6))
    t, i, j, down, across = np.indices(moved.shape[:-1])
    row = 4 * i + down + motion[0, t, i, j]
    column = 4 * j + across + motion[1, t, i, j]
    assert np.array_equal(is_valid[..., 1], (t > 0) & (abs(row - 10.5) < 11) & (abs(column - 13) < 13.5))
    far_from_edges = (t > 0) & (abs(row - 10.5) < 8.5) & (abs(column - 13) < 11)
    np.testing.assert_allclose(moved[far_from_edges], waves(t - 1, row, column)[far_from_edges], atol=0.015)


def test_a_track_takes_each_step_from_where_the_last_one_ended():
    flow = np.zeros((2, 2, 4, 2, 5), "f4")
    flow[0, 1, 1, :, 0] = 8
    flow[0, 0, 2, :, 2] = 3
    flow[1, 1, 1] = -1
    moved = optical_flow.tracks(jax.numpy.asarray(flow), np.array([1]), np.float32([[2], [2]]), 2)
    assert moved[1:, :, 0].tolist() == [[0, -1], [0, 0], [0, 8], [3, 8]]


def test_a_search_along_the_flow_finds_a_patch_far_outside_its_window():
    corner = np.array([[1, 20, 16]], np.int32)
    flow = jax.numpy.asarray(steady_flow((-4, 9)))
    found = block_matching.match(panning((-4, 9)), corner, 8, (4, 3, 3), 4, flow=flow)
    assert sorted(found[0].tolist()) == [[0, 24, 7], [1, 20, 16], [2, 16, 25], [3, 12, 34]]


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
def test_aligned_tokens_hold_each_neighbours_difference_and_what_was_removed_there(platform):
    rng = np.random.default_rng(0)
    clean, removed = rng.random((2, 2, 2, 8, 8), "f4")
    motions = optical_flow.motions_to(jax.numpy.asarray(steady_flow((1, 0), cells=(2, 2))), (1, -2))
    aligned = _aligned(clean + removed, clean, (1, -2), motions, Runtime.tuned(platform))
    tokens = np.reshape(aligned, (4, 4, 4, 2, 2, 2, 2))
    clean, removed = clean.reshape(4, 8, 8), removed.reshape(4, 8, 8)
    for t, i, j, neighbour, down, across in np.ndindex(tokens.shape[:-1]):
        offset = (1, -2)[neighbour]
        here = t, 2 * i + down, 2 * j + across
        there = t + offset, here[1] + offset, here[2]
        exists = 0 <= there[0] < 4 and 0 <= there[1] < 8
        expected = [clean[there] - clean[here], removed[there]] if exists else [0, 0]
        assert tokens[t, i, j, neighbour, down, across] == pytest.approx(expected, abs=1e-5)
