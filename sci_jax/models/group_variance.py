"""The variance of frames that groups have refined: a power law in a few signs of error.

`python -m experiments.refiner_variance` fits its figures. Run it again after any change to `GroupRefiner`.
"""

import jax.numpy as jnp
from jaxtyping import Array

from sci_jax.models.base import Frames, Snapshots
from sci_jax.models.patches import blur

FACTOR = 2.47
POWERS = {"first deviation": 0.72, "last step": 0.35, "noise": 0.14, "frames": 0.31, "rounds": 0.12}


def signs_of_error(first_deviation: Frames, last_step: Frames, noise: Snapshots, rounds: int) -> dict[str, Array]:
    """All positive. Frames that still move in the last step have found no groups that explain them."""
    return {
        "first deviation": first_deviation,
        "last step": blur(jnp.abs(last_step), 4) + 1e-4,
        "noise": noise[:, None] + 5e-3,
        "frames": jnp.float32(last_step.shape[1]),
        "rounds": jnp.float32(rounds),
    }


def log_variance(signs: dict[str, Array]) -> Frames:
    return 2 * sum((power * jnp.log(signs[name]) for name, power in POWERS.items()), jnp.log(FACTOR))
