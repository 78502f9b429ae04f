"""Losses of an estimate against the true frames. Each is a mean over examples, so batches split freely."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array

from sci_jax.errors import InputError
from sci_jax.models.base import Estimate
from sci_jax.types import Frames

MSE_FLOOR = 4e-5  # 44 dB: beyond it, an easy example stops pulling as hard
OUTLIER = 25.0  # squared errors past this many variances count logarithmically


def mse(estimate: Estimate, truth: Frames) -> Array:
    return jnp.mean((estimate.frames - truth) ** 2)


def uncertainty(estimate: Estimate, truth: Frames) -> Array:
    """The paper's L_U = mean(exp(−β) · (x − f)² + β), with β = ln σ²."""
    if estimate.log_variance is None:
        raise InputError("the loss 'uncertainty' needs a model that predicts a variance")
    return jnp.mean(jnp.exp(-estimate.log_variance) * (estimate.frames - truth) ** 2 + estimate.log_variance)


def _last_and_earlier(per_phase: Array, earlier_weight: float) -> Array:
    return per_phase[-1] + (earlier_weight * per_phase[:-1].mean() if len(per_phase) > 1 else 0)


def log_mse(estimate: Estimate, truth: Frames, earlier_weight: float = 0.1) -> Array:
    """The log of each example's MSE, which is PSNR, so easy clips count as much as hard ones.

    Every phase is supervised. Predicted variances learn from L_U, with no gradient into the frames, which it harms.
    """
    phases = estimate.phases or jax.tree.map(lambda array: array[None], estimate)
    error = (phases.frames - truth) ** 2
    loss = _last_and_earlier(jnp.log(error.mean((2, 3, 4)) + MSE_FLOOR).mean(1), earlier_weight)
    if phases.log_variance is None:
        return loss
    ratio = jnp.exp(-phases.log_variance) * (jax.lax.stop_gradient(error) + 1e-6)
    ratio = jnp.minimum(ratio, OUTLIER) + OUTLIER * jnp.log(jnp.maximum(ratio / OUTLIER, 1))
    return loss + 0.03 * _last_and_earlier((ratio + phases.log_variance).mean((1, 2, 3, 4)), 1.0)


LOSSES: dict[str, Callable[[Estimate, Frames], Array]] = {
    "mse": mse,
    "uncertainty": uncertainty,
    "log_mse": log_mse,
    "anytime_log_mse": functools.partial(log_mse, earlier_weight=0.6),  # for a method that is often stopped early
}
