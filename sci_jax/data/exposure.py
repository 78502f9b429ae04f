"""Training examples from crops, on the device: tone, mask and noise."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, UInt8

from sci_jax import physics
from sci_jax.calibration.camera import TRAINED_NOISE
from sci_jax.data import cameras
from sci_jax.data.random_stream import RandomStream
from sci_jax.models.filters import separable_filter
from sci_jax.types import Frames, NoiseLevels, Snapshots, Video

Crops = UInt8[Array, "snapshot time side side"]

MOST_BOOST = 12.0
BRIGHTENED_SHARE = 0.2
PHOTON_COUNTING_SHARE = 0.06


class Recording(NamedTuple):
    """Consecutive snapshots from one camera. The mask and the noise are what a method is told, not the true ones."""

    frames: Frames
    y: Snapshots
    mask: Frames
    noise: NoiseLevels
    pixel_noise: Snapshots


def _vary_tone(draw: RandomStream, crops: Crops) -> Frames:
    frames = (crops / 255.0) ** jnp.exp(draw.between(-0.3, 0.3))
    return jnp.where(draw.chance(0.15), 1 - frames, frames) * jnp.minimum(draw.between(0.5, 2.0), 1)


def _brighten(draw: RandomStream, scene: Frames) -> Frames:
    """Calibration brings the brightest 5x5 mean of y near white, so small moving lights first come far above 1.

    Inference then dims them, so only some examples are that bright.
    """
    white = jax.lax.reduce_window(scene.mean(1), 0.0, jax.lax.add, (1, 5, 5), (1, 1, 1), "VALID").max() / 25
    boost = jnp.clip(draw.between(0.5, 1) / (white + 1e-3), 1, MOST_BOOST)
    return scene * jnp.where(draw.chance(BRIGHTENED_SHARE), boost, 1)


def _local_mean(y: Snapshots) -> Snapshots:
    return separable_filter(y, np.full(5, 0.2), (2, 2), "edge")


def _local_power(y: Snapshots) -> Snapshots:
    """The square of y's local mean, relative to its mean."""
    power = _local_mean(y) ** 2
    return power / (power.mean() + 1e-6)


def _measure(draw: RandomStream, scene: Frames, mask: Video, noise: Array) -> Recording:
    """Part of the noise is constant, like read noise, and part grows with the signal, like a calibration error."""
    y = physics.forward(scene, mask)
    share = draw.between(0, 1)
    profile = jnp.sqrt(1 - share + share * y**2 / ((y**2).mean() + 1e-6))
    y += noise * profile * jax.random.normal(draw.key(), y.shape)
    pixel_noise = noise * jnp.sqrt(1 - share + share * _local_power(y))  # the true profile would give the clean y away
    return Recording(scene, y, jnp.broadcast_to(mask, scene.shape), jnp.full(len(y), noise), pixel_noise)


def _as_estimated(draw: RandomStream, recording: Recording, mask: Video) -> Recording:
    """What calibration would tell of a recording, given `mask` for its true one."""
    unexplained = jnp.sqrt(((recording.y - physics.forward(recording.frames, mask)) ** 2).mean())
    false_alarm = draw.chance(0.04) * draw.between(0, 1) ** 2 * 0.1  # fine texture passes for noise
    noise = jnp.maximum(unexplained * jnp.exp(draw.between(-0.4, 0.4)), false_alarm)
    noise = jnp.where(noise > 1e-5, noise, 0)
    growth = draw.chance(0.5) * draw.between(0, 2) * _local_power(recording.y)
    return recording._replace(
        mask=jnp.broadcast_to(mask, recording.mask.shape),
        noise=jnp.full_like(recording.noise, noise),
        pixel_noise=noise * jnp.sqrt(1 + growth),
    )


def _count_photons(draw: RandomStream, scene: Frames, mask: Video) -> Recording:
    """Shot noise alone, from 1 to 3,000 photons in the mean pixel. A network is told no more than calibration tells."""
    clean = physics.forward(scene, mask)
    photon = (clean.mean() + 1e-6) / 3000 ** draw.between(0, 1)
    y = photon * jax.random.poisson(draw.key(), clean / photon)
    told = photon * jnp.exp(draw.between(-0.5, 0.5))
    noise = jnp.minimum(jnp.sqrt(told * y.mean((1, 2))), TRAINED_NOISE * len(mask) ** 0.5)
    return Recording(scene, y, jnp.broadcast_to(mask, scene.shape), noise, jnp.sqrt(told * _local_mean(y)))


def record_any_camera(key: Array, crops: Crops) -> Recording:
    """A fresh mask and noise level, so that the weights serve cameras that they never saw."""
    draw, for_error = map(RandomStream, jax.random.split(key))
    _, frames, side, _ = crops.shape
    scene = _brighten(draw, _vary_tone(draw, crops))
    # Small lights on black, under a blurred mask, are a lab's everyday capture and the slowest case to learn.
    optical = draw.chance(jnp.where(scene.mean() < 0.1 * scene.max(), 0.6, 0.22))
    mask = cameras.binary_mask(draw, frames, side, optical)
    mask = jnp.where(optical, cameras.through_optics(draw, mask), mask)
    scene *= jnp.where(optical & draw.chance(0.35 if frames > 8 else 0.15), cameras.dwell_times(draw, frames), 1)

    sheared_share = 0.03 if frames <= 8 else 0.12 if frames <= 16 else 0.4
    is_sheared = draw.chance(sheared_share) & (mask[0].mean() > 0.26)  # such cameras are half open
    step = is_sheared * jnp.array([-2, -1, 1, 2])[draw.between(0, 3.99).astype(int)]
    scene = jnp.where(is_sheared & draw.chance(0.5), cameras.spectral_cube(draw, scene), scene)
    scene = cameras.sheared(scene, step)
    mask = jnp.where(is_sheared, cameras.sheared(jnp.broadcast_to(mask[0], mask.shape), step), mask)
    turned = draw.chance(0.5)
    scene, mask = (jnp.where(turned, video.mT, video) for video in (scene, mask))

    noise = draw.chance(jnp.where(optical, 0.75, 0.14)) * draw.between(0, 1) ** 2 * TRAINED_NOISE * frames**0.5
    is_off = optical & (noise > 0) & draw.chance(0.6)
    true_mask = mask + is_off * for_error.between(0, 1) * cameras.recording_error(for_error, mask)
    recording = _as_estimated(for_error, _measure(draw, scene, true_mask, noise), mask)
    counted = _count_photons(for_error, scene, mask)
    return jax.tree.map(functools.partial(jnp.where, draw.chance(PHOTON_COUNTING_SHARE)), counted, recording)


def record_often_ideal(key: Array, crops: Crops, ideal_share: float) -> Recording:
    """A share of the examples gets an ideal camera without noise, and the others any camera."""
    draw = RandomStream(jax.random.fold_in(key, 103))
    mask = cameras.ideal_mask(draw, *crops.shape[1:3])
    ideal = record_one_camera(draw.key(), crops, mask, noise=0, vary_tone=True)
    return jax.tree.map(functools.partial(jnp.where, draw.chance(ideal_share)), ideal, record_any_camera(key, crops))


def record_one_camera(key: Array, crops: Crops, mask: Video, noise: float, vary_tone: bool) -> Recording:
    """A given mask, with between half and one and a half times its camera's noise."""
    draw = RandomStream(key)
    scene = _vary_tone(draw, crops) if vary_tone else crops / 255.0
    return _measure(draw, scene, mask, noise * draw.between(0.5, 1.5))
