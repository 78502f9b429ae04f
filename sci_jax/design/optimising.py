"""A tile of binary elements, searched by the gradient of the default method's error. The weights stay as they are."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from tqdm import trange

from sci_jax import physics
from sci_jax.data import synthetic
from sci_jax.inference.pure_function import pure

PERIOD = 12  # elements
LEAST_SIDE = 64  # pixels of the scenes that it is searched on
ROUNDS = 2  # of the refiner; more would only slow the search
NOISE = 0.01
RATE = 0.05


def _binary(logits: Float[Array, "time row column"], density: float) -> Array:
    """Each frame's largest are open. Going back, it is a sigmoid: the straight-through estimator."""
    above = logits - jax.lax.stop_gradient(jnp.quantile(logits, 1 - density, (1, 2), keepdims=True))
    soft = jax.nn.sigmoid(above)
    return (above > 0) + soft - jax.lax.stop_gradient(soft)


@functools.lru_cache(16)
def optimised_tile(frames: int, element: int, density: float, seed: int, steps: int) -> np.ndarray:
    """It sees only synthetic scenes, so a score on any clip is a fair one."""
    import optax

    apply, weights = pure(refine=ROUNDS)
    side = max(LEAST_SIDE, 4 * element)
    scaling = optax.scale_by_adam()

    def loss(logits: Array, weights: dict, video: Array, noise: Array, offset: Array) -> Array:
        repeats = math.ceil(side / (PERIOD * element))
        tile = _binary(logits, density).repeat(element, 1).repeat(element, 2)
        # No camera puts the tile on the network's own grid, so it must work at any offset.
        mask = jnp.tile(jnp.roll(tile, offset, (1, 2)), (1, repeats, repeats))[:, :side, :side]
        result = apply(weights, physics.forward(video, mask) + NOISE * noise, mask, NOISE)
        return jnp.log(jnp.mean((result.frames - video) ** 2) + 1e-5)

    @jax.jit
    def step(logits: Array, state: optax.OptState, rate: float, *given: Array) -> tuple[Array, optax.OptState]:
        direction, state = scaling.update(jax.grad(loss)(logits, *given), state)
        return logits - rate * direction, state

    rng = np.random.default_rng(seed)
    pictures = synthetic.bundled_pictures(synthetic.TRAINING_PICTURES)
    logits = jnp.asarray(0.2 * rng.standard_normal((frames, PERIOD, PERIOD), np.float32))
    state = scaling.init(logits)
    for number in trange(steps, desc="optimising the pattern", leave=False, disable=None):
        video = synthetic.moving_layers(rng, lambda: pictures[rng.integers(len(pictures))], side, frames)
        noise = rng.standard_normal((side, side), np.float32)
        given = video / np.float32(255), noise, rng.integers(PERIOD * element, size=2)
        logits, state = jax.block_until_ready(step(logits, state, RATE * (1 - number / steps), weights, *given))
    return np.asarray(_binary(logits, density)) > 0.5
