"""Shrinking the small singular values of groups of patches, with matrix products and no SVD.

LAPACK is left out on purpose. On a CPU, two programs with batched LAPACK calls have hung side by side, probably each
waiting for XLA's threads, and LAPACK's own threads slow such small matrices down.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Matrices = Float[Array, "group member member"]
Groups = Float[Array, "group member pixel"]

LARGEST_ELIMINATED = 12  # past this size, matrix products on halves are faster


def _eliminate(matrices: Matrices) -> Matrices:
    """`whitening` by Gaussian elimination, with the groups on the last axis so that it vectorises."""
    size = matrices.shape[-1]
    rows = jnp.arange(size)[:, None]

    def clear_column(k: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
        reduced, record = pair
        factors = jnp.where(rows > k, reduced[k] / reduced[k, k], 0)[:, None]
        return reduced - factors * reduced[k], record - factors * record[k]

    start = jnp.moveaxis(matrices, 0, -1)
    identity = jnp.broadcast_to(jnp.eye(size, dtype=start.dtype)[..., None], start.shape)
    reduced, record = jax.lax.fori_loop(0, size - 1, clear_column, (start, identity))
    return jnp.moveaxis(record, -1, 0) * jax.lax.rsqrt(jnp.diagonal(reduced))[..., None]


def whitening(matrices: Matrices) -> Matrices:
    """The inverse W of each positive definite A's Cholesky factor, so that A⁻¹ = WᵀW."""
    count, size, _ = matrices.shape
    if size <= LARGEST_ELIMINATED:
        return _eliminate(matrices)
    half = size // 2
    upper = whitening(matrices[:, :half, :half])
    coupling = matrices[:, half:, :half] @ upper.mT
    lower = whitening(matrices[:, half:, half:] - coupling @ coupling.mT)
    zeros = jnp.zeros((count, half, size - half), matrices.dtype)
    return jnp.block([[upper, zeros], [-lower @ (coupling @ upper), lower]])


def shrink(groups: Groups, levels: Float[Array, "group"]) -> Groups:
    """Scale each singular value s of a centred group by s⁴ / (s⁴ + τ⁴), where noise of its level would reach τ.

    With C the centred group and G = CCᵀ / τ², that takes (I + G²)⁻¹C away.
    """
    _, members, pixels = groups.shape
    centred = groups - groups.mean(1, keepdims=True)
    threshold = levels[:, None, None] * (members**0.5 + pixels**0.5)
    with jax.default_matmul_precision("highest"):  # G² spans a range that a GPU's shorter products cannot hold
        gram = centred @ centred.mT / threshold**2
        square = gram @ gram
        # Rounding must not make the matrix indefinite, whatever the contrast.
        ridge = 1 + 1e-6 * jnp.trace(square, axis1=1, axis2=2)[:, None, None]
        factor = whitening(square + ridge * jnp.eye(members, dtype=square.dtype))
        return groups - factor.mT @ factor @ centred
