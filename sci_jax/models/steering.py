"""The small recurrent network that steers one step of the refiner. It sees a recording as one video."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float

from sci_jax.models.base import Features, Frames, Runtime
from sci_jax.models.layers import Conv, Dense


def _with_neighbours(features: Features) -> Features:
    """Each frame beside the one before and the one after, across the ends of snapshots too."""
    video = features.reshape(-1, *features.shape[2:])
    padded = jnp.concatenate([video[:1], video, video[-1:]])
    return jnp.concatenate([padded[:-2], video, padded[2:]], -1).reshape(*features.shape[:-1], -1)


class _Block(nn.Module):
    """Mixes in space, then in time: with the neighbouring frames, and with the snapshot's mean."""

    runtime: Runtime

    @nn.compact
    def __call__(self, features: Features) -> Features:
        channels = features.shape[-1]
        hidden = nn.silu(Conv(channels, (1, 3, 3), self.runtime, gain=1.2, name="space")(features))
        nearby = Dense(channels, self.runtime, 0.4, name="time")(_with_neighbours(hidden))
        return features + nearby + Dense(channels, self.runtime, 0.2, name="mean")(hidden.mean(1, keepdims=True))


class Steering(nn.Module):
    """A token is a square of `token` pixels of one frame. Untrained, the outputs are near zero."""

    outputs: int
    token: int
    depth: int
    runtime: Runtime = Runtime()

    @nn.compact
    def __call__(
        self, fine: Sequence[Frames], smooth: Sequence[Frames], memory: Features, bias: Float[Array, "channel"]
    ) -> tuple[list[Frames], Features]:
        """The output maps and the next memory. `fine` maps are read at every pixel, `smooth` ones once a token."""
        channels, (height, width), side = memory.shape[-1], fine[0].shape[2:], self.token

        def to_tokens(frames: Frames) -> Features:
            whole = jnp.pad(frames, [(0, 0), (0, 0), (0, -height % side), (0, -width % side)], "edge")
            return rearrange(whole, "b t (h p) (w q) -> b t h w (p q)", p=side, q=side)

        def to_pixels(tokens: Features) -> Frames:
            return rearrange(tokens, "b t h w (p q) -> b t (h p) (w q)", p=side)[..., :height, :width]

        samples = [frames[..., ::side, ::side, None] for frames in smooth]
        features = Dense(channels, self.runtime, name="encode")(jnp.concatenate([*map(to_tokens, fine), *samples], -1))
        features += Dense(channels, self.runtime, 0.3, name="recall")(memory) + bias.astype(features.dtype)
        for number in range(self.depth):
            features = _Block(self.runtime, name=f"block{number}")(features)
        decoded = Dense(self.outputs * side**2, self.runtime, 0.02, name="decode")(features).astype(jnp.float32)
        # The memory is bounded, so that it cannot grow over any number of rounds.
        memory = features * jax.lax.rsqrt((features**2).mean(-1, keepdims=True) + 1)
        return [to_pixels(part) for part in jnp.split(decoded, self.outputs, -1)], memory
