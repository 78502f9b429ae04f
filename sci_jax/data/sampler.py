"""Random crops. Each depends only on the seed, the step and its place in the batch."""

import numpy as np
from jaxtyping import UInt8

from sci_jax.data.cache import Pyramid, Volume
from sci_jax.errors import InputError

MASK_ALIGNMENT = 4  # a periodic mask must meet the network's patches in training as it will in use


class CropSampler:
    """Crops at a random scale, place and time, under a random flip, quarter turn and direction of time."""

    def __init__(self, clips: list[Pyramid], side: int, frames: int, what: str = "clip", evenly: bool = False) -> None:
        self.side = side
        self.frames = frames
        usable = ([v for v in clip if len(v) >= frames and min(v.shape[1:]) >= side] for clip in clips)
        self.clips = [clip for clip in usable if clip]
        if not self.clips:
            raise InputError(f"no {what} has {frames} frames of at least {side}x{side}; use a smaller crop")
        # By squared length: crops of a short clip are nearly all the same few frames.
        self.shares = np.cumsum([1 if evenly else len(clip[0]) ** 2 for clip in self.clips], dtype=float)

    def draw(self, rng: np.random.Generator, clip: int | None = None) -> Volume:
        pick, scale, *place, flip_t, flip_h, flip_w, turn = rng.random(9).tolist()
        pyramid = self.clips[np.searchsorted(self.shares, pick * self.shares[-1]) if clip is None else clip]
        volume = pyramid[int(scale * len(pyramid))]
        size = (self.frames, self.side, self.side)
        starts = [int(at * (n - k + 1)) for at, n, k in zip(place, volume.shape, size, strict=True)]
        crop = volume[tuple(slice(start, start + k) for start, k in zip(starts, size, strict=True))]
        crop = crop[tuple(slice(None, None, -1 if flip < 0.5 else 1) for flip in (flip_t, flip_h, flip_w))]
        return crop.swapaxes(1, 2) if turn < 0.5 else crop


class MixedSampler:
    """Batches of real and synthetic crops of one length."""

    def __init__(
        self, real: list[Pyramid], synthetic: list[Pyramid], synthetic_share: float, side: int, frames: int, seed: int
    ) -> None:
        self.real = CropSampler(real, side, frames)
        self.synthetic = CropSampler(synthetic, side, frames, evenly=True) if synthetic else self.real
        self.synthetic_share = synthetic_share
        self.seed = seed

    def crops(self, step: int, examples: range | list[int]) -> UInt8[np.ndarray, "batch time height width"]:
        batch = np.empty((len(examples), self.real.frames, self.real.side, self.real.side), np.uint8)
        for crop, example in zip(batch, examples, strict=True):
            rng = np.random.default_rng([self.seed, step, example])
            crop[...] = (self.synthetic if rng.random() < self.synthetic_share else self.real).draw(rng)
        return batch


def with_aliased_scales(clip: Pyramid) -> Pyramid:
    """Also every second pixel of the three largest scales, as a colour plane or a sensor with sharp optics has it."""
    return [*clip, *(volume[:, ::2, ::2] for volume in clip[:3])]


def mask_crop(masks: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    """A square of one of `masks` (count, time, height, width), each at least `side` on a side."""
    row, column = (MASK_ALIGNMENT * rng.integers((n - side) // MASK_ALIGNMENT + 1) for n in masks.shape[2:])
    return masks[rng.integers(len(masks)), :, row : row + side, column : column + side]
