"""The small recurrent network that steers one step of the refiner. It sees a recording as one video."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float

from sci_jax.models.base import Runtime
from sci_jax.models.cpu_kernels import dense
from sci_jax.models.layers import Conv, Dense
from sci_jax.physics.operator import sum_frames
from sci_jax.types import Features, Frames


def compressed(difference: Array) -> Array:
    """Linear up to a few grey levels, then like a root."""
    scaled = 100 * difference
    return scaled * jax.lax.rsqrt(1 + jnp.abs(scaled))


def within(bound: float, value: Array) -> Array:
    return bound * jnp.tanh(value / bound)


# Neither mean is a reduction: on a CPU, XLA fuses one with all the layers before it, which then run at half speed.
def _mean_of_frames(features: Features) -> Features:
    snapshots, frames, *rest = features.shape
    return sum_frames(features.reshape(snapshots, frames, 1, -1)).reshape(snapshots, 1, *rest) / frames


def _mean_of_channels(features: Features) -> Features:
    channels = features.shape[-1]
    return dense(features, jnp.ones((channels, 1), features.dtype)) / channels


def _silu(x: Features) -> Features:
    """XLA repeats `nn.silu` in every reader, but computes a quotient once. The bound keeps its gradient finite."""
    return x / (1 + jnp.exp(jnp.minimum(-x, 80)))


class _Block(nn.Module):
    """Mixes in space, then in time: with the neighbouring frames, and with the snapshot's mean."""

    runtime: Runtime

    @nn.compact
    def __call__(self, features: Features) -> Features:
        channels = features.shape[-1]
        hidden = _silu(Conv(channels, (1, 3, 3), self.runtime, gain=1.2, name="space")(features))
        # One picture whose rows are the frames of all snapshots, so that a 2D convolution runs across their ends.
        in_rows = rearrange(hidden, "b t h w c -> 1 1 (b t) (h w) c")
        nearby = Conv(channels, (1, 3, 1), self.runtime, gain=0.4, name="time")(in_rows).reshape(features.shape)
        return features + nearby + Dense(channels, self.runtime, 0.2, name="mean")(_mean_of_frames(hidden))


class _CoarseBlock(nn.Module):
    """A wider block on squares of 2x2 tokens, which sees twice as far."""

    channels: int
    runtime: Runtime

    @nn.compact
    def __call__(self, features: Features) -> Features:
        squares = rearrange(features, "b t (h p) (w q) c -> b t h w (p q c)", p=2, q=2)
        coarse = _Block(self.runtime, name="block")(Dense(self.channels, self.runtime, name="down")(squares))
        change = Dense(squares.shape[-1], self.runtime, 0.3, name="up")(coarse)
        return features + rearrange(change, "b t h w (p q c) -> b t (h p) (w q) c", p=2, q=2)


class Steering(nn.Module):
    """A token is a square of `token` pixels of one frame. Untrained, the outputs are near zero."""

    outputs: int
    token: int
    depth: int
    coarse_channels: int = 0
    runtime: Runtime = Runtime()

    @nn.compact
    def __call__(
        self,
        fine: Sequence[Frames],
        smooth: Sequence[Frames],
        aligned: Features | None,
        memory: Features,
        bias: Float[Array, "channel"],
    ) -> tuple[list[Frames], Features]:
        """The output maps and the next memory. `fine` maps are read at every pixel, `smooth` ones once a token.

        `aligned` are tokens already, with two values a pixel. If there are any, a last map is their gated sum.
        """
        channels = memory.shape[-1]
        height, width = fine[0].shape[2:]
        side = self.token

        def padded(frames: Frames) -> Frames:
            extra = (0, side * memory.shape[2] - height), (0, side * memory.shape[3] - width)
            return jnp.pad(frames, [(0, 0), (0, 0), *extra], "edge")

        def to_tokens(frames: Frames) -> Features:
            return rearrange(padded(frames), "b t (h p) (w q) -> b t h w (p q)", p=side, q=side)

        def to_pixels(tokens: Features) -> Frames:
            return rearrange(tokens, "b t h w (p q) -> b t (h p) (w q)", p=side)[..., :height, :width]

        samples = [padded(frames)[..., ::side, ::side, None] for frames in smooth]
        features = Dense(channels, self.runtime, name="encode")(jnp.concatenate([*map(to_tokens, fine), *samples], -1))
        if aligned is not None:
            features += Dense(channels, self.runtime, name="encode_aligned")(compressed(aligned))
        features += Dense(channels, self.runtime, 0.3, name="recall")(memory) + bias.astype(features.dtype)
        for number in range(self.depth):
            features = _Block(self.runtime, name=f"block{number}")(features)
            if number == 0 and self.coarse_channels:
                features = _CoarseBlock(self.coarse_channels, self.runtime, name="coarse")(features)
        decoded = Dense(self.outputs * side**2, self.runtime, 0.02, name="decode")(features).astype(jnp.float32)
        if aligned is not None:
            gates = Dense(aligned.shape[-1], self.runtime, 0.02, name="gates")(features).astype(jnp.float32)
            sums = jnp.tile(jnp.eye(side**2, dtype=jnp.float32).repeat(2, 0), (aligned.shape[-1] // (2 * side**2), 1))
            decoded = jnp.concatenate([decoded, dense(within(0.6, 0.3 * gates) * aligned, sums)], -1)
        # The memory is bounded, so that it cannot grow over any number of rounds.
        memory = features * jax.lax.rsqrt(_mean_of_channels(features**2) + 1)
        maps = rearrange(decoded, "... (output pixel) -> output ... pixel", pixel=side**2)
        if self.runtime.cpu_kernels:  # outside a loop, XLA fuses the shuffle into its readers, which go scalar
            return list(jax.lax.map(to_pixels, maps)), memory
        return list(map(to_pixels, maps)), memory
