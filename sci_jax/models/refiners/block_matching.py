"""Block matching: finding similar square patches in a video, reading them, and adding them back.

A patch is named by its corner: frame, row and column.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from sci_jax.models.filters import separable_filter
from sci_jax.models.refiners import optical_flow
from sci_jax.types import Shape, Video

Corners = Int[Array, "*any 3"]
Patches = Float[Array, "*any side side"]

TAPER_SHAPE = 2.5  # Kaiser's β
# On a GPU, XLA selects up to this many values from a matrix with rows at least this long. Otherwise it sorts them.
MOST_SELECTED = 16
SHORTEST_SELECTED_ROW = 1024


def _blocks(video: Video, corners: Corners, shape: Shape) -> Array:
    def block(corner: Corners) -> Array:
        return jax.lax.dynamic_slice(video, corner, shape, allow_negative_indices=False)

    return jnp.vectorize(block, signature="(3)->(t,h,w)")(corners)


def read(video: Video, corners: Corners, side: int) -> Patches:
    return _blocks(video, corners, (1, side, side))[..., 0, :, :]


def _tapered(patches: Patches) -> Patches:
    side = patches.shape[-1]
    taper = np.kaiser(side, TAPER_SHAPE).astype(np.float32)
    return (patches * np.outer(taper, taper)).reshape(-1, side, side)


def _scatter(video: Array, corners: Corners, patches: Array) -> Array:
    axes = jax.lax.ScatterDimensionNumbers((1, 2), (0,), (0, 1, 2))
    return jax.lax.scatter_add(video, corners.reshape(-1, 3), patches, axes, mode="drop")


def add(video: Video, corners: Corners, patches: Patches, spare_columns: int = 0) -> Video:
    """Add the patches, tapered towards their edges. Those whose corners lie outside the video are dropped.

    If the video ends in `spare_columns` that no patch reaches, each patch is widened by as many zeros.
    """
    return _scatter(video, corners, jnp.pad(_tapered(patches), [(0, 0), (0, 0), (0, spare_columns)]))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def exact_sum(shape: Shape, corners: Corners, patches: Patches, most_weight: Array) -> Video:
    """What `add` gives on zeros, summed as integers so that it repeats. `most_weight` bounds their weights."""
    unit = (jnp.abs(patches).max() * jnp.maximum(most_weight, 1) + 1e-20) / 2**30
    return unit * _scatter(jnp.zeros(shape, jnp.int32), corners, jnp.round(_tapered(patches) / unit).astype(jnp.int32))


@exact_sum.defjvp
def _exact_sum_and_change(shape: Shape, inputs: tuple, changes: tuple) -> tuple[Video, Video]:
    return exact_sum(shape, *inputs), add(jnp.zeros(shape, changes[1].dtype), inputs[0], changes[1])


def aggregation_weights(shape: Shape, corners: Corners, side: int) -> Video:
    """What `add` gives for patches of ones."""
    counts = jnp.zeros(shape, jnp.float32).at[tuple(jnp.unstack(corners, axis=-1))].add(1, mode="drop")
    return separable_filter(counts, np.kaiser(side, TAPER_SHAPE), (side - 1, 0), "constant")


def grid(key: Array, shape: Shape, side: int, stride: int) -> Int[Array, "patch 3"]:
    """Corners `stride` apart, at a random offset on each frame."""
    frames, height, width = shape
    frame, row, column = jnp.indices((frames, (height - side) // stride + 2, (width - side) // stride + 2))
    down, across = jax.random.randint(key, (2, frames, 1, 1), 0, stride, jnp.int32)
    corners = jnp.stack([frame, row * stride - down, column * stride - across], -1)
    return jnp.clip(corners.reshape(-1, 3), 0, np.array(shape, np.int32) - np.array([1, side, side], np.int32))


def search_window(shape: Shape, side: int, window: Shape) -> Shape:
    """`window`, cut to the corners that a video has."""
    return tuple(np.minimum(window, np.array(shape) - (0, side - 1, side - 1)).tolist())


def _largest(scores: Array, count: int) -> Array:
    return jax.lax.top_k(scores, count)[1]


def largest_in_turns(scores: Float[Array, "*any score"], count: int) -> Int[Array, "*any count"]:
    """The places of the `count` largest scores in each row, in falling order, without a sort on a GPU."""
    if scores.shape[-1] < SHORTEST_SELECTED_ROW:
        return _largest(scores, count)

    @jax.custom_batching.custom_vmap
    def in_turns(scores: Array) -> Array:
        rows = scores.reshape(-1, scores.shape[-1])
        found = []
        for start in range(0, count, MOST_SELECTED):
            found.append(_largest(rows, min(MOST_SELECTED, count - start)))
            is_taken = (found[-1][:, None] == jnp.arange(rows.shape[1])[:, None]).any(-1)
            rows = jnp.where(is_taken, -jnp.inf, rows)
        return jnp.concatenate(found, -1).reshape(*scores.shape[:-1], count)

    in_turns.def_vmap(lambda size, is_batched, scores: (in_turns(scores), True))  # a batch is more rows of the matrix
    return in_turns(scores)


def match(
    video: Video,
    corners: Int[Array, "patch 3"],
    side: int,
    window: Shape,
    count: int,
    spacing: int = 1,
    flow: optical_flow.Flow | None = None,
) -> Int[Array, "patch count 3"]:
    """The `count` patches nearest to each given one, by squared distance over pixels `spacing` apart.

    The candidates are a `window` of corners around it, which follows the `flow` and moves inwards at the video's ends.
    """
    frames, rows, columns = window = search_window(video.shape, side, window)
    first_frames = jnp.clip(corners[:, :1] - frames // 2, 0, len(video) - frames)
    searched = first_frames + jnp.arange(frames, dtype=jnp.int32)
    centres = jnp.broadcast_to(corners[:, None, 1:], (*searched.shape, 2))
    if flow is not None:
        moved = optical_flow.tracks(flow, corners[:, 0], corners[:, 1:].T + side / 2, frames - 1)
        steps = searched - corners[:, :1] + frames - 1
        centres += jnp.take_along_axis(jnp.moveaxis(moved, 2, 0), steps[..., None], 1).round().astype(jnp.int32)
    size = rows + side - 1, columns + side - 1
    last_start = np.subtract(video.shape[1:], size, dtype=np.int32)
    starts = jnp.dstack([searched, jnp.clip(centres - np.array(window[1:], np.int32) // 2, 0, last_start)])

    around = _blocks(video, starts, (1, *size))[:, :, 0]
    own = _blocks(video, corners, (1, side, side))
    distances = jnp.zeros((len(corners), *window), video.dtype)
    for i, j in itertools.product(range(0, side, spacing), repeat=2):
        distances += (around[..., i : i + rows, j : j + columns] - own[..., i : i + 1, j : j + 1]) ** 2
    on_gpu, elsewhere = (functools.partial(select, count=count) for select in (largest_in_turns, _largest))
    nearest = jax.lax.platform_dependent(-distances.reshape(len(corners), -1), cuda=on_gpu, default=elsewhere)
    frame, row, column = jnp.unravel_index(nearest, window)
    return jnp.take_along_axis(starts, frame[..., None], 1) + jnp.stack([0 * frame, row, column], -1)
