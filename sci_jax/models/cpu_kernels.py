"""Convolutions and products in the forms that XLA runs fastest on a CPU.

XLA hands 2D convolutions and plain matrix products to its vectorised library, but not 3D convolutions, nor the ones
that differentiation makes for kernels. docs/performance.md has the measurements.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float

from sci_jax.types import Features

Kernel = Float[Array, "kt kh kw channel_in channel_out"]

CHUNK_VALUES = 2**17  # half a megabyte of features
LEAST_ROW_WEIGHTS = 96  # kernel width x input channels; under it, Winograd's sums cost as much as they save
LEAST_TAP_WEIGHTS = 512  # input x output channels; the same for a kernel's gradient

TIME, HEIGHT, WIDTH = range(1, 4)  # axes of features
_AXES = ("NHWC", "HWIO", "NHWC")

# Winograd's F(4, 3), at the points 0, ±1, ±2 and ∞.
_WINOGRAD_INPUT = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_WINOGRAD_KERNEL = (
    (1 / 4, 0, 0),
    (-1 / 6, -1 / 6, -1 / 6),
    (-1 / 6, 1 / 6, -1 / 6),
    (1 / 24, 1 / 12, 1 / 6),
    (1 / 24, -1 / 12, 1 / 6),
    (0, 0, 1),
)
_WINOGRAD_OUTPUT = ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1))


def _stack_neighbours(x: Features, axis: int, taps: int) -> Features:
    """Each position's `taps` neighbours along `axis`, side by side in the channels."""
    if taps == 1:
        return x
    padded = jnp.pad(x, [(taps // 2, taps // 2) if other == axis else (0, 0) for other in range(x.ndim)])
    return jnp.concatenate([jax.lax.slice_in_dim(padded, i, i + x.shape[axis], axis=axis) for i in range(taps)], -1)


def _rows(x: Array) -> Float[Array, "position channel"]:
    return x.reshape(-1, x.shape[-1])


def _conv2d(x: Features, kernel: Float[Array, "kh kw channel_in channel_out"], stride: int) -> Features:
    padding = [(taps // 2, taps // 2) for taps in kernel.shape[:2]]
    pictures = rearrange(x, "b t h w c -> (b t) h w c")
    out = jax.lax.conv_general_dilated(pictures, kernel, (stride, stride), padding, dimension_numbers=_AXES)
    return rearrange(out, "(b t) h w c -> b t h w c", b=len(x))


def _mix(matrix: tuple[tuple[float, ...], ...], parts: list[Array]) -> list[Array]:
    """A small matrix times a list of arrays, written out so that its zeros cost nothing."""
    terms = ([part if c == 1 else c * part for c, part in zip(row, parts, strict=True) if c] for row in matrix)
    return [sum(rest, first) for first, *rest in terms]


def _winograd_inputs(x: Features, axis: int) -> list[Features]:
    length = x.shape[axis]
    whole = length + -length % 4
    padded = jnp.pad(x, [(1, whole - length + 1) if other == axis else (0, 0) for other in range(x.ndim)])
    return _mix(_WINOGRAD_INPUT, [jax.lax.slice_in_dim(padded, i, i + whole - 3, 4, axis) for i in range(6)])


def _winograd(x: Features, three_taps: list[Array], axis: int, stride: int = 1) -> Features:
    """Four places along `axis` from six 2D convolutions, where its three taps would take twelve."""
    inputs = _winograd_inputs(x, axis)
    kernels = _mix(_WINOGRAD_KERNEL, three_taps)
    products = [_conv2d(part, taps, stride) for part, taps in zip(inputs, kernels, strict=True)]
    in_fours = jnp.stack(_mix(_WINOGRAD_OUTPUT, products), axis + 1)
    return jax.lax.slice_in_dim(jax.lax.collapse(in_fours, axis, axis + 2), 0, x.shape[axis], axis=axis)


def _conv_in_planes(x: Features, kernel: Kernel, stride: int = 1) -> Features:
    kt, kh, kw, channels, _ = kernel.shape
    if x.dtype == jnp.float32 and kw * channels >= LEAST_ROW_WEIGHTS:  # Winograd's differences need the precision
        if kt == 3:
            return _winograd(x, list(jnp.unstack(kernel)), TIME, stride)
        if (kt, kh, stride) == (1, 3, 1):
            return _winograd(x, jnp.split(kernel[0], 3), HEIGHT)
    return _conv2d(_stack_neighbours(x, TIME, kt), rearrange(kernel, "kt kh kw i o -> kh kw (kt i) o"), stride)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def conv(x: Features, kernel: Kernel, stride: int = 1) -> Features:
    """A zero-padded 3D convolution, made of 2D ones. `stride` applies to height and width."""
    return _conv_in_planes(x, kernel, stride)


def _plane_gradient(x: Features, cotangent: Features, size: tuple[int, int]) -> Array:
    """A 2D kernel's gradient is a convolution too: of the input's channels, with the cotangent as the kernel."""
    pictures = rearrange(x, "b t h w c -> c h w (b t)")
    as_kernel = rearrange(cotangent, "b t h w c -> h w (b t) c")
    padding = [(taps // 2, taps // 2) for taps in size]
    return jnp.moveaxis(
        jax.lax.conv_general_dilated(pictures, as_kernel, (1, 1), padding, dimension_numbers=_AXES), 0, 2
    )


def _winograd_gradient(x: Features, cotangent: Features, size: tuple[int, int]) -> Kernel:
    """For three taps in time: the transpose of `_winograd`."""
    whole = jnp.pad(cotangent, [(0, -side % 4 if axis == TIME else 0) for axis, side in enumerate(x.shape)])
    cotangents = _mix(tuple(zip(*_WINOGRAD_OUTPUT, strict=True)), [whole[:, i::4] for i in range(4)])
    planes = [_plane_gradient(*pair, size) for pair in zip(_winograd_inputs(x, TIME), cotangents, strict=True)]
    return jnp.stack(_mix(tuple(zip(*_WINOGRAD_KERNEL, strict=True)), planes))


def _product_gradient(x: Features, cotangent: Features, kernel: Kernel) -> Kernel:
    """One product of their neighbourhoods. The side with fewer channels takes the neighbours along height."""
    kt, kh, kw, channels_in, channels_out = kernel.shape
    left = _stack_neighbours(x, TIME, kt)
    right = _stack_neighbours(cotangent, WIDTH, kw)
    if channels_in < channels_out:
        products = _rows(_stack_neighbours(left, HEIGHT, kh)).T @ _rows(right)
        return rearrange(products, "(kh kt i) (kw o) -> kt kh kw i o", kt=kt, kh=kh, kw=kw)[:, :, ::-1]
    products = _rows(left).T @ _rows(_stack_neighbours(right, HEIGHT, kh))
    return rearrange(products, "(kt i) (kh kw o) -> kt kh kw i o", kt=kt, kh=kh, kw=kw)[:, ::-1, ::-1]


def _strided_gradient(x: Features, cotangent: Features, kernel: Kernel, stride: int) -> Kernel:
    """One product for each tap in the plane. Differentiation would make a dilated convolution, ten times as slow."""
    kt, kh, kw = kernel.shape[:3]
    height, width = x.shape[2:4]
    padded = jnp.pad(x, [(0, 0), (0, 0), (kh // 2, kh // 2), (kw // 2, kw // 2), (0, 0)])
    right = _rows(_stack_neighbours(cotangent, TIME, kt))
    products = []
    for i in range(kh):
        for j in range(kw):
            products.append(_rows(padded[:, :, i : i + height : stride, j : j + width : stride]).T @ right)
    return rearrange(products, "(kh kw) i (kt o) -> kt kh kw i o", kt=kt, kh=kh)[::-1]


def _conv_gradients(stride: int, inputs: tuple[Features, Kernel], cotangent: Features) -> tuple[Features, Kernel]:
    x, kernel = inputs
    if stride > 1:
        (for_x,) = jax.linear_transpose(lambda x: _conv_in_planes(x, kernel, stride), x)(cotangent)
        return for_x, _strided_gradient(x, cotangent, kernel, stride)
    kt, kh, kw, channels_in, channels_out = kernel.shape
    if kt == 3 and x.dtype == jnp.float32 and channels_in * channels_out >= LEAST_TAP_WEIGHTS:
        for_kernel = _winograd_gradient(x, cotangent, (kh, kw))
    else:
        for_kernel = _product_gradient(x, cotangent, kernel)
    return _conv_in_planes(cotangent, kernel[::-1, ::-1, ::-1].swapaxes(3, 4)), for_kernel


conv.defvjp(lambda x, kernel, stride: (_conv_in_planes(x, kernel, stride), (x, kernel)), _conv_gradients)


def dense(x: Float[Array, "*batch channel_in"], kernel: Float[Array, "channel_in channel_out"]) -> Array:
    return (_rows(x) @ kernel).reshape(*x.shape[:-1], -1)


def upsample(x: Features, kernel: Float[Array, "3 3 channel_in channel_out"]) -> Features:
    """A transposed convolution of stride 2, as one product from each 2x2 inputs to 2x2 outputs."""
    height, width = x.shape[2:4]
    padded = jnp.pad(x, [(0, 0), (0, 0), (0, 1), (0, 1), (0, 0)])
    squares = jnp.concatenate([padded[:, :, i : i + height, j : j + width] for i in (0, 1) for j in (0, 1)], -1)
    # Output 2n + p reads input n + i through tap 2i + 1 − p, of which there are three.
    taps = jnp.pad(kernel, [(0, 1), (0, 1), (0, 0), (0, 0)]).reshape(2, 2, 2, 2, *kernel.shape[2:])[:, ::-1, :, ::-1]
    products = dense(squares, rearrange(taps, "i p j q c o -> (i j c) (p q o)"))
    return rearrange(products, "b t h w (p q o) -> b t (h p) (w q) o", p=2, q=2)


def in_chunks(function: Callable[[Array], Array], groups: Array) -> Array:
    """A function that treats each group alone and keeps its shape, on a few at a time so that all stays in cache."""
    most = max(CHUNK_VALUES // groups[0].size, 1)
    chunk = max(size for size in range(1, most + 1) if len(groups) % size == 0)
    if chunk == len(groups):
        return function(groups)
    return jax.lax.map(function, groups.reshape(-1, chunk, *groups.shape[1:])).reshape(groups.shape)
