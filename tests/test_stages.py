"""Each stage alone, around fake inner stages."""

import itertools

import numpy as np
import pytest
from hypothesis import given, strategies as st

from sci_jax import physics
from sci_jax.inference.colour import Colour
from sci_jax.inference.dimming import Dimmed, RetriedDimmer
from sci_jax.inference.ensemble import Ensemble
from sci_jax.inference.refinement import Refined
from sci_jax.inference.stage import Counted, split_and_join
from sci_jax.inference.tiling import Tiled, Tiling, refiner_tiling
from sci_jax.types import Answer, Job


class Fake:
    """Answers with the job's mask, or with `answer(job)`. It reads `ahead` jobs early, as a pool of workers does."""

    def __init__(self, answer=lambda job: Answer(job.mask, np.ones_like(job.mask)), ahead=2):
        self.answer = answer
        self.ahead = ahead
        self.jobs = []
        self.closed = False

    def __call__(self, jobs):
        waiting = []
        try:
            for job in jobs:
                self.jobs.append(job)
                waiting.append(job)
                if len(waiting) > self.ahead:
                    yield self.answer(waiting.pop(0))
            yield from map(self.answer, waiting)
        finally:
            self.closed = True


def random_job(*shape):
    mask = np.random.default_rng(0).random(shape, np.float32)
    return Job(mask.sum(-3), mask, 0.1)


@given(st.lists(st.integers(1, 5), max_size=8), st.integers(0, 6))
def test_each_item_gets_the_answers_to_its_own_parts(counts, ahead):
    def split(item):
        return [(*item, part) for part in range(item[1])], list

    joined = list(split_and_join(Fake(str, ahead), enumerate(counts), split))
    assert joined == [[str((n, count, part)) for part in range(count)] for n, count in enumerate(counts)]


def test_an_endless_stream_is_read_lazily_and_closed():
    inner = Fake(str)
    joined = split_and_join(inner, itertools.count(), lambda item: ([item] * 3, list))
    assert next(joined) == ["0"] * 3 and len(inner.jobs) == 5
    joined.close()
    assert inner.closed


def test_tiles_cut_every_array_of_a_window_alike():
    job = random_job(2, 3, 70, 150)
    job = job._replace(pixel_noise=2 * job.y, first=Answer(3 * job.mask, 4 * job.mask))
    inner = Fake(lambda tile: Answer(tile.first.frames + tile.pixel_noise[:, None], tile.first.variance))
    (answer,) = Tiled(inner, lambda shape: Tiling(shape, 4, 0, 64))([job])
    assert len(inner.jobs) == 8 and {tile.mask.shape for tile in inner.jobs} == {(2, 3, 52, 64)}
    np.testing.assert_allclose(answer, [3 * job.mask + 2 * job.y[:, None], 4 * job.mask], rtol=1e-5)


@pytest.mark.parametrize(
    ("shape", "count", "size"),
    [((1, 8, 128, 128), 1, (128, 128)), ((4, 8, 256, 256), 2, (144, 256)), ((1, 8, 2048, 2048), 25, (436, 436))],
)
def test_the_refiners_tiles_fill_two_cores_and_stay_small(shape, count, size):
    tiles = refiner_tiling(shape).tiles
    assert len(tiles) == count and tuple(span.stop for span in tiles[0]) == size


def test_an_ensemble_undoes_its_views():
    job = random_job(3, 8, 9)
    inner = Fake()
    (answer,) = Ensemble(inner, 5)([job])
    assert len({view.mask.tobytes() for view in inner.jobs}) == 5
    assert all(np.allclose(view.y, view.mask.sum(0)) for view in inner.jobs)
    np.testing.assert_allclose(answer.frames, job.mask, atol=1e-6)


def test_colour_goes_plane_by_plane():
    job = random_job(3, 2, 8, 9)
    inner = Fake()
    answers = list(Colour(inner)([job, job]))
    assert [plane.mask.shape for plane in inner.jobs] == 6 * [(2, 8, 9)]
    np.testing.assert_equal([answer.frames for answer in answers], [job.mask, job.mask])


def test_the_luma_pass_sees_a_mosaic_without_its_colour():
    scene = np.broadcast_to([0.2, 0.4, 0.9], (2, 8, 8, 3))
    mask = 0.5 + physics.random_mask((2, 8, 8)) / 2
    job = Job(physics.simulate(scene, mask, bayer="grbg"), mask, 0).map(physics.split_planes)
    inner = Fake(lambda job: Answer(np.broadcast_to(job.y / job.mask.sum(0), job.mask.shape), None))
    (answer,) = Colour(inner, "grbg")([job])
    assert [seen.y.shape for seen in inner.jobs] == [*4 * [(4, 4)], (8, 8)]
    np.testing.assert_allclose(inner.jobs[-1].y, 0.5 * mask.sum(0), atol=1e-5)
    np.testing.assert_allclose(answer.frames.mean((1, 2, 3)), [0.4, 0.2, 0.9, 0.4], atol=1e-5)


def recording(video, planes=1):
    """Jobs of four frames whose masks are the frames, so that the default fake answers them perfectly."""
    for number, frames in enumerate(video.reshape(-1, 4, *video.shape[1:])):
        for plane in range(planes):
            yield Job(
                np.full(video.shape[1:], 10.0 * number + plane), frames + plane, 0.1, number=number, share=1 / planes
            )


def windows_of(refiner):
    return [window.y[:, 0, 0].tolist() for window in refiner.jobs]


@pytest.mark.parametrize(
    ("context", "windows"),
    [
        (0, [[0], [10], [20], [30], [40], [50]]),
        (1, [[0, 10], [10, 20], [20, 30], [30, 40], [40, 50]]),
        (None, [[0, 10, 20, 30], [30, 40, 50]]),
        (9, [[0, 10, 20, 30, 40, 50]]),
    ],
)
def test_windows_slide_over_each_plane_and_answers_keep_their_order(context, windows, video):
    jobs = list(recording(video[:24], planes=2))
    shares = []
    refiner = Fake(lambda window: Answer(window.first.frames + window.pixel_noise[:, None], window.first.variance))
    answers = list(Refined(Fake(), Counted(refiner, shares.append), context)(jobs))
    assert windows_of(refiner) == [[y + plane for y in window] for window in windows for plane in (0, 1)]
    np.testing.assert_allclose([answer.frames for answer in answers], [job.mask + 0.1 for job in jobs], atol=1e-6)
    assert sum(shares) == pytest.approx(6)


def test_the_default_window_is_shorter_for_large_snapshots(video, monkeypatch):
    monkeypatch.setattr("sci_jax.inference.refinement.DEFAULT_WINDOW_VOXELS", video[:19].size)
    refiner = Fake()
    list(Refined(Fake(), refiner)(recording(video[:12], planes=2)))
    assert windows_of(refiner) == [[0, 10], [1, 11], [10, 20], [11, 21]]


def test_a_snapshot_in_two_windows_takes_their_mean(video):
    refiner = Fake(lambda window: Answer(np.full_like(window.mask, window.y.max()), None))
    assert [answer.frames.mean() for answer in Refined(Fake(), refiner, 1)(recording(video[:12]))] == [10, 15, 20]


def test_windows_end_at_a_cut_but_not_in_a_still_scene(video):
    still = video[0].T + 0.005 * np.random.default_rng(0).standard_normal((2, 1, 128, 128)).repeat(4, 1)
    refiner = Fake()
    list(Refined(Fake(), refiner)(recording(np.concatenate([video[:8], *still, video[8:12]]))))
    assert windows_of(refiner) == [[0, 10], [20, 30], [40]]


def test_a_long_recording_is_read_only_a_few_windows_ahead(video):
    first = Fake()
    still = video[:1].repeat(4, 0)
    jobs = (Job(still[0], still, 0, number=number) for number in itertools.count())
    assert len(list(itertools.islice(Refined(first, Fake())(jobs), 100))) == 100
    assert len(first.jobs) < 115


def test_the_shares_of_a_whole_chain_add_up_to_its_snapshots():
    shares = []
    jobs = [random_job(4, 2, 40, 70)._replace(number=number) for number in range(3)]
    network = Ensemble(Tiled(Counted(Fake(), shares.append, 0.25), lambda shape: Tiling(shape, 1, 0, 64)), 3)
    refiner = Tiled(Counted(Fake(), shares.append, 0.75), lambda shape: refiner_tiling(shape, 64))
    assert len(list(Colour(Refined(network, refiner), "rggb")(jobs))) == 3
    assert sum(shares) == pytest.approx(3) and max(shares) < 0.2


def lights(background, peak):
    y = np.full((8, 8), background, np.float32)
    y[3, 3] = peak
    first = Answer(np.stack([y, y]), np.full((2, 8, 8), 0.16, np.float32))
    return Job(y, np.ones((2, 8, 8), np.float32), 0.4, np.full_like(y, 0.8), first)


LIGHTS = [lights(0, 1.2), lights(0, 4), lights(0.4, 4)]  # only the second is both dark and too bright


def test_only_bright_lights_on_black_are_refined_dimmer_and_they_come_back_at_their_scale():
    inner = Fake(lambda job: job.first)
    for job, answer in zip(LIGHTS, Dimmed(inner)(LIGHTS), strict=True):
        np.testing.assert_array_equal(answer, job.first)
    seen = [(job.y.max(), job.noise, job.pixel_noise.max(), job.first.variance.max()) for job in inner.jobs]
    np.testing.assert_allclose(seen, [(1.2, 0.4, 0.8, 0.16), (1, 0.1, 0.2, 0.01), (4, 0.4, 0.8, 0.16)], 1e-6)


def test_a_network_solves_them_again_and_the_second_answer_counts():
    inner = Fake(lambda job: Answer(np.stack(2 * [job.y.clip(0, 2)]), None))
    answers = RetriedDimmer(inner)(job._replace(first=None) for job in LIGHTS)
    assert [answer.frames.max() for answer in answers] == pytest.approx([1.2, 4, 2])
    assert [job.share for job in inner.jobs] == [1, 1, 1, 0]
