"""Shrinking the small singular values of groups of patches, with matrix products and no SVD.

A CPU does without LAPACK on purpose. There, two programs with batched LAPACK calls have hung side by side, probably
each waiting for XLA's threads, and LAPACK's own threads slow such small matrices down.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Matrices = Float[Array, "group member member"]
PatchGroups = Float[Array, "group member pixel"]

LARGEST_ELIMINATED = 12  # past this size, matrix products on halves are faster
ROUNDING_RIDGE = 1e-6  # of the trace: rounding must not make a matrix indefinite, whatever the contrast


def _eliminate(matrices: Matrices) -> Matrices:
    """`whitening` by Gaussian elimination, with the groups on the last axis so that it vectorises.

    It works in place: each cleared column holds that column of the record of the row operations.
    """
    size = matrices.shape[-1]
    places = jnp.arange(size)[:, None]

    def pivot(k: Array | int, table: Array) -> tuple[Array, Array]:
        row = table[k]
        return jnp.where(places == k, 1, row), jnp.where(places > k, row / row[k], 0)

    def clear_column(k: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        table, row, factors = carry
        is_cleared = (places > k)[:, None] & (places == k)
        table = jnp.where(is_cleared, 0, table) - factors[:, None] * row
        return table, *pivot(k + 1, table)  # carried, or XLA would divide again for every entry

    start = jnp.moveaxis(matrices, 0, -1)
    table, _, _ = jax.lax.fori_loop(0, size - 1, clear_column, (start, *pivot(0, start)))
    record = jnp.tril(jnp.moveaxis(table, -1, 0), -1) + jnp.eye(size, dtype=table.dtype)
    return record * jax.lax.rsqrt(jnp.diagonal(table))[..., None]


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


def whitening_by_solver(matrices: Matrices) -> Matrices:
    """The same in two library calls, for a GPU, where each column of the elimination would be several launches."""
    identity = jnp.broadcast_to(jnp.eye(matrices.shape[-1], dtype=matrices.dtype), matrices.shape)
    return jax.scipy.linalg.solve_triangular(jnp.linalg.cholesky(matrices), identity, lower=True)


def _ridge_of(square: Matrices) -> Array:
    return ROUNDING_RIDGE * jnp.trace(square, axis1=1, axis2=2)[:, None, None]


def _gram_and_inverse(centred: PatchGroups, threshold: Array) -> tuple[Matrices, Matrices]:
    """G = CCᵀ / τ², and (I + G²)⁻¹."""
    gram = centred @ centred.mT / threshold**2
    square = gram @ gram
    system = square + (1 + _ridge_of(square)) * jnp.eye(centred.shape[1], dtype=square.dtype)
    factor = jax.lax.platform_dependent(system, cuda=whitening_by_solver, default=whitening)
    # Rounding can still defeat the elimination in a glaring group, which is then kept. A true inverse is at most I.
    is_sound = (factor**2).sum((1, 2), keepdims=True) < 1.01 * centred.shape[1]
    return gram, jnp.where(is_sound, factor.mT @ factor, 0)


@jax.custom_jvp
@jax.default_matmul_precision("highest")  # G² spans a range that a GPU's shorter products cannot hold
def _removed(centred: PatchGroups, threshold: Array) -> PatchGroups:
    return _gram_and_inverse(centred, threshold)[1] @ centred


@_removed.defjvp
@jax.default_matmul_precision("highest")
def _removed_and_change(
    inputs: tuple[PatchGroups, Array], changes: tuple[PatchGroups, Array]
) -> tuple[PatchGroups, PatchGroups]:
    """From AR = C follows dR = A⁻¹(dC − dA·R), so a gradient need not pass through the elimination."""
    centred, threshold = inputs
    d_centred, d_threshold = changes
    gram, inverse = _gram_and_inverse(centred, threshold)
    removed = inverse @ centred
    half_d_gram = d_centred @ centred.mT / threshold**2 - gram * (d_threshold / threshold)
    half_d_square = (half_d_gram + half_d_gram.mT) @ gram
    d_square = half_d_square + half_d_square.mT
    return removed, inverse @ (d_centred - d_square @ removed - _ridge_of(d_square) * removed)


def shrink(groups: PatchGroups, sigma: Float[Array, "group"]) -> PatchGroups:
    """Scale each singular value s of a centred group by s⁴ / (s⁴ + τ⁴), where τ = σ(√members + √pixels).

    With C the centred group and G = CCᵀ / τ², that takes (I + G²)⁻¹C away.
    """
    _, members, pixels = groups.shape
    threshold = sigma[:, None, None] * (members**0.5 + pixels**0.5)
    return groups - _removed(groups - groups.mean(1, keepdims=True), threshold)
