"""Modules that have moved. Importing an old path gives the module at its new one."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "sci_jax.io.atomic": "sci_jax.atomic",
    "sci_jax.io.signatures": "sci_jax.signatures",
    "sci_jax.io.convert": "sci_jax.models.convert",
    "sci_jax.io.weights": "sci_jax.models.weights",
    "sci_jax.inference.calibration": "sci_jax.calibration.camera",
    "sci_jax.inference.defects": "sci_jax.calibration.defects",
    "sci_jax.inference.estimates": "sci_jax.calibration.estimates",
    "sci_jax.inference.local_fit": "sci_jax.calibration.local_fit",
    "sci_jax.inference.mask_check": "sci_jax.calibration.mask_check",
}


class MovedModules:
    """A finder and its loader. Importing their base classes would be a third of what `--help` imports."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes an empty module, which `exec_module` replaces."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(MOVED[module.__name__])
