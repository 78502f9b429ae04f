"""Inertial, relaxed plug-and-play ADMM. Each step of a refiner is `data_step`, and then a denoiser.

ΦWΦᵀ is diagonal, so the data step is a division at each pixel, and the dual variable is one picture a snapshot.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array

from sci_jax import physics
from sci_jax.models.base import Estimate
from sci_jax.models.filters import blur
from sci_jax.physics.operator import sum_frames
from sci_jax.types import Frames, Snapshots

USUAL_DEVIATION = 0.03  # of a first estimate; it stands in where the model predicts none
SIGMA_POWER = 0.3  # how the denoiser's σ grows with the first estimate's deviation
NOISE_IN_SIGMA = 0.75  # and with the noise
LEAST_GRAM = 1e-2
LEAST_CONTRAST = 0.1


class StepParameters(NamedTuple):
    """The defaults are the plain refiner's. Where nothing is denoised, it diverges unless (1 + 2β)(α − 1.5) < 1."""

    sigma: Array | float  # σ, the noise that the denoiser removes
    momentum: Array | float = 0.7  # β
    relaxation: Array | float = 1.75  # α
    dual_decay: Array | float = 1.0  # γ
    rho: Array | float = 0.35  # ρ
    final_rho: Array | float = 30.0  # ρ of the projection that gives the answer


class State(NamedTuple):
    frames: Frames  # z
    previous: Frames  # z one step earlier
    dual: Snapshots  # u

    @classmethod
    def at(cls, frames: Frames) -> Self:
        return cls(frames, frames, jnp.zeros_like(frames[:, 0]))


def deviation_of(first: Estimate) -> Frames:
    if first.log_variance is None:
        return jnp.full_like(first.frames, USUAL_DEVIATION)
    return jnp.exp(jnp.clip(first.log_variance / 2, -10, 0))


def _contrast(mask: Frames) -> Snapshots:
    """The mask's variance in time, over its squared mean, nearby. It is about 1 for a sharp random one."""
    ratio = blur(mask.var(1, ddof=1), 4) / (blur(mask.mean(1) ** 2, 4) + 1e-6)
    return jnp.clip(ratio, LEAST_CONTRAST, 1)


def _weighted(mask: Frames, frame_weights: Frames, mean_share: Snapshots | None = None) -> tuple[Frames, Snapshots]:
    """WΦᵀ and ΦWΦᵀ, where W = D − (1 − s) · D11ᵀD / 1ᵀD1 for the frame weights D and the mean's share s."""
    total = sum_frames(frame_weights)[:, None]
    if mean_share is None:
        centred = mask
    else:
        centred = mask - ((1 - mean_share) * physics.forward(frame_weights, mask))[:, None] / total
    weighted_mask = centred * frame_weights * (mask.shape[1] / total)
    return weighted_mask, physics.forward(weighted_mask, mask) + LEAST_GRAM


class Problem(NamedTuple):
    """The measurement, and the frame weights W, which give most of a residual to the least certain frames."""

    y: Snapshots
    mask: Frames
    noise: Snapshots
    weighted_mask: Frames  # the entries of WΦᵀ
    weighted_gram: Snapshots  # the diagonal of ΦWΦᵀ
    sigma_scale: Frames  # above 1 where the first estimate is unsure
    frame_noise: Snapshots  # the noise of y, as one frame feels it
    contrast: Snapshots

    @classmethod
    def around(cls, first: Estimate, y: Snapshots, mask: Frames, noise: Snapshots) -> Self:
        deviation = deviation_of(first)
        weighted = _weighted(mask, deviation)
        sigma_scale = (blur(deviation, 4) / USUAL_DEVIATION) ** SIGMA_POWER
        frame_noise = noise / jnp.sqrt(blur(physics.gram(mask), 4) + LEAST_GRAM)
        return cls(y, mask, noise, *weighted, sigma_scale, frame_noise, _contrast(mask))

    def weighted_by(self, frame_weights: Frames, share_factors: Snapshots | None = None) -> Self:
        """With `share_factors`, the frames' mean gets a share of each residual that follows the mask's contrast.

        A grey mask is nearly the same in all frames. Φᵀ then moves them together, and motion comes out slowly.
        """
        mean_share = None if share_factors is None else share_factors * self.contrast
        weighted_mask, weighted_gram = _weighted(self.mask, frame_weights, mean_share)
        return self._replace(weighted_mask=weighted_mask, weighted_gram=weighted_gram)

    def _with_noise(self, sigma: Array | float) -> Snapshots:
        return jnp.hypot(sigma, NOISE_IN_SIGMA * self.frame_noise)

    def local_sigma(self, sigma: Array | float) -> Frames:
        """The denoiser's σ at each value: σₙ · sigma_scale, where σₙ is σ with the noise added in quadrature."""
        return self._with_noise(sigma)[:, None] * self.sigma_scale

    def penalty(self, rho: Array | float, sigma: Array | float) -> Snapshots:
        """μ = ρ · noise² / σₙ². Without noise it is zero, and y is fitted exactly."""
        return rho * (self.noise / self._with_noise(sigma)) ** 2

    def residual(self, frames: Frames) -> Snapshots:
        return self.y - physics.forward(frames, self.mask)

    def weighted_adjoint(self, values: Snapshots) -> Frames:
        return self.weighted_mask * values[:, None]

    def project(self, frames: Frames, penalty: Snapshots) -> Frames:
        """z + WΦᵀ(y − Φz) / (ΦWΦᵀ + μ)."""
        return frames + self.weighted_adjoint(self.residual(frames) / (self.weighted_gram + penalty))


def data_step(problem: Problem, state: State, p: StepParameters) -> tuple[Frames, Snapshots]:
    """The denoiser's input v + WΦᵀ(γu + αΔ), and the next dual γu + Δ.

    v = z + β(z − z_prev) and Δ = (y − Φv − μγu) / (ΦWΦᵀ + μ), with penalty μ and frame weights W.
    """
    penalty = problem.penalty(p.rho, p.sigma)
    dual = p.dual_decay * state.dual
    extrapolated = state.frames + p.momentum * (state.frames - state.previous)
    dual_step = (problem.residual(extrapolated) - penalty * dual) / (problem.weighted_gram + penalty)
    noisy = extrapolated + problem.weighted_adjoint(dual + p.relaxation * dual_step)
    return noisy, dual + dual_step
