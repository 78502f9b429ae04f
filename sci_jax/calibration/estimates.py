"""A camera's settings, estimated from a few snapshots. Masks here have a peak of 1, and y is in the file's units."""

import itertools
from typing import NamedTuple

import numpy as np

from sci_jax.calibration.local_fit import Fit, LocalModel, MaskPlanes, Planes, box_mean
from sci_jax.limits import WHITE_LEVELS

FEWEST_WINDOWS = 12
QUIET_SHARE, QUIET_VARIANCE = 0.15, 0.8  # that quantile of pure noise's variance, at a window's 50 degrees of freedom
BRIGHTNESS_BANDS = 5
TEXTURE = 0.005  # of white: the fine texture that a clean scene shows even in its quiet windows
TIME_CORRELATION = 0.25
MASK_ERROR_WEIGHT = 2.5  # such errors run in lines; counted as independent noise, they leave stripes in real captures


def estimate_white(snapshots: list[Planes], exposure: Planes) -> float:
    """y for each unit of exposure, in the brightest patch."""
    lit = np.maximum(box_mean(exposure), 0.5 * exposure.mean())
    return max(float((box_mean(y) / lit).max()) for y in snapshots)


def estimate_scale(white: float, mask_peak: float) -> float:
    """What to call full white. A usual scale that fits is kept, so simulated scenes come back at their brightness."""
    if white <= 0 or 0.02 < white / mask_peak <= 1.1:
        return mask_peak
    usual = sorted(level * unit for level in WHITE_LEVELS for unit in (1, mask_peak))
    return float(next((scale for scale in usual if 0.4 < white / scale <= 1.1), white))


def estimate_dark(snapshots: list[Planes], exposure: Planes, mask: MaskPlanes) -> float:
    """The level of pixels that no frame exposes or, without such pixels, y's intercept against exposure."""
    y, unexposed = np.stack(snapshots), exposure == 0
    if np.count_nonzero(unexposed) >= 32:
        levels = y[:, unexposed].ravel()
    else:
        model = LocalModel(mask, with_offset=True)
        if len(model) < FEWEST_WINDOWS or np.median(model.exposure.std(1) / model.exposure.mean(1)) < 0.02:
            return 0.0
        levels = np.concatenate([model.fit(snapshot).offset for snapshot in snapshots])
    low, level, high = np.percentile(levels, [25, 50, 75])
    darkest, brightest = np.percentile(y.ravel()[:: y.size // 2**16 + 1], [5, 99])
    certain = level > max(5 * (high - low) / len(levels) ** 0.5, 0.002 * brightest)
    return float(level) if certain and level <= darkest + (high - low) else 0.0


class QuietBands(NamedTuple):
    """For each band of brightness, from dark to bright."""

    level: np.ndarray
    variance: np.ndarray  # what the local model leaves in the quietest windows


def quiet_bands(snapshots: list[Planes], valid: list[np.ndarray], model: LocalModel, white: float) -> QuietBands | None:
    """None if there are too few windows to tell."""
    whole = np.concatenate([model.windows(pixels).all(1) for pixels in valid])
    fits = Fit(*(np.concatenate(column)[whole] for column in zip(*map(model.fit, snapshots), strict=True)))
    if len(fits.level) < FEWEST_WINDOWS:
        return None
    bands = np.array_split(fits.level.argsort(), min(BRIGHTNESS_BANDS, len(fits.level) // FEWEST_WINDOWS))
    quiet = np.array([np.quantile(fits.variance[band], QUIET_SHARE) / QUIET_VARIANCE for band in bands])
    level = np.array([max(fits.level[band].mean(), 0.01 * white, 1e-30) for band in bands])
    return QuietBands(level, quiet)


def estimate_noise(
    bands: QuietBands, snapshots: list[Planes], exposure: Planes, model: LocalModel, white: float
) -> float:
    """The deviation left in the quietest windows of each brightness, less what a clean scene's texture would leave."""
    level, quiet = bands
    # Noise never falls with brightness, nor grows faster than it: what a band shows beyond that is texture.
    variance = (quiet * np.maximum(level[:, None] / level, 1) ** 2).min(1).mean()
    texture = TEXTURE * white * float(model.exposure.mean())
    unexposed = exposure == 0
    if np.count_nonzero(unexposed) >= 16 and not any(y[unexposed].any() for y in snapshots):
        texture *= 4  # no sensor reads exactly zero there, so this is a simulation, and most likely a clean one
    return float(np.sqrt(max(variance - texture**2, 0)))


def estimate_noise_growth(bands: QuietBands, model: LocalModel, noise: float) -> float:
    """The share g of the signal s for which the brighter bands show a variance of noise² + (g · s)², weighted.

    An error in a recorded mask gives such noise. So does a scene's texture, which is why the quietest band decides,
    and why g may at most double the variance at the mean signal.
    """
    signal = bands.level * float(model.exposure.mean())
    shares = np.sqrt(np.maximum(bands.variance - noise**2, 0)) / signal
    growth = float(min(shares[len(shares) // 2 :].min(), noise / signal.mean()))
    return MASK_ERROR_WEIGHT * growth if growth > 2 * TEXTURE else 0.0


def _agreement(a: np.ndarray, b: np.ndarray) -> float:
    """The correlation of signs, weighted by size but gently, so that a few windows cannot decide."""
    weights = np.sqrt(np.abs(a * b))
    return float((np.sign(a * b) * weights).sum() / (weights.sum() + 1e-30))


def estimate_sweep(consecutive: list[Planes], model: LocalModel) -> str:
    """Which snapshots run backwards: those that change, within their exposure, against the change between them."""
    if len(consecutive) < 2 or len(model) < 4 * FEWEST_WINDOWS:
        return "forward"
    fits = [model.fit(y) for y in consecutive]
    slopes, changes = [list[np.ndarray](), []], [list[np.ndarray](), []]
    for number, pair in enumerate(itertools.pairwise(fits)):
        for parity, fit in enumerate(pair, number):
            slopes[parity % 2].append(fit.slope)
            changes[parity % 2].append(pair[1].level - pair[0].level)
    even, odd = (_agreement(np.concatenate(s), np.concatenate(c)) for s, c in zip(slopes, changes, strict=True))
    if min(even, odd) > -TIME_CORRELATION or max(even, odd) < TIME_CORRELATION:
        return "forward"
    return "reverse-odd" if odd < 0 else "reverse-even"
