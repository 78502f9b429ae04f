"""The weights that a run, and each stage, starts from."""

from collections.abc import Callable

import numpy as np
from ml_collections import ConfigDict

from sci_jax.errors import InputError, warn
from sci_jax.models import CompactNetwork, Model, Refiner, Runtime, build_model, build_refiner
from sci_jax.models.ctm_sci import copy_estimator_into_phases
from sci_jax.models.weights import load_refiner, load_weights
from sci_jax.types import Weights

STARTS: dict[str, Callable[[Weights], Weights]] = {"": dict, "copy_estimator": copy_estimator_into_phases}

_ADDING_LAYERS = ("encode", "out_kernel", "out_bias", "f2", "g2", "decode", "noise_embedding")


def grow(model: Model, weights: Weights, extra: int) -> tuple[Model, Weights]:
    """Append copies of the last phase, turned down so that at first they only project."""
    if not isinstance(model, CompactNetwork):
        raise InputError("config.extra_phases needs the compact network")
    grown = {}
    for name, stacked in weights.items():
        scale = 0.01 if set(name.split(".")) & set(_ADDING_LAYERS) else 1  # not zero: Muon needs a direction
        grown[name] = np.concatenate([stacked, *[scale * stacked[-1:]] * extra])
    return model.clone(phases=model.phases + extra), grown


def _with_unshared_rounds(weights: Weights, shapes: dict[str, tuple[int, ...]]) -> Weights:
    """A round that gains networks of its own starts from copies of the shared ones."""
    grown = dict(weights)
    for name, shape in shapes.items():
        shared = weights.get(name.removeprefix("phases."))
        if name.startswith("phases.") and shared is not None and shared.shape == shape[1:]:
            own = list(weights.get(name, []))
            grown[name] = np.stack(own + [shared] * (shape[0] - len(own)))
    return grown


def _start_file(name: str) -> str | None:
    return None if name == "shipped" else name


def first_weights(config: ConfigDict, runtime: Runtime) -> tuple[Model, Weights]:
    if config.init_from:
        model, weights = load_weights(_start_file(config.init_from), runtime)
    else:
        model = build_model(config.model.to_dict(), runtime)
        weights = {name: np.asarray(tensor) for name, tensor in model.initial_weights(config.seed).items()}
    return grow(model, weights, config.extra_phases) if config.extra_phases else (model, weights)


def first_refiner(config: ConfigDict, runtime: Runtime) -> tuple[Refiner, Weights]:
    """That of `init_from`, with the fields that the config sets. One of another kind or size starts untrained."""
    settings = {name: value for name, value in config.refiner.to_dict().items() if value is not None}
    origin = config.refiner_from or config.init_from
    stored = load_refiner(_start_file(origin), runtime) if origin else None
    if stored and settings.get("name") in (None, stored[0].registered_name):
        refiner = build_refiner(stored[0].settings() | settings, runtime)
        shapes = refiner.weight_shapes()
        weights = _with_unshared_rounds(stored[1], shapes)
        if shapes == {name: tensor.shape for name, tensor in weights.items()}:
            return refiner, weights
        warn("config.refiner gives other sizes than the refiner of config.init_from has, so it starts untrained")
    elif settings:
        refiner = build_refiner(settings, runtime)
    else:
        raise InputError("a stage trains the refiner, but neither config.refiner nor config.init_from names one")
    return refiner, {name: np.asarray(tensor) for name, tensor in refiner.initial_weights(config.seed).items()}
