"""What a score depends on: versions, the device, and the files."""

import hashlib
import importlib.metadata
import platform
from pathlib import Path
from typing import Any

import jax

from sci_jax import __version__
from sci_jax.atomic import PathLike, with_contents
from sci_jax.io.contents import split_spec

LIBRARIES = ("jax", "jaxlib", "flax", "numpy", "scikit-image")


def environment() -> dict[str, Any]:
    versions = {name: importlib.metadata.version(name) for name in LIBRARIES}
    device = {"kind": jax.local_devices()[0].device_kind, "count": jax.local_device_count()}
    return {
        "versions": {"sci-jax": __version__, "python": platform.python_version(), **versions},
        "device": device | {"system": platform.platform()},
    }


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sha256(spec: PathLike) -> str:
    """Of a file, or of the hashes of a folder's files in the order of their names."""
    if (path := split_spec(spec)[0]).is_file():
        return _file_hash(path)
    hashes = [_file_hash(file) for file in with_contents([path]) if file.is_file()]
    return hashlib.sha256("".join(hashes).encode()).hexdigest()
