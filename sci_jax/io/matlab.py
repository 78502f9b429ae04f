"""MATLAB and HDF5 files as variables. A cell array of equal arrays is one variable, with the cells first."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sci_jax.io.matlab_headers import Header, read_headers
from sci_jax.io.variable import Variable, read_whole, stacked
from sci_jax.limits import check_loadable


def _from_cells(path: Path, name: str, shape: tuple[int, ...], cells: Sequence[Variable]) -> Variable:
    is_row = math.prod(shape) == max(shape, default=0) > 0
    if not is_row or any(cell.shape != cells[0].shape or cell.is_numeric != cells[0].is_numeric for cell in cells):
        return Variable(path, name, shape, np.dtype("O"), lambda index: None)
    if len(cells) == 1:
        return cells[0]
    dtype = np.result_type(*{cell.dtype for cell in cells}) if cells[0].is_numeric else np.dtype("O")
    fetch = stacked(len(cells), lambda number: cells[number].read())
    axes = "thw" if len(cells[0].shape) == 2 else ""
    return Variable(path, name, (len(cells), *cells[0].shape), dtype, fetch, axes)


def _variables(path: Path, name: str, header: Header, load: Callable[[], Any]) -> Iterator[Variable]:
    def inside(key: str | int) -> Any:
        return load().flat[0][key] if isinstance(key, str) else load().flat[key]

    if header.fields:
        for field in header.fields:
            yield from _variables(path, f"{name}/{field.name}", field, functools.partial(inside, field.name))
    elif header.cells:
        cells = [
            read_whole(path, name, cell.shape, cell.dtype, functools.partial(inside, number), from_matlab=True)
            for number, cell in enumerate(header.cells)
        ]
        yield _from_cells(path, name, header.shape, cells)
    else:
        yield read_whole(path, name, header.shape, header.dtype, load, from_matlab=True)


def open_matlab(path: Path, has_header: bool) -> Iterator[Variable]:
    """Up to v7. A v4 file has no header, and holds plain matrices only."""
    import scipy.io

    def load(header: Header) -> Any:
        check_loadable(f"{path}:{header.name}", (header.bytes,), 1)  # a struct can only be read with all its fields
        return scipy.io.loadmat(path, variable_names=[header.name], appendmat=False, chars_as_strings=False)[
            header.name
        ]

    if has_header:
        headers = list(read_headers(path))
    else:
        listed = scipy.io.whosmat(path, appendmat=False, chars_as_strings=False)
        headers = [Header(name, shape, np.dtype("f8" if kind == "double" else "U1")) for name, shape, kind in listed]
    for header in headers:
        if header.name:  # MATLAB keeps the state of its objects in a nameless variable
            yield from _variables(path, header.name, header, functools.cache(functools.partial(load, header)))


def open_hdf5(path: Path, from_matlab: bool) -> list[Variable]:
    """Any HDF5 file, which MATLAB v7.3 is too."""
    import h5py

    def mirrored(dataset: h5py.Dataset, index: tuple) -> np.ndarray:
        return np.transpose(dataset[index[::-1]])

    def variable(name: str, node: Any) -> Variable:
        if not isinstance(node, h5py.Dataset) or node.shape is None:
            return Variable(path, name, (), np.dtype("O"), lambda index: None)
        if not (from_matlab or "MATLAB_class" in node.attrs):
            return Variable(path, name, node.shape, node.dtype, node.__getitem__)
        # MATLAB writes its axes in reverse.
        return Variable(path, name, node.shape[::-1], node.dtype, functools.partial(mirrored, node), from_matlab=True)

    def visit(name: str, node: Any) -> None:
        if not isinstance(node, h5py.Dataset) or name.startswith("#") or node.shape is None:
            return
        if h5py.check_ref_dtype(node.dtype) is h5py.Reference and node.attrs.get("MATLAB_class") in (b"cell", "cell"):
            cells = [variable(name, node.file[reference]) for reference in node[()].flat]
            found.append(_from_cells(path, name, node.shape, cells))
        else:
            found.append(variable(name, node))

    found: list[Variable] = []
    h5py.File(path, "r").visititems(visit)  # the datasets keep the file open
    return found
