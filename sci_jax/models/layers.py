"""Layers with float32 weights that compute in the runtime's type and form."""

from typing import Any

import flax.linen as nn
import jax
from jaxtyping import Array

from sci_jax.models import cpu_kernels
from sci_jax.models.base import Runtime
from sci_jax.types import Features

_AXES = ("NDHWC", "DHWIO", "NDHWC")


def kernel_init(gain: float) -> nn.initializers.Initializer:
    """Random columns of length `gain`, on average."""
    return nn.initializers.variance_scaling(gain**2, "fan_in", "normal")


def _kernel(module: nn.Module, shape: tuple[int, ...], gain: float, dtype: str) -> Array:
    return module.param("kernel", kernel_init(gain), shape).astype(dtype)


def _add_bias(module: nn.Module, x: Array, first: float = 0.0) -> Array:
    return x + module.param("bias", nn.initializers.constant(first), x.shape[-1:]).astype(x.dtype)


class Conv(nn.Module):
    """A convolution over (time, height, width), zero-padded on both sides. `stride` applies to height and width."""

    features: int
    size: tuple[int, int, int] = (3, 3, 3)
    runtime: Runtime = Runtime()
    stride: int = 1
    gain: float = 1.0
    first_bias: float = 0.0

    @nn.compact
    def __call__(self, x: Features) -> Features:
        kernel = _kernel(self, (*self.size, x.shape[-1], self.features), self.gain, self.runtime.dtype)
        x = x.astype(kernel.dtype)
        if not self.runtime.cpu_kernels:
            padding = [(taps // 2, taps // 2) for taps in self.size]
            x = jax.lax.conv_general_dilated(x, kernel, (1, self.stride, self.stride), padding, dimension_numbers=_AXES)
        else:
            x = cpu_kernels.conv(x, kernel, self.stride)
        return _add_bias(self, x, self.first_bias)


class Upsample(nn.Module):
    """A transposed 3x3 convolution that doubles the height and width of each frame."""

    features: int
    runtime: Runtime = Runtime()

    @nn.compact
    def __call__(self, x: Features) -> Features:
        kernel = _kernel(self, (1, 3, 3, x.shape[-1], self.features), 2.0, self.runtime.dtype)
        if self.runtime.cpu_kernels:
            return _add_bias(self, cpu_kernels.upsample(x.astype(kernel.dtype), kernel[0]))
        pictures = x.astype(kernel.dtype).reshape(-1, *x.shape[2:])
        axes = "NHWC", "HWIO", "NHWC"
        doubled = jax.lax.conv_general_dilated(pictures, kernel[0], (1, 1), [(1, 2)] * 2, (2, 2), None, axes)
        return _add_bias(self, doubled.reshape(*x.shape[:2], *doubled.shape[1:]))


class Dense(nn.Module):
    features: int
    runtime: Runtime = Runtime()
    gain: float = 1.0

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = _kernel(self, (x.shape[-1], self.features), self.gain, self.runtime.dtype)
        x = x.astype(kernel.dtype)
        return _add_bias(self, cpu_kernels.dense(x, kernel) if self.runtime.cpu_kernels else x @ kernel)


def scanned(layer: Any, length: int, runtime: Runtime) -> Any:
    """`length` copies of a module or its method, `(carry, shared) -> (carry, output)`, each with weights of its own."""
    return nn.scan(
        nn.remat(layer, prevent_cse=runtime.unroll) if runtime.remat else layer,
        variable_axes={"params": 0},
        split_rngs={"params": True},
        in_axes=nn.broadcast,
        length=length,
        unroll=runtime.unroll,
        check_constancy_invariants=False,  # the check traces the body a second time
    )
