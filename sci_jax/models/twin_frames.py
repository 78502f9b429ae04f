"""The doubt that is left where several frames have the same mask, so that only their sum is measured."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from sci_jax.models import patches
from sci_jax.models.base import Frames

TWIN_DISTANCE = 0.02  # of the mean squared distance between two frames' masks; a recorded mask has noise


def count_twins(mask: Frames) -> Int[Array, "snapshot time"]:
    """How many other frames have each frame's mask."""
    centred = mask - mask.mean(1, keepdims=True)
    products = jnp.einsum("bthw,bshw->bts", centred, centred, precision=jax.lax.Precision.HIGHEST)
    squares = jnp.diagonal(products, axis1=1, axis2=2)
    distances = squares[:, :, None] + squares[:, None] - 2 * products
    return (distances <= TWIN_DISTANCE * distances.mean((1, 2), keepdims=True)).sum(2) - 1


def unseen_variance(frames: Frames, mask: Frames) -> Frames:
    """Each result is about the mean of k twins. Such means vary in time k times less than the twins themselves do."""
    seen = patches.blur(frames.var(1, keepdims=True), 6)
    return count_twins(mask)[..., None, None] * seen
