"""Video snapshot compressive imaging in JAX."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from sci_jax.errors import CaptureWarning, InputError
from sci_jax.lazy import submodules
from sci_jax.moved import MovedModules

if TYPE_CHECKING:
    from sci_jax.inference import Reconstruction, Reconstructor, reconstruct
    from sci_jax.io.capture import Capture, read_capture
    from sci_jax.mask_making import RecordedMask, make_mask, save_mask
    from sci_jax.physics import random_mask, shifting_mask, simulate
    from sci_jax.results import reconstruct_to_file, save_figure, save_video

__version__ = "0.1.0"
__all__ = [
    "Capture",
    "CaptureWarning",
    "InputError",
    "Reconstruction",
    "Reconstructor",
    "RecordedMask",
    "make_mask",
    "random_mask",
    "read_capture",
    "reconstruct",
    "reconstruct_to_file",
    "save_figure",
    "save_mask",
    "save_video",
    "shifting_mask",
    "simulate",
]

sys.meta_path.append(MovedModules())

# Imported on first use, so that `sci-jax --help` does not wait for JAX.
_HOMES = {
    "inference": ("Reconstruction", "Reconstructor", "reconstruct"),
    "io.capture": ("Capture", "read_capture"),
    "mask_making": ("RecordedMask", "make_mask", "save_mask"),
    "results": ("reconstruct_to_file", "save_figure", "save_video"),
    "physics": ("random_mask", "shifting_mask", "simulate"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"sci_jax.{module}"), name)
    return submodules(__name__)(name)
