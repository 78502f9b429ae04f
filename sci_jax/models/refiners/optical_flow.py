"""Optical flow between neighbouring frames, by pyramidal Lucas-Kanade, and warping along it. It has no weights.

A square cell of pixels moves as one, so a warp reads a patch for each cell and not for each pixel.
"""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange, reduce
from jaxtyping import Array, Bool, Float

from sci_jax.models.filters import blur
from sci_jax.types import Video

Motion = Float[Array, "2 time row column"]  # of each cell, in pixels down and across
Flow = Float[Array, "2 2 time row column"]  # the motion to the next frame, and to the one before
System = Float[Array, "5 *cell"]  # a_yy, a_yx, a_xx, b_y, b_x of the normal equations Av = b

CELL = 4
SUBPIXELS = 256
LEVELS = 3
COARSE_STEPS = 3
POOLED_FRAMES = 2.0  # the deviation of a Gaussian in time
LEAST_MISFIT = 2e-5  # a squared difference; cells that fit far worse, as at an occlusion, count for little


def _lanczos(fractions: Array, taps: int) -> Float[Array, "*any tap"]:
    """From a table, since sines would take as long as the filter itself."""
    distances = np.linspace(0, 1, SUBPIXELS + 1)[:, None] + taps // 2 - 1 - np.arange(taps)
    table = np.sinc(distances) * np.sinc(distances / (taps // 2))
    table /= table.sum(1, keepdims=True)
    return jnp.asarray(table, fractions.dtype)[(SUBPIXELS * fractions).round().astype(int)]


def _filtered(weights: Float[Array, "cell tap"], shifted: list[Array]) -> Array:
    first, *rest = (weights[:, tap, None, None] * patches for tap, patches in enumerate(shifted))
    return sum(rest, first)


def warp(
    video: Float[Array, "time height width channel"], offset: Array | int, motion: Motion, taps: int
) -> tuple[Float[Array, "time row column y x_and_channel"], Bool[Array, "time row column y x_and_channel"]]:
    """Frame t + `offset`, moved onto each cell of frame t, and where it has a pixel to give."""
    frames, height, width, channels = video.shape
    side = CELL + taps - 1
    frame, *cell = jnp.indices(motion.shape[1:]).reshape(3, -1)
    source = frame + offset
    corners = CELL * jnp.stack(cell) + motion.reshape(2, -1)
    ends = np.array([height, width])[:, None]
    row, column = jnp.clip(jnp.floor(corners).astype(int), -CELL, ends) + side + 1 - taps // 2

    rows = jnp.pad(video, [(0, 0), (side, side), (side, side), (0, 0)], "edge").reshape(frames, height + 2 * side, -1)
    starts = jnp.stack([source.clip(0, frames - 1), row, channels * column], -1)
    axes = jax.lax.GatherDimensionNumbers((1, 2), (0,), (0, 1, 2))
    patches = jax.lax.gather(rows, starts, axes, (1, side, side * channels), mode="clip")
    down, across = _lanczos(corners % 1, taps)
    lines = _filtered(down, [patches[:, i : i + CELL] for i in range(taps)])
    moved = _filtered(across, [lines[..., channels * i : channels * (i + CELL)] for i in range(taps)])

    def inside(corner: Array, length: int, repeats: int) -> Array:
        places = corner[:, None] + np.arange(CELL).repeat(repeats)
        return (places > -0.5) & (places < length - 0.5)

    has_row = inside(corners[0], height, 1) & (source == source.clip(0, frames - 1))[:, None]
    is_valid = has_row[..., None] & inside(corners[1], width, channels)[:, None]
    shape = *motion.shape[1:], CELL, -1
    return moved.reshape(shape), is_valid.reshape(shape)


def cells_of(video: Array) -> Array:
    """(time, height, width, ...) in the layout that `warp` gives."""
    extra = [(0, -side % CELL) for side in video.shape[1:3]]
    padded = jnp.pad(video, [(0, 0), *extra, (0, 0)], "edge")
    return rearrange(padded, "t (h y) (w x) c -> t h w y (x c)", y=CELL, x=CELL)


def _solve(system: System, ridge: float, prior: Array) -> Array:
    """The v that minimises vᵀAv − 2bᵀv + ridge · |v − prior|²."""
    yy, yx, xx, by, bx = system
    yy += ridge
    xx += ridge
    by += ridge * prior[0]
    bx += ridge * prior[1]
    return jnp.stack([xx * by - yx * bx, yy * bx - yx * by]) / (yy * xx - yx * yx)


def _about(system: System, velocity: Array) -> System:
    """The same equations, for the departure from `velocity`."""
    yy, yx, xx, by, bx = system
    return jnp.stack([yy, yx, xx, by - yy * velocity[0] - yx * velocity[1], bx - yx * velocity[0] - xx * velocity[1]])


def _system(video: Video, here: Array, offset: int, motion: Motion) -> System:
    """Each cell's equations for its velocity, linearised about `motion`. `here` holds its pixels and their slopes."""
    moved, is_valid = warp(video[..., None], offset, motion, 4)
    pixels, down, across = here
    change = (moved - pixels).reshape(*motion.shape[1:], -1)
    is_valid = is_valid.reshape(change.shape)
    down, across = (slope.reshape(change.shape) * is_valid for slope in (down, across))
    products = down * down, down * across, across * across, down * change, across * change, change * change
    yy, yx, xx, y_change, x_change, misfit = (each.mean(-1) for each in products)
    by = offset * (yy * motion[0] + yx * motion[1] - y_change)
    bx = offset * (yx * motion[0] + xx * motion[1] - x_change)
    return jnp.stack([yy, yx, xx, by, bx]) / (misfit + LEAST_MISFIT)


def improved(video: Video, flow: Flow) -> Flow:
    """One Gauss-Newton step. A velocity is found for several frames together, and each frame then departs from it:
    first over a wide area, as when a camera shakes, and then locally."""
    video = blur(video, 1)
    padded = jnp.pad(video, [(0, 0), (1, 1), (1, 1)], "edge")
    slopes = (padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]) / 2, (padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]) / 2
    here = jnp.stack([cells_of(each[..., None]) for each in (video, *slopes)])
    system = jnp.stack([_system(video, here, 1, flow[0]), _system(video, here, -1, flow[1])], 1)
    times = np.arange(len(video))
    nearby = np.exp(-0.5 * ((times[:, None] - times) / POOLED_FRAMES) ** 2).astype(np.float32)

    def pooled(maps: Array) -> Array:
        return jnp.einsum("st,ktij->ksij", nearby / nearby.sum(1, keepdims=True), maps, precision="highest")

    lasting = pooled((system[:, 0] + system[:, 1]) / 2)
    broad = _solve(blur(lasting, 5), 0.02, blur(pooled((flow[0] - flow[1]) / 2), 2))
    steady = _solve(blur(lasting, 1), 0.3, broad)[:, None]
    shaken = steady + _solve(blur(_about(system, steady), 5), 1.0, jnp.zeros(2))
    local = _solve(blur(system, 1), 2.0, shaken)
    return jnp.stack([local[:, 0], -local[:, 1]])


def first_flow(video: Video, levels: int = LEVELS) -> Flow:
    """From smaller copies of the video alone; `improved` adds the detail."""
    frames, height, width = video.shape
    shape = 2, 2, frames, math.ceil(height / CELL), math.ceil(width / CELL)
    if levels == 1:
        return jnp.zeros(shape, video.dtype)
    even = jnp.pad(video, [(0, 0), (0, height % 2), (0, width % 2)], "edge")
    half = reduce(even, "t (h 2) (w 2) -> t h w", "mean")
    flow = jax.lax.fori_loop(0, COARSE_STEPS, lambda _, flow: improved(half, flow), first_flow(half, levels - 1))
    doubled = jax.image.resize(flow, (*shape[:3], *(2 * side for side in flow.shape[3:])), "linear")
    return 2 * doubled[..., : shape[3], : shape[4]]


def _motion_at(motion: Motion, frame: Array, place: Array) -> Array:
    row, column = (place // CELL).astype(int)
    frames, rows, columns = motion.shape[1:]
    return motion[:, frame.clip(0, frames - 1), row.clip(0, rows - 1), column.clip(0, columns - 1)]


def tracks(flow: Flow, frame: Array, place: Float[Array, "2 *point"], reach: int) -> Float[Array, "offset 2 *point"]:
    """How far each point has moved, from `reach` frames before its own to as many after it."""

    def follow(motion: Motion, direction: int) -> Array:
        def step(moved: Array, taken: Array) -> tuple[Array, Array]:
            moved += _motion_at(motion, frame + direction * taken, place + moved)
            return moved, moved

        return jax.lax.scan(step, jnp.zeros(place.shape, flow.dtype), jnp.arange(reach))[1]

    return jnp.concatenate([follow(flow[1], -1)[::-1], jnp.zeros((1, *place.shape), flow.dtype), follow(flow[0], 1)])


def motions_to(flow: Flow, offsets: Sequence[int]) -> Float[Array, "offset 2 time row column"]:
    """Of the cells, to the frames that lie these `offsets` away."""
    reach = max(map(abs, offsets))
    frame, *cell = jnp.indices(flow.shape[2:])
    moved = tracks(flow, frame, CELL * (jnp.stack(cell) + 0.5), reach)
    return jnp.stack([moved[reach + offset] for offset in offsets])
