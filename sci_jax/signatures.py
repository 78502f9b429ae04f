"""Files that are not what their names promise."""

import stat
from pathlib import Path

from sci_jax.errors import InputError

_PICKLE_SUFFIXES = (".pkl", ".pickle", ".pt", ".pth", ".ckpt", ".joblib")
_PICKLE_STARTS = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))


def check_readable(path: Path) -> bytes:
    """The first bytes of a file, unless it is missing, empty, a Git LFS pointer or a pickle."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError(f"{path}: not a file")
        with path.open("rb") as file:
            start = file.read(128)
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    if len(start) < 8:
        raise InputError(f"{path}: is empty or cut short ({len(start)} bytes), so it holds no arrays")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path}: is a Git LFS pointer, not the data; run `git lfs pull` in its repository")
    # A safetensors file starts with its header's length, which may look like a pickle's first bytes.
    if path.suffix.lower() in _PICKLE_SUFFIXES or (start.startswith(_PICKLE_STARTS) and start[4:9] != b"\0\0\0\0{"):
        raise InputError(f"{path}: is a pickle, which can run code and is never read; save it as npz or safetensors")
    return start
