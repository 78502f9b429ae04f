"""The model and the refiner that the options name, and each as a pure function."""

from typing import Any

import jax.numpy as jnp

from sci_jax.atomic import PathLike
from sci_jax.errors import InputError, about
from sci_jax.models import Estimate, GroupRefiner, Model, Refiner, Runtime
from sci_jax.models.base import MODELS
from sci_jax.models.weights import SHIPPED, load_refiner, load_weights
from sci_jax.options import ModelOptions
from sci_jax.types import Frames, NoiseLevels, Snapshots, Weights

FROM_FILE = ("default", "ctm")  # two names for whatever the weights file holds; the other methods have no weights


def weights_file(options: ModelOptions) -> PathLike:
    return options.get("weights") or SHIPPED


def load_model(options: ModelOptions, runtime: Runtime) -> tuple[Model, Weights]:
    """The method that checked options name, and its weights, cut to the first `phases`."""
    method = options["method"]
    names = [*FROM_FILE, *(name for name, model in MODELS.classes.items() if not model.has_weights)]
    if method not in names:
        raise InputError(f"method must be one of {', '.join(names)}, not {method!r}")
    if method in FROM_FILE:
        model, weights = load_weights(options["weights"], runtime)
    elif options["weights"] is None:
        model = MODELS.build({"name": method}, runtime)
        weights = {}
    else:
        raise InputError(f"{options['weights']}: the method {method} takes no weights")
    with about(options["weights"] or "the shipped weights file"):
        return (model, weights) if options["phases"] is None else model.first_phases(options["phases"], weights)


def choose_refiner(options: ModelOptions, runtime: Runtime) -> tuple[Refiner, Weights] | None:
    """The weights file's refiner, unless `phases` cuts its model short. Rounds that are asked for always get one."""
    if options["refine"] == 0:
        return None
    stored = load_refiner(options["weights"], runtime) if options["method"] in FROM_FILE else None
    if options["refine"] is None:
        return stored if options["phases"] is None else None
    refiner, weights = stored or (GroupRefiner(runtime=runtime), {})
    return refiner.clone(rounds=options["refine"]), weights


def _with_variance(estimate: Estimate) -> tuple[Frames, Any]:
    return estimate.frames, None if estimate.log_variance is None else jnp.exp(estimate.log_variance)


def infer(model: Model, weights: Weights, y: Snapshots, mask: Frames, noise: NoiseLevels) -> tuple[Frames, Any]:
    """The frames, and their variance if the model predicts one."""
    return _with_variance(model.run(weights, y, mask, noise))


def refine(
    refiner: Refiner, weights: Weights, y: Snapshots, mask: Frames, noise: Snapshots, first: tuple[Frames, Any]
) -> tuple[Frames, Any]:
    """The same for a refiner, given what `infer` gave."""
    frames, variance = first
    estimate = Estimate(frames, None if variance is None else jnp.log(variance))
    return _with_variance(refiner.run(weights, y, mask, noise, estimate))
