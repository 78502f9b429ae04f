"""The convolution-transformer mixture (CTM) block of both networks."""

import flax.linen as nn
import jax.numpy as jnp

from sci_jax.models.attention import GroupAttention
from sci_jax.models.base import Features, Runtime
from sci_jax.models.grouping import Grouping
from sci_jax.models.layers import Conv


class FeatureFusion(nn.Module):
    """On the two halves of the channels: y1 = x1 + f(x2), y2 = x2 + g(y1)."""

    runtime: Runtime = Runtime()

    @nn.compact
    def __call__(self, x: Features) -> Features:
        def branch(half: Features, name: str) -> Features:
            hidden = nn.leaky_relu(Conv(half.shape[-1], runtime=self.runtime, gain=1.2, name=f"{name}1")(half))
            return Conv(half.shape[-1], runtime=self.runtime, gain=0.2, name=f"{name}2")(hidden)

        x1, x2 = jnp.split(x, 2, axis=-1)
        y1 = x1 + branch(x2, "f")
        return jnp.concatenate([y1, x2 + branch(y1, "g")], axis=-1)


class CTMBlock(nn.Module):
    """a = BDA(LN(x)), b = DSA(LN(a)), then feature fusion of x + a + b.

    `attention` lists the groupings in order, so the paper's ablations are other lists.
    """

    heads: int
    group: tuple[int, int, int]
    dilation: int | None = None
    attention: tuple[str, ...] = ("blocked", "dilated")
    fusion: bool = True
    runtime: Runtime = Runtime()

    @nn.compact
    def __call__(self, x: Features) -> Features:
        frames, height, width = x.shape[1:4]
        spans = (self.group[0], *(side * (self.dilation or 1) for side in self.group[1:]))
        z = x
        for number, kind in enumerate(self.attention, 1):
            z = nn.LayerNorm(1e-5, z.dtype, use_fast_variance=False, name=f"norm{number}")(z)
            # Padding is attended to, not masked, as in the authors' definition.
            z = jnp.pad(z, [(0, 0), *((0, -n % span) for n, span in zip(z.shape[1:4], spans, strict=True)), (0, 0)])
            grouping = Grouping(kind, self.group, self.dilation)
            z = GroupAttention(grouping, self.heads, self.runtime, name=f"attention{number}")(z)
            x = x + z[:, :frames, :height, :width]
        return FeatureFusion(self.runtime, name="fusion")(x) if self.fusion else x
