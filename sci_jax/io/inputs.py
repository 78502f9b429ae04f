"""Every file that a run reads. No output may replace one, and a stopped run goes on only while none has changed."""

import contextlib
import os
import pkgutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sci_jax.atomic import with_contents
from sci_jax.errors import InputError
from sci_jax.io import formats
from sci_jax.io.contents import split_spec
from sci_jax.io.variable import decoding
from sci_jax.signatures import check_readable


def _linked(path: Path) -> list[Path]:
    with contextlib.suppress(InputError), decoding(path):  # whatever reads the file will say what is wrong with it
        if links := formats.read_as(path, check_readable(path)).links:
            return list(pkgutil.resolve_name(f"sci_jax.io.{links}")(path))
    return []


def files_read(given: Iterable[Any]) -> list[Path]:
    """Behind each `FILE[:NAME]` or folder among the values: itself, its members, and the files that it links to."""
    paths = [split_spec(value)[0] for value in given if isinstance(value, str | os.PathLike)]
    paths = [path for path in paths if os.path.exists(path)]
    files = with_contents(paths)
    for path in {*paths, *filter(formats.holds_arrays, files)}:
        files += path.rglob("*") if formats.is_zarr_store(path) else _linked(path)
    return sorted({path.absolute() for path in files})
