"""Any supported file or folder as a list of variables."""

import functools
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sci_jax.errors import InputError
from sci_jax.io.variable import Variable, decoding, in_memory, read_whole
from sci_jax.signatures import check_readable

_HDF5_START = b"\x89HDF\r\n\x1a\n"
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_MATLAB_NUMBERS = {"double": "f8", "single": "f4", "logical": "u1"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def _open_matlab(path: Path) -> Iterator[Variable]:
    import scipy.io

    def load(name: str, **options: bool) -> Any:
        return scipy.io.loadmat(path, variable_names=[name], appendmat=False, **options)[name]

    def fields(name: str, value: Any) -> Iterator[Variable]:
        if isinstance(value, dict):
            for field, inner in value.items():
                yield from fields(f"{name}/{field}", inner)
        else:
            yield in_memory(path, name, np.asarray(value), from_matlab=True)

    for name, shape, kind in scipy.io.whosmat(path, appendmat=False):
        if kind == "struct" and math.prod(shape) == 1:
            yield from fields(name, load(name, simplify_cells=True))
        else:
            dtype = np.dtype(_MATLAB_NUMBERS.get(kind, "U1" if kind == "char" else "O"))
            yield read_whole(path, name, shape, dtype, functools.partial(load, name), from_matlab=True)


def _open_hdf5(path: Path, from_matlab: bool) -> list[Variable]:
    import h5py

    def mirrored(dataset: h5py.Dataset, index: tuple) -> np.ndarray:
        return np.transpose(dataset[index[::-1]])

    def visit(name: str, node: Any) -> None:
        if not isinstance(node, h5py.Dataset) or name.startswith("#") or node.shape is None:
            return
        if from_matlab or "MATLAB_class" in node.attrs:  # MATLAB writes its axes in reverse
            fetch = functools.partial(mirrored, node)
            found.append(Variable(path, name, node.shape[::-1], node.dtype, fetch, from_matlab=True))
        else:
            found.append(Variable(path, name, node.shape, node.dtype, node.__getitem__))

    found: list[Variable] = []
    h5py.File(path, "r").visititems(visit)  # the datasets keep the file open
    return found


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
    start = b"" if path.is_dir() else check_readable(path)
    with decoding(path):
        if start.startswith((b"MATLAB 7.3", _HDF5_START)):
            return _open_hdf5(path, from_matlab=start.startswith(b"MATLAB"))
        if start.startswith(b"\x93NUMPY"):
            return _open_npy(path)
        if start.startswith(b"PK"):
            return list(_open_npz(path))
        is_tiff = start.startswith(_TIFF_STARTS)
        if start.startswith(b"MATLAB") or (start and not is_tiff and path.suffix.lower() == ".mat"):
            return list(_open_matlab(path))
        from sci_jax.io.picture_stacks import open_pictures, open_tiff

        return [open_tiff(path) if is_tiff else open_pictures(path)]
