"""Weights files: safetensors whose metadata holds a format version and the model's settings."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from sci_jax.atomic import PathLike, atomic_path
from sci_jax.errors import InputError, about
from sci_jax.models import Model, Runtime, Weights, build_model
from sci_jax.signatures import check_readable

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parent.parent / "weights" / "compact.safetensors"
_KEY = "sci_jax"  # a single entry, since safetensors writes several in no fixed order


def read_tensors(path: PathLike) -> tuple[Weights, dict[str, str]]:
    """The tensors of any safetensors file, as float32, and its metadata."""
    check_readable(Path(path))
    try:
        with safe_open(path, "numpy") as file:
            names = file.keys()
            return {name: file.get_tensor(name).astype(np.float32) for name in names}, file.metadata() or {}
    except (SafetensorError, OSError, TypeError) as error:
        raise InputError(f"{path}: not a whole safetensors file ({error}); pickled weights are never read") from error


def check_weights(model: Model, weights: Weights) -> None:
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


def load_weights(path: PathLike | None = None, runtime: Runtime | None = None) -> tuple[Model, Weights]:
    """The model and weights in a file; by default, the shipped ones."""
    path = SHIPPED if path is None else path
    weights, metadata = read_tensors(path)
    with about(path):
        if _KEY not in metadata:
            raise InputError("not a sci-jax weights file; `sci-jax convert` reads state dicts")
        try:
            header = json.loads(metadata[_KEY])
            version, settings = int(header["format_version"]), dict(header["model"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"its metadata is damaged ({error!r})") from error
        if version > FORMAT_VERSION:
            raise InputError(f"has format version {version}, and this release reads {FORMAT_VERSION}; upgrade sci-jax")
        model = build_model(settings, runtime)
        check_weights(model, weights)
    return model, weights


def save_weights(
    path: PathLike, model: Model, weights: Weights, dtype: str = "float32", notes: Mapping[str, Any] | None = None
) -> None:
    """`notes` say where the weights come from; nothing reads them back."""
    header = {"format_version": FORMAT_VERSION, "model": model.settings(), "notes": dict(notes or {})}
    tensors = {name: np.ascontiguousarray(tensor, dtype) for name, tensor in weights.items()}
    with atomic_path(path) as draft:
        draft.write_bytes(save(tensors, {_KEY: json.dumps(header)}))
