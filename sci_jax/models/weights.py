"""Weights files: safetensors whose metadata holds a format version and the settings of a model and its refiner."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from sci_jax.atomic import PathLike, atomic_path
from sci_jax.errors import InputError, about
from sci_jax.models.base import Method, Model, Runtime, build_model
from sci_jax.models.refiners.base import Refiner, build_refiner
from sci_jax.signatures import check_readable
from sci_jax.types import Weights

FORMAT_VERSION = 3
SHIPPED = Path(__file__).parent.parent / "weights" / "compact.safetensors"
SHIPPED_CTM_SCI = SHIPPED.with_name("ctm-sci.safetensors")
_KEY = "sci_jax"  # a single entry, since safetensors writes several in no fixed order
REFINER_PREFIX = "refiner/"


def join_weights(of_model: Weights, of_refiner: Weights) -> Weights:
    """Both under one set of names, as in a file."""
    return dict(of_model) | {REFINER_PREFIX + name: tensor for name, tensor in of_refiner.items()}


def split_weights(joined: Weights) -> tuple[Weights, Weights]:
    """The model's, and the refiner's."""
    of_model = {name: tensor for name, tensor in joined.items() if not name.startswith(REFINER_PREFIX)}
    return of_model, {name.removeprefix(REFINER_PREFIX): joined[name] for name in joined if name not in of_model}


def read_tensors(path: PathLike, prefix: str = "") -> tuple[Weights, dict[str, str]]:
    """The tensors of any safetensors file whose names start with `prefix`, as float32, and its metadata."""
    check_readable(Path(path))
    try:
        with safe_open(path, "numpy") as file:
            names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118 (it is no dict)
            return {name: file.get_tensor(name).astype(np.float32) for name in names}, file.metadata() or {}
    except (SafetensorError, OSError, TypeError) as error:
        raise InputError(f"{path}: not a whole safetensors file ({error}); pickled weights are never read") from error


def check_weights(model: Method, weights: Weights) -> None:
    """Refuse weights that are not exactly the model's."""
    expected = model.weight_shapes()
    for name in sorted(expected.keys() | weights.keys()):
        if name not in weights:
            raise InputError(f"the tensor {name} is missing")
        if name not in expected:
            raise InputError(f"the tensor {name} is not part of the model")
        if weights[name].shape != expected[name]:
            raise InputError(f"the tensor {name} has shape {weights[name].shape}, not {expected[name]}")
        if not np.isfinite(weights[name]).all():
            raise InputError(f"the tensor {name} holds NaN or infinite values")


def _check_unless_shipped(path: PathLike, method: Method, weights: Weights) -> None:
    """The check traces the method, which would delay every start. A test checks the shipped files."""
    if path not in (SHIPPED, SHIPPED_CTM_SCI):
        check_weights(method, weights)


def _settings(metadata: dict[str, str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The model's, and the refiner's, which are empty if there is none. Format 1 has none."""
    if _KEY not in metadata:
        raise InputError("not a sci-jax weights file; `sci-jax convert` reads state dicts")
    try:
        header = json.loads(metadata[_KEY])
        version = int(header["format_version"])
        model = dict(header["model"])
        refiner = dict(header.get("refiner") or {})
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"its metadata is damaged ({error!r})") from error
    if version > FORMAT_VERSION:
        raise InputError(f"has format version {version}, and this release reads {FORMAT_VERSION}; upgrade sci-jax")
    return model, refiner


def load_weights(path: PathLike | None = None, runtime: Runtime | None = None) -> tuple[Model, Weights]:
    """The model and weights in a file; by default, the shipped ones."""
    path = SHIPPED if path is None else path
    tensors, metadata = read_tensors(path)
    weights = split_weights(tensors)[0]
    with about(path):
        model = build_model(_settings(metadata)[0], runtime)
        _check_unless_shipped(path, model, weights)
    return model, weights


def load_refiner(path: PathLike | None = None, runtime: Runtime | None = None) -> tuple[Refiner, Weights] | None:
    """The refiner that a file names, and its weights."""
    path = SHIPPED if path is None else path
    tensors, metadata = read_tensors(path, REFINER_PREFIX)
    weights = split_weights(tensors)[1]
    with about(path):
        if not (settings := _settings(metadata)[1]):
            return None
        refiner = build_refiner(settings, runtime)
        _check_unless_shipped(path, refiner, weights)
    return refiner, weights


def save_weights(
    path: PathLike,
    model: Model,
    weights: Weights,
    refiner: tuple[Refiner, Weights] | None = None,
    *,
    dtype: str = "float32",
    notes: Mapping[str, Any] | None = None,
) -> None:
    """`notes` say where the weights come from; nothing reads them back. A `refiner` runs after the model by default."""
    header = {"format_version": FORMAT_VERSION, "model": model.settings(), "refiner": None, "notes": dict(notes or {})}
    if refiner is not None:
        header["refiner"] = refiner[0].settings()
        weights = join_weights(weights, refiner[1])
    tensors = {name: np.ascontiguousarray(tensor, dtype) for name, tensor in weights.items()}
    with atomic_path(path) as draft:
        draft.write_bytes(save(tensors, {_KEY: json.dumps(header)}))
