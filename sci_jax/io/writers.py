"""Arrays and videos to files, by suffix, a frame at a time."""

import contextlib
import json
import pkgutil
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sci_jax.atomic import PathLike, atomic_path, check_output
from sci_jax.errors import import_extra
from sci_jax.io import formats
from sci_jax.io.spool import FrameSource


def to_bytes(frame: np.ndarray) -> np.ndarray:
    return (255 * frame.clip(0, 1)).round().astype(np.uint8)


def check_writable(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    if formats.written_as(path) == formats.ZARR:
        import_extra("zarr", "zarr")
    check_output(path, inputs, folder=formats.is_folder(path))


def write_arrays(path: PathLike, arrays: Mapping[str, FrameSource], texts: Mapping[str, str]) -> None:
    """Named float32 stacks and strings."""
    with atomic_path(path) as draft:
        pkgutil.resolve_name(f"sci_jax.io.{formats.written_as(path).writer}")(draft, arrays, texts)


def write_videos(videos: Mapping[Any, FrameSource], record: Mapping[str, Any], fps: int = 10) -> None:
    """Each video to its path, with `record` as metadata. None appears until all are written."""
    with contextlib.ExitStack() as drafts:
        for path, frames in videos.items():
            write = pkgutil.resolve_name(f"sci_jax.io.{formats.written_as(path).writer}")
            write(drafts.enter_context(atomic_path(path)), frames, json.dumps(record), fps)
