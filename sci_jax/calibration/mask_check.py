"""Whether a mask is the one that made a snapshot.

The residual cannot tell, since the projection explains any y with any mask. The snapshot's fine pattern can: it
follows the mask's sum over frames.
"""

import dataclasses
import itertools
from collections.abc import Callable

import numpy as np

from sci_jax import physics
from sci_jax.calibration.local_fit import box_mean
from sci_jax.physics.symmetry import Symmetry

LARGEST_CROP, FEWEST_PIXELS = 512, 32 * 32
LEAST_CORRELATION, SURE_CORRELATION = 0.1, 0.3
STRONG_PATTERN = 0.15  # of the local brightness; a scene's own texture stays under it
MOTION_SHIFTS = range(-4, 5)


@dataclasses.dataclass(frozen=True)
class Alignment:
    """An exchange of open and closed, a symmetry, then a shift down and to the right."""

    symmetry: Symmetry = dataclasses.field(default_factory=Symmetry)
    shift: tuple[int, int] = (0, 0)
    invert: bool = False

    def apply(self, mask: np.ndarray) -> np.ndarray:
        """Pixels shifted in from outside are unknown, so they are left unexposed."""
        if self.invert:
            mask = mask.max() + mask.min() - mask
        moved = np.roll(self.symmetry.apply(mask), self.shift, (-2, -1))
        for axis, by in zip((-2, -1), self.shift, strict=True):
            np.moveaxis(moved, axis, 0)[slice(by) if by >= 0 else slice(by, None)] = 0
        return moved

    def __str__(self) -> str:
        (down, right), symmetry = self.shift, self.symmetry
        steps = {
            "inverted": self.invert,
            "flipped up-down": symmetry.flip_rows,
            "flipped left-right": symmetry.flip_columns,
            "transposed": symmetry.transpose,
            f"shifted {abs(down)} px {'down' if down > 0 else 'up'}": down,
            f"shifted {abs(right)} px {'right' if right > 0 else 'left'}": right,
        }
        return ", then ".join(step for step, taken in steps.items() if taken)


@dataclasses.dataclass(frozen=True)
class Verdict:
    message: str
    is_fault: bool = False
    fix: Alignment | None = None


def check_mask(snapshots: list[np.ndarray], mask: np.ndarray, count: int, bayer: bool) -> Verdict:
    """Judge `mask` (t, h, w) by the first of `count` one-channel snapshots."""
    if _is_uncoded(mask):
        return Verdict("the mask has no spatial code that differs between frames, so it cannot separate them", True)
    if count % len(mask) == 0 and _looks_unsummed(snapshots, mask):
        return Verdict(
            "the measurement looks unsummed: it holds each masked frame, where a snapshot is their sum", True
        )
    y, exposure = max(snapshots, key=np.mean), mask.sum(0)
    if y.size < FEWEST_PIXELS or y.max() <= 0:
        return Verdict("not tested: the snapshot is too small or dark")
    pattern = _fine_pattern(y, bayer)
    if exposure.std() > 0.02 * exposure.mean():
        expected = _fine_pattern(exposure, bayer)
        return _judge_by_exposure(pattern, expected, lambda fix: _fine_pattern(fix.apply(mask).sum(0), bayer))
    return _judge_by_motion(pattern, mask)


def _is_uncoded(mask: np.ndarray) -> bool:
    sample = mask.reshape(len(mask), -1)[:, np.random.default_rng(0).integers(mask[0].size, size=4096)]
    second, first = np.linalg.eigvalsh(sample @ sample.T.astype(np.float64))[-2:]
    return bool(second < 1e-4 * first)


def _looks_unsummed(snapshots: list[np.ndarray], mask: np.ndarray) -> bool:
    pairs = list(zip(snapshots, mask, strict=False))
    return all(not y[frame == 0].any() for y, frame in pairs) and any(y.any() and not f.all() for y, f in pairs)


def _fine_pattern(picture: np.ndarray, bayer: bool) -> np.ndarray:
    """Each pixel against its neighbours of the same colour."""
    planes = physics.split_planes(picture) if bayer else picture[None]
    smooth = box_mean(planes)
    ratio = np.clip((planes - smooth) / (np.abs(smooth) + 0.1 * np.abs(smooth).mean() + 1e-30), -1, 1)
    return (physics.merge_planes(ratio) if bayer else ratio[0])[: picture.shape[0], : picture.shape[1]]


def _centre(picture: np.ndarray, side: int = LARGEST_CROP) -> np.ndarray:
    """The middle, scaled to zero mean and unit length."""
    crop = picture[tuple(slice(max(n - side, 0) // 2, max(n - side, 0) // 2 + side) for n in picture.shape)]
    crop = crop - crop.mean()
    return crop / (np.sqrt((crop**2).sum()) + 1e-30)


def _spatial_symmetries(shape: tuple[int, ...]) -> list[Symmetry]:
    every = itertools.starmap(Symmetry, itertools.product((False, True), repeat=3))
    return [symmetry for symmetry in every if not symmetry.transpose or shape[0] == shape[1]]


def _misaligned(fix: Alignment, evidence: str) -> Verdict:
    message = f"the mask does not fit the measurement as it is, but fits when {fix} ({evidence})"
    return Verdict(f"{message}; --mask-check fix applies this", True, fix)


def _clearly_better(new: float, old: float, chance: float) -> bool:
    """Real cameras sit a fraction of a pixel off, so a neighbouring shift may fit a little better and mean nothing."""
    much = new > 1.15 * old or 1 - new**2 < 0.85 * (1 - old**2)
    return much and new > old + max(0.005, 4 * chance * (1 - old**2))


def _judge_by_exposure(
    pattern: np.ndarray, exposure: np.ndarray, exposure_after: Callable[[Alignment], np.ndarray]
) -> Verdict:
    seen = _centre(pattern)
    chance, spectrum = seen.size**-0.5, np.fft.rfft2(seen)
    as_is = best = float((seen * _centre(exposure)).sum())
    fix = None
    for symmetry in _spatial_symmetries(pattern.shape):
        by_shift = np.fft.irfft2(spectrum * np.fft.rfft2(_centre(symmetry.apply(exposure))).conj(), seen.shape)
        if _clearly_better(float(by_shift.max()), best, chance):
            # A periodic mask fits at many shifts; the shortest will do.
            shifts = (np.argwhere(by_shift > 0.995 * by_shift.max()) + np.array(seen.shape) // 2) % seen.shape
            down, right = min((shifts - np.array(seen.shape) // 2).tolist(), key=lambda s: abs(s[0]) + abs(s[1]))
            best, fix = float(by_shift.max()), Alignment(symmetry, (down, right))
        if best > SURE_CORRELATION and fix is None:
            break
    if as_is < -SURE_CORRELATION:
        inversion = Alignment(invert=True)
        inverted = float((seen * _centre(exposure_after(inversion))).sum())
        if inverted > SURE_CORRELATION and _clearly_better(inverted, best, chance):
            best, fix = inverted, inversion
    if best < max(LEAST_CORRELATION, 7 * chance):
        return Verdict(
            f"the measurement does not show this mask's pattern under any flip or shift (correlation {as_is:.2f}); "
            "it is probably the wrong mask",
            True,
        )
    return (
        _misaligned(fix, f"correlation {best:.2f} against {as_is:.2f}")
        if fix
        else Verdict(f"fits (correlation {as_is:.2f})")
    )


def _local_agreement(seen: np.ndarray, code: np.ndarray) -> float:
    """Squared products over 8x8 blocks, so that each block may follow the code with its own sign."""
    products, (rows, columns) = seen * _centre(code, 256), (side // 8 for side in seen.shape)
    return float((products[: 8 * rows, : 8 * columns].reshape(rows, 8, columns, 8).sum((1, 3)) ** 2).sum())


def _judge_by_motion(pattern: np.ndarray, mask: np.ndarray) -> Verdict:
    """With equal exposure everywhere, only motion shows the mask: pixels open early differ from those open late."""
    middle = _centre(pattern, 256)
    seen = np.sign(middle) * np.sqrt(np.abs(middle))
    early_or_late = np.tensordot(np.linspace(-1, 1, len(mask), dtype=np.float32), mask, 1)
    candidates = [Alignment(symmetry) for symmetry in _spatial_symmetries(pattern.shape)]
    candidates += [Alignment(shift=(down, right)) for down in MOTION_SHIFTS for right in MOTION_SHIFTS if down or right]
    scores = np.array(
        [_local_agreement(seen, np.roll(c.symmetry.apply(early_or_late), c.shift, (0, 1))) for c in candidates]
    )
    scores /= np.median(scores) + 1e-30
    if scores.max() < 2 + 200 / seen.size**0.5:
        # A tiled mask fits as well at every shift, so ask whether its frames beat a shuffle of the pattern.
        shuffled = np.random.default_rng(0).permutation(seen.ravel()).reshape(seen.shape)
        real, chance = (sum(_local_agreement(picture, frame) for frame in mask) for picture in (seen, shuffled))
        if real > 1.5 * chance:
            return Verdict("not tested: the snapshot shows the mask's period, but would under a shift as well")
        if np.median(np.abs(pattern)) > STRONG_PATTERN:
            return Verdict(
                "the measurement has a fine pattern that this mask does not explain: wrong mask, or much noise", True
            )
        return Verdict("not tested: every pixel is open equally long, and no motion shows the mask")
    if scores[0] > 0.7 * scores.max():
        return Verdict(f"fits (motion follows it {scores[0]:.1f} times as well as chance)")
    return _misaligned(candidates[scores.argmax()], f"motion follows it {scores.max():.1f} times as well as chance")
