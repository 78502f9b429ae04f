"""Velocities from the snapshot itself, by cross-correlation in windows, as in particle image velocimetry.

Dense tracers and other fine, fast detail are lost in a first estimate, so its optical flow misses their motion. The
snapshot times one frame's centred mask is still a very noisy picture of that frame, and a window of it is enough.
"""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sci_jax.models.filters import blur
from sci_jax.models.refiners.optical_flow import CELL, Flow
from sci_jax.physics.operator import sum_frames
from sci_jax.types import Frames, Snapshots

WindowPictures = Float[Array, "*any window_row window_column height width"]

WINDOW = 48
LAGS = 3  # frames up to this far apart are correlated
SPEEDS = np.arange(-12, 12.1, 0.25, dtype=np.float32)  # pixels a frame, along each axis
LEAST_SIGNIFICANCE = 5.0  # in deviations; chance gives up to about 4
LEAST_AGREEMENT = 0.1  # the flow has found a velocity if this share of a window lies within a pixel of it
LEAST_DEVIATION = 0.7  # of a window's mean; surer cells, as of a still background, keep their flow


def _starts(length: int) -> np.ndarray:
    return np.linspace(0, max(length - WINDOW, 0), math.ceil(length / WINDOW)).astype(int)


def _windows(pictures: Array) -> WindowPictures:
    height, width = pictures.shape[-2:]
    rows = jnp.stack([pictures[..., i : i + WINDOW, :] for i in _starts(height)], -3)
    return jnp.stack([rows[..., j : j + WINDOW] for j in _starts(width)], -3)


def _interpolation(places: np.ndarray, length: int) -> Float[np.ndarray, "place length"]:
    """The matrix that reads a periodic signal at `places`, linearly."""
    distances = (places[:, None] - np.arange(length) + length / 2) % length - length / 2
    return np.maximum(1 - np.abs(distances), 0).astype(np.float32)


def window_velocities(
    y: Snapshots, mask: Frames
) -> tuple[Float[Array, "2 snapshot row column"], Float[Array, "snapshot row column"]]:
    """Each window's likeliest velocity, and by how many deviations it stands out from chance."""
    exposure = sum_frames(mask)
    detail = y - exposure * blur(y * exposure, 4) / (blur(exposure**2, 4) + 1e-6)
    detail = _windows(detail / jnp.sqrt(blur(detail**2, 9) + 1e-4))
    codes = _windows(mask - exposure[:, None] / mask.shape[1])
    codes -= codes.mean((-2, -1), keepdims=True)
    size = detail.shape[-2:]
    of_frames, of_codes = (jnp.fft.rfft2(each) for each in (codes * detail[:, None], codes))
    autocorrelation = jnp.fft.irfft2(jnp.abs(jnp.fft.rfft2(detail)) ** 2, size) / math.prod(size)

    def correlation(spectra: Array, lag: int) -> WindowPictures:
        return jnp.fft.irfft2((spectra[:, :-lag].conj() * spectra[:, lag:]).sum(1), size)

    pairs = {lag: mask.shape[1] - lag for lag in range(1, min(LAGS + 1, mask.shape[1]))}
    scores = jnp.zeros(())
    for lag, count in pairs.items():
        # A mask that slides would pass for motion, so the correlation that it causes is taken off.
        moved = (correlation(of_frames, lag) - correlation(of_codes, lag) * autocorrelation).at[..., 0, 0].set(0)
        moved /= jnp.sqrt((moved**2).mean((-2, -1), keepdims=True) + 1e-6)
        down, across = (_interpolation(lag * SPEEDS, length) for length in size)
        scores += math.sqrt(count / sum(pairs.values())) * jnp.einsum("ui,...ij,vj->...uv", down, moved, across)
    scores = scores.reshape(*scores.shape[:-2], -1)
    best = jnp.stack(jnp.divmod(scores.argmax(-1), len(SPEEDS)))
    return jnp.asarray(SPEEDS)[best], scores.max(-1)


def _cells_in_windows(length: int) -> Float[np.ndarray, "cell window"]:
    """Ones where a cell lies nearest to a window's middle."""
    middles = _starts(length) + min(WINDOW, length) / 2
    nearest = np.abs(np.arange(0, length, CELL)[:, None] + CELL / 2 - middles).argmin(1)
    return np.eye(len(middles), dtype=np.float32)[nearest]


def with_missed_velocities(flow: Flow, y: Snapshots, mask: Frames, deviation: Frames) -> Flow:
    """Where the flow has missed a window's velocity, the cells in which the first estimate is unsure get it."""
    rows, columns = map(_cells_in_windows, y.shape[1:])

    def of_cells(of_windows: Array) -> Array:
        return of_windows[..., rows.argmax(1), :][..., columns.argmax(1)]

    def window_mean(cells: Array) -> Array:
        sums = jnp.einsum("ri,...rc,cj->...ij", rows, cells.astype(flow.dtype), columns)
        return of_cells(sums / np.outer(rows.sum(0), columns.sum(0)))

    velocity, significance = map(of_cells, window_velocities(y, mask))
    by_snapshot = flow.reshape(2, 2, *mask.shape[:2], *flow.shape[3:])
    agrees = ((by_snapshot[0].mean(2) - velocity) ** 2).sum(0) < 1
    unsure = blur(deviation.mean(1), 4)[:, ::CELL, ::CELL]
    is_missed = (significance > LEAST_SIGNIFICANCE) & (window_mean(agrees) < LEAST_AGREEMENT)
    is_taken = is_missed & (unsure > LEAST_DEVIATION * window_mean(unsure))
    found = jnp.stack([velocity, -velocity])[:, :, :, None]
    return jnp.where(is_taken[:, None], found, by_snapshot).reshape(flow.shape)
