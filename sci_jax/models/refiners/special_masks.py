"""Two kinds of mask that the steered refiner treats apart.

Under a regular code, each pixel opens once and the pixels of a frame lie on a lattice, so motion looks like still
stripes. The network often takes it for them, and plain interpolation errs the other way, so a mix is the better start.
A raster code is the kind in which the pixels of a tile open one after the other.

Twin frames have the same mask, so only their sum is measured.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from sci_jax import physics
from sci_jax.models import filters
from sci_jax.types import Frames, Snapshots

LEAST_RASTER_FRAMES = 36
LEAST_REGULAR_FRAMES = 32  # under shorter or irregular codes, the network alone does better
MISFIT_FACTOR = 2.0  # a change in time counts as motion once its variance is this many times the misfit
LEAST_SUPPORT = 1e-4  # the frames stay as they are where no pixel nearby is open
TWIN_DISTANCE = 0.02  # of the mean squared distance between two frames' masks; a recorded mask has noise


def _is_regular_code(mask: Frames, least_delay: int = 0) -> Bool[Array, ""]:
    """Most pixels open once: within a frame of their neighbour along one axis, and further from it along the other."""
    opens_once = (mask > 0).sum(1) == 1
    turns = mask.argmax(1)
    down, across = (jnp.abs(jnp.diff(turns, axis=axis)) for axis in (1, 2))

    def most(truths: Array) -> Array:
        return truths.mean() > 0.5

    def runs_along(delays: Array, other_delays: Array) -> Array:
        return most((least_delay <= delays) & (delays <= 1)) & most(other_delays > 1)

    return most(opens_once) & (runs_along(across, down) | runs_along(down, across))


def _gaussian(width: float) -> tuple[np.ndarray, tuple[int, int]]:
    """Its taps, and the padding that keeps a picture's size."""
    radius = math.ceil(3 * width)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / width) ** 2)
    return taps / taps.sum(), (radius, radius)


def _interpolated(frames: Frames, y: Snapshots, mask: Frames, in_time: float, in_space: float) -> Frames:
    """A mean of the samples nearby, under a Gaussian of these widths."""

    def smoothed(values: Frames) -> Frames:
        pictures = filters.separable_filter(values, *_gaussian(in_space), "constant")
        return filters.filter_along(pictures, 1, *_gaussian(in_time), "constant")

    return (smoothed(mask * y[:, None]) + LEAST_SUPPORT * frames) / (smoothed(mask**2) + LEAST_SUPPORT)


def raster_code_start(frames: Frames, y: Snapshots, mask: Frames) -> Frames:
    """The mean of `frames` and an interpolation of y under a long raster code. Under any other mask, `frames`."""
    if mask.shape[1] < LEAST_RASTER_FRAMES:
        return frames
    width = math.sqrt(mask.shape[1]) / 3

    def mean_with_interpolation() -> Frames:
        return (frames + _interpolated(frames, y, mask, width, width)) / 2

    return jax.lax.cond(_is_regular_code(mask, least_delay=1), mean_with_interpolation, lambda: frames)


def regular_code_start(frames: Frames, y: Snapshots, mask: Frames) -> Frames:
    """Under a long regular code, an interpolation of y where something large moves. Elsewhere, `frames`.

    Still detail also changes the interpolation in time, but only over short distances, and it leaves a misfit.
    """
    if mask.shape[1] < LEAST_REGULAR_FRAMES:
        return frames

    def mixed_with_interpolation() -> Frames:
        smooth = _interpolated(frames, y, mask, 1.0, 0.47 * math.sqrt(mask.shape[1]))
        motion = filters.blur(filters.blur(smooth, 9).var(1), 6)
        misfit = filters.blur((y - physics.forward(smooth, mask)) ** 2 / (physics.gram(mask) + LEAST_SUPPORT), 9)
        share = motion**2 / (motion**2 + (MISFIT_FACTOR * misfit) ** 2 + 1e-20)
        return frames + share[:, None] * (smooth - frames)

    return jax.lax.cond(_is_regular_code(mask), mixed_with_interpolation, lambda: frames)


def count_twins(mask: Frames) -> Int[Array, "snapshot time"]:
    """How many other frames have each frame's mask."""
    centred = mask - mask.mean(1, keepdims=True)
    products = jnp.einsum("bthw,bshw->bts", centred, centred, precision=jax.lax.Precision.HIGHEST)
    squares = jnp.diagonal(products, axis1=1, axis2=2)
    distances = squares[:, :, None] + squares[:, None] - 2 * products
    return (distances <= TWIN_DISTANCE * distances.mean((1, 2), keepdims=True)).sum(2) - 1


def twin_variance(frames: Frames, mask: Frames) -> Frames:
    """Each result is about the mean of k twins. Such means vary in time k times less than the twins themselves do."""
    seen = filters.blur(frames.var(1, keepdims=True), 6)
    return count_twins(mask)[..., None, None] * seen
