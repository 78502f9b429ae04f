"""Pixels that do not measure the scene: dead, hot and saturated ones. They are taken out of the mask."""

import numpy as np

from sci_jax.calibration.local_fit import MaskPlanes, Planes, box_mean

_AROUND = np.array([(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]).T
FEWEST_SATURATED = 24


def find_stuck(y: Planes, exposure: Planes, full_white: float = 0.0) -> np.ndarray:
    """Pixels far brighter than all around them, or black among bright ones. A line of them counts.

    A pixel that a scene of `full_white` could light is a glint, and is kept.
    """
    usual_exposure = exposure.mean()
    around = box_mean(y) / np.maximum(box_mean(exposure), 0.1 * usual_exposure)
    # A hot pixel cannot raise this by much, as it could the brightest patch.
    white = float(np.percentile(around.ravel()[:: around.size // 2**16 + 1], 99))
    if white <= 0.02 * around.max():  # a few bright points on black are the scene, not defects
        return np.zeros(y.shape, bool)
    margin, lit = 0.35 * white * usual_exposure, exposure > 0.4 * usual_exposure
    maybe_hot, maybe_dead = (
        y > exposure * around + margin,
        lit & (y < 0.02 * exposure * around) & (around > 0.1 * white),
    )
    plane, row, column = at = np.nonzero(maybe_hot | maybe_dead)
    rows, columns = np.abs(row[:, None] + _AROUND[0]), np.abs(column[:, None] + _AROUND[1])
    near = (
        plane[:, None],
        np.minimum(rows, 2 * y.shape[1] - 2 - rows),
        np.minimum(columns, 2 * y.shape[2] - 2 - columns),
    )
    brightness = np.where(lit[near], y[near] / np.maximum(exposure[near], 1e-6), around[at][:, None])
    brightness.sort()
    hot = y[at] > 1.3 * exposure[at] * brightness[:, -1] + margin
    hot |= y[at] > 1.5 * exposure[at] * np.maximum(brightness[:, -3], white) + margin
    hot &= y[at] > 1.1 * full_white * exposure[at]
    stuck = np.zeros(y.shape, bool)
    # The edge of something black has neighbours of every shade.
    stuck[at] = hot | (maybe_dead[at] & (brightness[:, 2] > np.maximum(0.1 * white, 0.4 * brightness[:, -1])))
    return stuck


def find_saturation(snapshots: list[Planes], exposure: Planes) -> float | None:
    """The top value, if many pixels of different exposure share it: a white scene would show the mask's pattern."""
    top = max(y.max() for y in snapshots)
    clipped = np.concatenate([exposure[y == top] for y in snapshots])
    if top <= 0 or len(clipped) < FEWEST_SATURATED:
        return None
    low, high = np.percentile(clipped, [1, 99])
    return float(top) if high - low > 0.05 * high else None


def find_unknown(exposure: Planes) -> np.ndarray:
    """Areas of 3x3 pixels or more that no frame exposes. A smaller gap is filled in from its surroundings."""
    is_open = (exposure > 0.03 * exposure.mean()).astype(np.float32)
    return box_mean((box_mean(is_open, 3) < 0.01).astype(np.float32), 3) > 0.01


def repair(
    y: Planes, mask: MaskPlanes, exposure: Planes, stuck: np.ndarray, clipped: np.ndarray
) -> tuple[Planes, MaskPlanes]:
    """A snapshot and mask in which bad pixels are unexposed, so that the model fills them in.

    Where too few good pixels are left for that, clipped ones take the least brightness that would clip their area.
    """
    dropped = stuck | clipped
    if clipped.any():
        flooded = clipped & (box_mean(clipped.astype(np.float32)) > 0.6)
        inside = flooded.astype(np.float32)
        least = y / np.maximum(exposure, 0.4 * exposure.mean())
        scale = max(float(least[clipped].max()), 1e-30)
        # A high power makes the mean a soft maximum.
        bright = (box_mean(inside * (least / scale) ** 8, 9) / np.maximum(box_mean(inside, 9), 1e-6)) ** (1 / 8)
        y, dropped = np.where(flooded, scale * bright * exposure, y), dropped & ~flooded
    return np.where(dropped | (exposure == 0), 0, y), mask * ~dropped[:, None] if dropped.any() else mask
