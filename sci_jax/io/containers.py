"""Any supported file or folder as a list of variables."""

import functools
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sci_jax.errors import InputError
from sci_jax.io.matlab import open_hdf5, open_matlab
from sci_jax.io.variable import Variable, decoding, read_whole
from sci_jax.signatures import check_readable

_HDF5_START = b"\x89HDF\r\n\x1a\n"
_MATLAB_HDF5_VERSION = b"\0\x02IM"  # some such files call themselves MATLAB 7.0
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def _npy_header(file: Any) -> tuple[tuple[int, ...], np.dtype]:
    npy = np.lib.format
    shape, _, dtype = (npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0)(file)
    return shape, dtype


def _open_npy(path: Path) -> list[Variable]:
    with path.open("rb") as file:
        shape, dtype = _npy_header(file)
    if dtype.hasobject:
        raise InputError(f"{path}: holds pickled objects, which are never read; save plain arrays")
    # A map for each read, so that the pages of a long recording do not stay with the process.
    return [Variable(path, "", shape, dtype, lambda index: np.array(np.load(path, mmap_mode="r")[index]))]


def _open_npz(path: Path) -> Iterator[Variable]:
    def load(name: str) -> np.ndarray:
        with np.load(path) as archive:
            return archive[name]

    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as file:
                    shape, dtype = _npy_header(file)
                name = member.removesuffix(".npy")
                yield read_whole(path, name, shape, dtype, functools.partial(load, name))


def open_variables(path: Path) -> list[Variable]:
    """Array formats are told by their content, so a wrong suffix does no harm."""
    start = b"" if os.path.isdir(path) else check_readable(path)
    with decoding(path):
        if start.startswith((b"MATLAB 7.3", _HDF5_START)) or start[124:] == _MATLAB_HDF5_VERSION:
            return open_hdf5(path, from_matlab=start.startswith(b"MATLAB"))
        if start.startswith(b"\x93NUMPY"):
            return _open_npy(path)
        if start.startswith(b"PK"):
            return list(_open_npz(path))
        is_tiff = start.startswith(_TIFF_STARTS)
        if start.startswith(b"MATLAB") or (start and not is_tiff and path.suffix.lower() == ".mat"):
            return list(open_matlab(path, has_header=start.startswith(b"MATLAB")))
        from sci_jax.io.picture_stacks import open_pictures, open_tiff

        return open_tiff(path) if is_tiff else [open_pictures(path)]
