"""Outputs that appear whole or not at all."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from sci_jax.errors import InputError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike] = (), folder: bool = False) -> None:
    """Refuse, before any work is done, an output that cannot be written or that would change an input."""
    path = Path(path)
    for source in map(Path, inputs):
        if path.exists() and source.exists() and path.samefile(source):
            raise InputError(f"{path}: this is also an input; choose another output")
    if folder and path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path}: already exists and is not an empty folder; choose another output")
    if not folder and path.exists() and not path.is_file():
        raise InputError(f"{path}: is a folder or a device, not a file")
    with write_errors(path):
        tempfile.TemporaryFile(dir=next(parent for parent in path.absolute().parents if parent.exists())).close()


@contextlib.contextmanager
def write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from error


@contextlib.contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """A path to write a file or folder to. It takes the place of `path` if the block ends without an error."""
    path = Path(path)
    with write_errors(path):
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
            draft = Path(scratch, path.name or "output")
            yield draft
            if draft.is_file():
                with draft.open("rb+") as written:
                    os.fsync(written.fileno())
            draft.replace(target)


def write_json(path: PathLike, content: Any) -> None:
    with atomic_path(path) as draft:
        draft.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
