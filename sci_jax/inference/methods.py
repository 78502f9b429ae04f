"""The model and the refiner that the options name, and each as a pure function."""

from typing import Any

import jax.numpy as jnp

from sci_jax.atomic import PathLike
from sci_jax.errors import InputError, about
from sci_jax.models import Estimate, GroupRefiner, Model, PaperNetwork, Refiner, Runtime
from sci_jax.models.base import MODELS
from sci_jax.models.weights import SHIPPED, SHIPPED_CTM_SCI, load_refiner, load_weights
from sci_jax.options import ModelOptions
from sci_jax.types import Frames, NoiseLevels, Snapshots, Weights

FROM_FILE = ("default", "ctm", "ctm-sci")  # the first two are one method; those not listed have no weights


def weights_file(options: ModelOptions) -> PathLike:
    """The one that is named, or else the one that is shipped for the method."""
    return options.get("weights") or (SHIPPED_CTM_SCI if options.get("method") == "ctm-sci" else SHIPPED)


def weights_files(options: ModelOptions) -> list[PathLike]:
    """All that the method may read, in the order in which they are asked for a refiner."""
    borrows_refiner = options.get("method") == "ctm-sci" and options.get("refine")
    return [weights_file(options), SHIPPED] if borrows_refiner else [weights_file(options)]


def load_model(options: ModelOptions, runtime: Runtime) -> tuple[Model, Weights]:
    """The method that checked options name, and its weights, cut to the first `phases`."""
    method = options["method"]
    names = [*FROM_FILE, *(name for name, model in MODELS.classes.items() if not model.has_weights)]
    if method not in names:
        raise InputError(f"method must be one of {', '.join(names)}, not {method!r}")
    if method in FROM_FILE:
        model, weights = load_weights(weights_file(options), runtime)
        if method == "ctm-sci" and not isinstance(model, PaperNetwork):
            raise InputError(f"{options['weights']}: holds another network than CTM-SCI; leave out --method")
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
    stored = None
    if options["method"] in FROM_FILE:
        for file in weights_files(options):
            stored = stored or load_refiner(file, runtime)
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
