"""A better start under a long raster code, in which the pixels of a tile open one after the other, row by row.

Under such a code, motion looks like still stripes, and the network often takes it for them. Plain interpolation errs
the other way, so the mean of the two is nearer the truth than either.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from sci_jax.models import patches
from sci_jax.models.base import Frames, Snapshots

LEAST_FRAMES = 36  # under shorter or shuffled codes, the network alone does better
LEAST_SUPPORT = 1e-4  # the frames stay as they are where no pixel nearby is open


def is_raster_code(mask: Frames) -> Bool[Array, ""]:
    """Most pixels open once: one frame after their neighbour along one axis, and further from it along the other."""
    opens_once = (mask > 0).sum(1) == 1
    turns = mask.argmax(1)
    down, across = (jnp.abs(jnp.diff(turns, axis=axis)) for axis in (1, 2))

    def most(truths: Array) -> Array:
        return truths.mean() > 0.5

    return most(opens_once) & ((most(across == 1) & most(down > 1)) | (most(down == 1) & most(across > 1)))


def _smoothed(frames: Frames) -> Frames:
    """By a Gaussian in space and time, a third as wide as the code's tile."""
    width = math.sqrt(frames.shape[1]) / 3
    radius = math.ceil(3 * width)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / width) ** 2)
    taps /= taps.sum()
    in_space = patches.separable_filter(frames, taps, (radius, radius), "constant")
    return patches.filter_along(in_space, 1, taps, (radius, radius), "constant")


def steadied(frames: Frames, y: Snapshots, mask: Frames) -> Frames:
    """The mean of `frames` and an interpolation of y under a long raster code. Under any other mask, `frames`."""
    if mask.shape[1] < LEAST_FRAMES:
        return frames

    def mean_with_interpolation() -> Frames:
        total, support = _smoothed(mask * y[:, None]), _smoothed(mask**2)
        return (frames + (total + LEAST_SUPPORT * frames) / (support + LEAST_SUPPORT)) / 2

    return jax.lax.cond(is_raster_code(mask), mean_with_interpolation, lambda: frames)
