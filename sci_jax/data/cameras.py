"""Masks of the kinds that cameras have, drawn on the device."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from sci_jax.data.random_stream import RandomStream
from sci_jax.types import Video


def _cycling_code(draws: Float[Array, "2 2"], frames: int, side: int) -> Array:
    """The pixels of a 2x2 tile open in turn, again and again, so frames four apart cannot be told from each other."""
    turns = draws.ravel().argsort().reshape(2, 2)
    return jnp.tile(turns, (side // 2 + 1,) * 2)[:side, :side] == (jnp.arange(frames) % 4)[:, None, None]


def _shuffled_shutter(draw: RandomStream, frames: int, side: int) -> Array:
    """A rolling shutter whose rows are shuffled regularly, so that the pixels of a frame lie on a lattice."""
    rows, columns = jnp.indices((side, side))
    turns = rows * draw.between(0, 1) ** 3 + columns * draw.between(0.1, 0.9) + draw.between(0, 1)
    return (turns % 1 * frames).astype(int) == jnp.arange(frames)[:, None, None]


def binary_mask(draw: RandomStream, frames: int, side: int, optical: Array) -> Video:
    """Random or shifting, of any density; at times periodic, or with every pixel open equally often."""
    tile = math.isqrt(frames - 1) + 1
    # A sensor with a shutter in each pixel. Most give one frame to each pixel of a square tile.
    pixel_coded = ~optical & draw.chance(0.42 if tile**2 == frames else 0.07)
    tiled = pixel_coded & draw.chance(0.7 if tile**2 == frames else 0.15)
    shifting = draw.chance(0.45) & ~pixel_coded
    coarse = jnp.where(draw.chance(0.4), 2.0, draw.between(1.3, 3.0))
    is_coarse = draw.chance(jnp.where(optical, 0.6, 0.06)) & ~pixel_coded
    element = jnp.where(is_coarse, coarse, 1.0)  # pixels under one mask element
    periodic = draw.chance(jnp.where(pixel_coded, 0.35, 0.03))
    period = jnp.where(periodic, 2 ** draw.between(jnp.where(pixel_coded, 1, 2), 5).astype(int), side + frames)

    times = jnp.arange(frames)
    rows = ((jnp.arange(side) / element + draw.between(0, 0.99)).astype(int) % period)[:, None]
    columns = ((jnp.arange(side) + shifting * times[:, None]) / element + draw.between(0, 0.99)).astype(int) % period
    field = jax.random.uniform(draw.key(), (frames, side + frames, side + frames))
    turns = jnp.where(draw.chance(0.3), jnp.arange(tile**2), field[0, :tile, :tile].ravel().argsort())
    field = field[(times * ~shifting)[:, None, None], rows, columns[:, None]]

    density = jnp.where(draw.chance(0.2), draw.between(0.08, 0.7), 0.5)
    openings = jnp.where(draw.chance(0.3), 1, jnp.ceil(frames * draw.between(0.02, 0.5)))
    rank = sum(field > other for other in field)
    mask = jnp.where(pixel_coded, rank < openings, field < density)
    in_turn = jnp.tile(turns.reshape(tile, tile) % frames, (side // tile + 1,) * 2)[:side, :side]
    mask = jnp.where(tiled, in_turn == times[:, None, None], mask)
    cycling = ~optical & draw.chance(0.12 if frames > 8 else 0.01)
    mask = jnp.where(cycling, _cycling_code(field[0, :2, :2], frames, side), mask)
    rolling = ~optical & ~pixel_coded & draw.chance(0.3 if frames > 16 else 0.02)
    mask = jnp.where(rolling, _shuffled_shutter(draw, frames, side), mask)
    return jnp.where(draw.chance(0.5), mask, mask[::-1]).astype(jnp.float32)


def ideal_mask(draw: RandomStream, frames: int, side: int) -> Video:
    """Half open, with elements of one pixel: random, or one pattern that moves sideways by a pixel a frame."""
    field = jax.random.bernoulli(draw.key(), 0.5, (frames, side, side + frames))
    shifting = jnp.stack([field[0, :, t : t + side] for t in range(frames)])
    mask = jnp.where(draw.chance(0.65), shifting, field[..., :side])
    return jnp.where(draw.chance(0.5), mask, mask[::-1]).astype(jnp.float32)


def through_optics(draw: RandomStream, mask: Video) -> Video:
    """The mask as a camera records it: blurred, uneven, and seldom black."""
    leak = draw.between(0, 0.26)
    for axis in (1, 2):
        before = leak * draw.between(0.5, 1.3)
        after = leak * draw.between(0.5, 1.3)
        mask = (1 - before - after) * mask + before * jnp.roll(mask, 1, axis) + after * jnp.roll(mask, -1, axis)
    floor = jnp.maximum(draw.between(-0.1, 0.2), 0)
    uneven = jax.random.uniform(draw.key(), mask.shape, minval=0.94)
    return (floor + (1 - floor) * mask) * draw.between(0.6, 1.0) * uneven


def dwell_times(draw: RandomStream, frames: int) -> Float[Array, "time 1 1"]:
    """Each frame's share of light, where a moving mask slows down to turn round at one end of the exposure."""
    from_end = jnp.where(draw.chance(0.5), jnp.arange(frames), jnp.arange(frames)[::-1])
    return (1 + draw.between(0, 1.6) * jnp.exp(-((from_end / draw.between(0.4, 1.6)) ** 2)))[:, None, None]


def recording_error(draw: RandomStream, mask: Video) -> Video:
    """How the true mask differs from the one that calibration has fitted: in place, blur, contrast and line gains."""
    error = draw.between(-0.1, 0.05) * (mask - mask.mean())
    blur = draw.between(-0.02, 0.04)
    for axis in (1, 2):
        before = jnp.roll(mask, 1, axis)
        after = jnp.roll(mask, -1, axis)
        error += draw.between(-0.06, 0.06) * (before - after) + blur * (before + after - 2 * mask)
    rows, columns = jax.random.normal(draw.key(), (2, mask.shape[-1]))
    return error + mask * (draw.between(0, 0.01) * rows[:, None] + draw.between(0, 0.01) * columns)


def spectral_cube(draw: RandomStream, video: Float[Array, "snapshot time side side"]) -> Array:
    """A still scene whose frames are bands: two materials, each with a smooth spectrum, which may be the same."""
    bands = jnp.linspace(0, 1, video.shape[1])[:, None, None]

    def spectrum() -> Array:
        peak = jnp.exp(-(((bands - draw.between(0, 1)) / draw.between(0.15, 0.8)) ** 2))
        return 1 - draw.between(0.3, 0.95) * (1 - peak)

    picture = video[:, :1]
    edge = picture.mean() + draw.between(-1, 1) * picture.std()
    share = draw.chance(0.6) * jax.nn.sigmoid(3 * (picture - edge) / (picture.std() + 1e-3))
    return picture * (share * spectrum() + (1 - share) * spectrum())


def sheared(video: Video, step: Array) -> Array:
    """Each frame moved `step` pixels further than the last, as in a streak or spectral camera. It wraps round."""
    moves = step * jnp.arange(video.shape[-3])
    return jax.vmap(lambda frame, move: jnp.roll(frame, move, -1), (-3, 0), -3)(video, moves)
