"""Grey volumes, written once to one file and read through a memory map."""

import hashlib
import json
import math
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import filelock
import numpy as np
import platformdirs
from jaxtyping import UInt8

from sci_jax.atomic import atomic_path, check_output

Volume = UInt8[np.ndarray, "time height width"]
Pyramid = list[Volume]  # one stretch of a clip at each scale, largest first
Labelled = tuple[dict, Volume]

LAYOUT_VERSION = 3  # raise it when the same inputs would give other volumes


def cached_volumes(folder: str, identity: object, make: Callable[[], Iterable[Labelled]]) -> list[Labelled]:
    """What `make` yields, kept under `folder` (by default the user's cache) and found again by `identity`."""
    root = Path(folder).expanduser() if folder else platformdirs.user_cache_path("sci-jax") / "clips"
    entry = root / hashlib.sha256(repr((LAYOUT_VERSION, identity)).encode()).hexdigest()[:24]
    lock = entry.with_suffix(".lock")
    if not _is_whole(entry):
        check_output(lock)
        root.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(lock):  # the hosts of one run may share the folder
            if not _is_whole(entry):
                shutil.rmtree(entry, ignore_errors=True)
                _write(entry, make())
    index = json.loads((entry / "index.json").read_text(encoding="utf-8"))
    pixels = np.asarray(np.memmap(entry / "pixels", np.uint8, "r")) if index else np.empty(0, np.uint8)
    return [(label, pixels[start : start + math.prod(shape)].reshape(shape)) for label, start, shape in index]


def _is_whole(entry: Path) -> bool:
    try:
        index = json.loads((entry / "index.json").read_text(encoding="utf-8"))
        return (entry / "pixels").stat().st_size == sum(math.prod(shape) for *_, shape in index)
    except (OSError, ValueError):
        return False


def _write(entry: Path, volumes: Iterable[Labelled]) -> None:
    with atomic_path(entry) as draft:
        draft.mkdir()
        index = []
        with (draft / "pixels").open("wb") as pixels:
            for label, volume in volumes:
                index.append((label, pixels.tell(), volume.shape))
                pixels.write(np.ascontiguousarray(volume).data)
        (draft / "index.json").write_text(json.dumps(index), encoding="utf-8")
