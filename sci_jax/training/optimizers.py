"""Optimisers and learning rates. The rate is an argument of each update, so that a budget may be in minutes."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array
from optax.contrib import MuonDimensionNumbers, scale_by_muon

from sci_jax.models.base import stacked_axes
from sci_jax.models.weights import REFINER_PREFIX
from sci_jax.training import soap as eigenbases
from sci_jax.types import Weights

ADAM_SHARE = 0.13  # of Muon's rate, for gains, biases and norms
SOAP_ADAM_SHARE = 0.04  # the same, of SOAP's rate
SOAP_WEIGHT_DECAY = 0.005  # it keeps the columns near unit length over a long run


class Optimizer(NamedTuple):
    init: Callable[[Weights], Any]
    update: Callable[[Weights, Weights, Any, Array], tuple[Weights, Any]]  # weights, gradients, state, rate


def adam() -> Optimizer:
    scaling = optax.scale_by_adam()

    def update(weights: Weights, gradients: Weights, state: Any, rate: Array) -> tuple[Weights, Any]:
        directions, state = scaling.update(gradients, state)
        return {name: weights[name] - rate * directions[name] for name in weights}, state

    return Optimizer(scaling.init, update)


def _is_kernel(name: str) -> bool:
    return name.endswith("kernel")


def _input_axes(name: str, kernel: Array) -> tuple[int, ...]:
    """Muon takes the steps of a refiner for one matrix, and checkpoints hold its gains in that shape."""
    return tuple(range(stacked_axes(name), kernel.ndim - 1))


def _column_lengths(name: str, kernel: Array) -> Array:
    return jnp.sqrt((kernel**2).sum(_input_axes(name, kernel), keepdims=True)) + 1e-12


def _split_gains(weights: Weights) -> Weights:
    gains = {f"{name}.gain": _column_lengths(name, w) for name, w in weights.items() if _is_kernel(name)}
    return gains | {name: w / gains.get(f"{name}.gain", 1) for name, w in weights.items()}


def _fold_gains(split: Weights) -> Weights:
    return {name: w * split.get(f"{name}.gain", 1) for name, w in split.items() if not name.endswith("kernel.gain")}


def muon() -> Optimizer:
    """Muon turns each kernel's columns by about `rate`; Adam moves one gain for each column, and all the rest.

    The convolutions have no normalisation, so free kernels grow under Muon until training diverges. The unit columns
    and their gains live in the optimiser's state; the model sees only their product.
    """

    def matrix_axes(kernels: Weights) -> Weights:
        return {name: MuonDimensionNumbers(_input_axes(name, w), w.ndim - 1) for name, w in kernels.items()}

    def partition(split: Weights) -> tuple[Weights, Weights]:
        return {n: w for n, w in split.items() if _is_kernel(n)}, {n: w for n, w in split.items() if not _is_kernel(n)}

    turning = scale_by_muon(weight_dimension_numbers=matrix_axes)
    scaling = optax.scale_by_adam(0.9, 0.99, 1e-10)
    clipping = optax.clip_by_global_norm(1.0)

    def init(weights: Weights) -> Any:
        columns, rest = partition(split := _split_gains(weights))
        return split, turning.init(columns), scaling.init(rest)

    def update(_: Weights, gradients: Weights, state: Any, rate: Array) -> tuple[Weights, Any]:
        split, turning_state, scaling_state = state
        (gradients,) = jax.vjp(_fold_gains, split)[1](gradients)
        for_columns, for_rest = partition(clipping.update(gradients, optax.EmptyState())[0])
        turns, turning_state = turning.update(for_columns, turning_state)
        steps, scaling_state = scaling.update(for_rest, scaling_state)
        moved = {}
        for name, turn in turns.items():
            columns = split[name] - rate * turn / (_column_lengths(name, turn) + 1e-6)
            moved[name] = columns / _column_lengths(name, columns)
        for name, step in steps.items():
            moved[name] = split[name] - rate * (1 if name.endswith("position_bias") else ADAM_SHARE) * step
        return _fold_gains(moved), (moved, turning_state, scaling_state)

    return Optimizer(init, update)


def _bias_of(kernel: str) -> str:
    return kernel.removesuffix("kernel") + "bias"


def _as_matrices(weights: Weights) -> tuple[Weights, Weights]:
    """Each kernel as a stack of matrices, with its bias as one more row, and the other weights."""
    matrices = {}
    rest = dict(weights)
    for name in filter(_is_kernel, weights):
        shape = weights[name].shape
        rows = [rest.pop(part) for part in (name, _bias_of(name)) if part in rest]
        stack = math.prod(shape[: stacked_axes(name.removeprefix(REFINER_PREFIX))])
        matrices[name] = jnp.concatenate([part.reshape(stack, -1, shape[-1]) for part in rows], 1)
    return matrices, rest


def _from_matrices(matrices: Weights, like: Weights) -> Weights:
    weights = {}
    for name, stack in matrices.items():
        if (bias := _bias_of(name)) in like:
            weights[bias] = stack[:, -1].reshape(like[bias].shape)
            stack = stack[:, :-1]
        weights[name] = stack.reshape(like[name].shape)
    return weights


def soap() -> Optimizer:
    """SOAP moves each column of a kernel and its bias by up to `rate`, and Adam moves all the rest."""
    scaling = optax.scale_by_adam(0.9, 0.99, 1e-10)
    clipping = optax.clip_by_global_norm(1.0)

    def init(weights: Weights) -> Any:
        matrices, rest = _as_matrices(weights)
        return {name: eigenbases.first_moments(stack) for name, stack in matrices.items()}, scaling.init(rest)

    def update(weights: Weights, gradients: Weights, state: Any, rate: Array) -> tuple[Weights, Any]:
        moments = dict(state[0])
        matrices, rest = _as_matrices(weights)
        for_matrices, for_rest = _as_matrices(clipping.update(gradients, optax.EmptyState())[0])
        steps, scaling_state = scaling.update(for_rest, state[1])
        for name, step in steps.items():
            rest[name] -= rate * (0.3 if name.endswith("position_bias") else SOAP_ADAM_SHARE) * step
        for name, gradient in for_matrices.items():
            step, moments[name] = eigenbases.direction(gradient, moments[name], scaling_state.count)
            matrices[name] -= rate * (step / math.sqrt(step.shape[1]) + SOAP_WEIGHT_DECAY * matrices[name])
        moments = eigenbases.refreshed_if_due(moments, scaling_state.count)
        return _from_matrices(matrices, weights) | rest, (moments, scaling_state)

    return Optimizer(init, update)


OPTIMIZERS: dict[str, Callable[[], Optimizer]] = {"adam": adam, "muon": muon, "soap": soap}

# The share of the peak rate, given the share of the budget spent.
DECAYS: dict[str, Callable[[float], float]] = {
    "linear": lambda spent: max(1 - spent, 0.002),
    "drop": lambda spent: 1.0 if spent < 0.5 else 0.2,  # the paper's 5e-5, then 1e-5
    "none": lambda spent: 1.0,
}
