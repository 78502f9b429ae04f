"""SOAP (Vyas et al. 2024): Adam, run in the eigenbases of a matrix's gradient along its rows and its columns.

Neighbouring pixels are nearly equal, so the loss is far steeper along a few directions of a kernel than along the
rest. In these bases each direction gets a step of its own size. The state grows with the square of a layer's inputs.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Kernels = Float[Array, "stack input output"]
Pair = tuple[Float[Array, "stack input input"], Float[Array, "stack output output"]]

MOMENTUM = 0.95
MEMORY = 0.99  # of the squared gradients and their covariances
REFRESH_STEPS = 50  # between two solutions for the bases
FIRST_REFRESH = 5


class Moments(NamedTuple):
    mean: Kernels
    power: Kernels  # in the bases
    covariances: Pair
    bases: Pair


def first_moments(matrices: Kernels) -> Moments:
    rows, columns = (jnp.tile(jnp.eye(side), (len(matrices), 1, 1)) for side in matrices.shape[1:])
    return Moments(jnp.zeros_like(matrices), jnp.zeros_like(matrices), (0 * rows, 0 * columns), (rows, columns))


def _running(old: Array, new: Array, memory: float = MEMORY) -> Array:
    return memory * old + (1 - memory) * new


def direction(gradient: Kernels, moments: Moments, count: Array) -> tuple[Kernels, Moments]:
    """What to subtract at step `count`, from 1, for a rate of one. Its entries are of about unit size or less."""
    rows, columns = moments.bases
    mean = _running(moments.mean, gradient, MOMENTUM)
    power = _running(moments.power, (rows.mT @ gradient @ columns) ** 2)
    covariances = jax.tree.map(_running, moments.covariances, (gradient @ gradient.mT, gradient.mT @ gradient))
    spread = jnp.sqrt(power / (1 - MEMORY**count)) + 1e-12
    step = rows.mT @ mean @ columns / (1 - MOMENTUM**count) / spread
    # Unlike the published method, directions steeper than the typical one get shorter steps, so the rate can be higher.
    typical = jnp.exp(jnp.log(spread).mean((1, 2), keepdims=True))
    step *= jnp.minimum(jnp.sqrt(typical / spread), 1)
    return rows @ step @ columns.mT, Moments(mean, power, covariances, moments.bases)


def _with_fresh_bases(moments: Moments) -> Moments:
    # One matrix at a time: on a CPU, two devices in batched LAPACK calls can wait for ever for each other's threads.
    rows, columns = (jax.lax.map(lambda each: jnp.linalg.eigh(each)[1], stack) for stack in moments.covariances)
    old_rows, old_columns = moments.bases
    power = (rows.mT @ old_rows) ** 2 @ moments.power @ (old_columns.mT @ columns) ** 2
    return moments._replace(power=power, bases=(rows, columns))


def refreshed_if_due(moments: dict[str, Moments], count: Array) -> dict[str, Moments]:
    def refreshed(moments: dict[str, Moments]) -> dict[str, Moments]:
        return {name: _with_fresh_bases(each) for name, each in moments.items()}

    return jax.lax.cond(count % REFRESH_STEPS == FIRST_REFRESH, refreshed, dict, moments)
