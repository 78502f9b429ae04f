"""A better start for the refiner under a shear, where a scene is often one picture times one spectrum or time course.

The sensor's pixels then far outnumber the picture's open ones, and least squares finds detail that the network loses.
"""

import dataclasses
from collections.abc import Callable, Iterable

import numpy as np
from einops import rearrange
from jaxtyping import Float

from sci_jax.inference.stage import Answers, Stage, with_answers
from sci_jax.physics.geometry import Shear
from sci_jax.types import Answer, HostPicture, HostVideo, Job

Spectrum = Float[np.ndarray, "time"]

ALTERNATIONS = 4
HELD_OUT_SHARE = 0.125  # of the sensor's pixels; they tell how well the fit predicts
FIRST_RIDGE = 0.05
LEAST_RIDGE = 1e-3
DETAIL_VARIANCE = 0.02  # of a picture about its local mean


@dataclasses.dataclass(frozen=True)
class SeparableStart:
    """Answers each job with `inner`, and mixes the separable fit into that answer."""

    inner: Stage
    shear: Shear
    runs_backwards: Callable[[int], bool]  # by a job's number

    def __call__(self, jobs: Iterable[Job]) -> Answers:
        for job, answer in with_answers(self.inner, jobs):
            order = slice(None, None, -1 if self.runs_backwards(job.number) else 1)
            if answer.variance is not None:
                first = answer.frames[order], answer.variance[order]
                frames = mixed_with_fit(self.shear, job.y, job.mask[order], *first)
                answer = Answer(frames[order], answer.variance)
            yield answer


def mixed_with_fit(shear: Shear, y: HostPicture, mask: HostVideo, frames: HostVideo, variance: HostVideo) -> HostVideo:
    """A mean of `frames` and the fit that favours whichever errs less nearby. All are as the sensor sees them."""
    from scipy.ndimage import gaussian_filter

    patterns = shear.gather(mask)
    registered = shear.gather(frames)
    y = y - (mask * (frames - shear.spread(registered))).sum(0)  # a region also gets light from beyond its ends
    spectrum = registered.mean((1, 2))
    picture = registered.mean(0)
    held_out = np.random.default_rng(0).random(y.shape) < HELD_OUT_SHARE
    if not (held_out.any() and spectrum.mean() > 0):
        return frames
    used_patterns = shear.gather(mask * ~held_out)
    openness = np.square(patterns).mean(0) + 1e-4
    ridge = FIRST_RIDGE
    for _ in range(ALTERNATIONS):
        spectrum /= np.abs(spectrum).mean() + 1e-20
        picture = best_picture(shear, y, spectrum[:, None, None] * used_patterns, _filled(picture, openness), ridge)
        landed = shear.spread(patterns * picture)
        spectrum = _best_spectrum(y, landed * ~held_out)
        squared_errors = held_out * (y - np.tensordot(spectrum, landed, 1)) ** 2
        ridge = squared_errors[held_out].mean() / DETAIL_VARIANCE + LEAST_RIDGE
    picture = best_picture(shear, y, spectrum[:, None, None] * patterns, _filled(picture, openness), ridge)

    nearby_errors = gaussian_filter(squared_errors, 4) / HELD_OUT_SHARE
    of_fit = shear.gather(np.broadcast_to(nearby_errors, mask.shape)).mean(0)
    of_frames = gaussian_filter(shear.gather(variance).mean(0), 4)
    share = of_frames**2 / (of_frames**2 + of_fit**2 + 1e-30)  # squared, since their errors overlap
    return frames + shear.spread(share * (spectrum[:, None, None] * picture - registered))


def _filled(picture: HostPicture, openness: HostPicture) -> HostPicture:
    """Each pixel as the mean of those nearby that the mask lets through."""
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(openness * picture, 0.8) / gaussian_filter(openness, 0.8)


def _best_spectrum(y: HostPicture, landed: HostVideo) -> Spectrum:
    columns = landed.reshape(len(landed), -1)
    return np.linalg.lstsq(columns @ columns.T, columns @ y.ravel(), rcond=1e-6)[0]


def best_picture(shear: Shear, y: HostPicture, weights: HostVideo, prior: HostPicture, ridge: float) -> HostPicture:
    """The p that minimises |y − Σₜ spread(weights · p)ₜ|² + ridge · |p − prior|².

    Only pixels a whole number of steps apart meet on the sensor, so in that order the normal equations are banded.
    """
    target = (weights * shear.gather(np.broadcast_to(y, (len(weights), *y.shape)))).sum(0) + ridge * prior
    step = abs(shear.step)
    length = prior.shape[shear.axis]

    def in_lines(pictures: np.ndarray) -> np.ndarray:
        pictures = pictures if shear.axis else pictures.mT
        whole = np.pad(pictures, [(0, 0), (0, 0), (0, -length % step)])
        return rearrange(whole, "t h (w step) -> t (h step) w", step=step)

    lines = in_lines(weights if shear.step > 0 else weights[::-1])
    targets = in_lines(target[None])[0]
    solved = np.stack([_solved_line(*line, ridge) for line in zip(lines.swapaxes(0, 1), targets, strict=True)])
    picture = rearrange(solved, "(h step) w -> h (w step)", step=step)[:, :length].astype(np.float32)
    return picture if shear.axis else picture.T


def _solved_line(weights: Float[np.ndarray, "time place"], target: np.ndarray, ridge: float) -> np.ndarray:
    """Under a shear of one pixel, frame t puts place i where frame t − k puts place i + k."""
    from scipy.linalg import solveh_banded

    frames, places = weights.shape
    bands = np.zeros((min(frames, places), places))
    for k, band in enumerate(bands):
        band[: places - k] = np.einsum("ti,ti->i", weights[k:, : places - k], weights[: frames - k, k:])
    bands[0] += ridge + 1e-5 * bands[0].max()  # so that rounding leaves the matrix definite
    return solveh_banded(bands, target, lower=True)
