"""Random draws inside a compiled program."""

import jax
from jaxtyping import Array


class RandomStream:
    """Scalar draws served from one random vector, since each call of a generator adds to the compile time."""

    def __init__(self, key: Array) -> None:
        scalars, *self._keys = jax.random.split(key, 4)
        self._scalars = iter(jax.random.uniform(scalars, (96,)))

    def between(self, low: float | Array, high: float) -> Array:
        return low + (high - low) * next(self._scalars)

    def chance(self, probability: float | Array) -> Array:
        return next(self._scalars) < probability

    def key(self) -> Array:
        """There are three."""
        return self._keys.pop()
