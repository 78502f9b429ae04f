"""FITS files, Princeton Instruments' SPE and Andor's SIF. Each is read a picture at a time."""

import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from sci_jax.errors import InputError, import_extra
from sci_jax.io.variable import Variable
from sci_jax.physics.bayer import PATTERNS
from sci_jax.units import Units

SPE_HEADER_BYTES = 4100


def _fits_variable(path: Path, number: int, unit: Any) -> Variable:
    # Many headers that name a pattern also turn or offset it, and programs disagree on how.
    is_plain = unit.header.get("ROWORDER") != "BOTTOM-UP" and not any(map(unit.header.get, ("XBAYROFF", "YBAYROFF")))
    pattern = str(unit.header.get("BAYERPAT", "")).lower()
    bayer = pattern if pattern in PATTERNS and is_plain else None
    flaws = ("is a colour mosaic, but its pattern is unclear; --bayer gives one",) if pattern and not bayer else ()
    dtype = unit.section[(slice(1),) * len(unit.shape)].dtype.newbyteorder("=")
    name = unit.name.lower() or f"extension{number}"
    return Variable(path, name, unit.shape, dtype, lambda at: unit.section[at].astype(dtype), bayer=bayer, flaws=flaws)


def open_fits(path: Path) -> list[Variable]:
    fits = import_extra("astropy.io.fits", "cameras")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "File may have been truncated|Error validating header")
        units = list(fits.open(path, memmap=False))
    return [_fits_variable(path, number, unit) for number, unit in enumerate(units) if unit.is_image and unit.shape]


def _mapped(path: Path, name: str, pictures: np.ndarray, **traits: Any) -> Variable:
    return Variable(path, name, pictures.shape, pictures.dtype, lambda at: np.array(pictures[at]), "thw", **traits)


def _lightfield_regions(path: Path, footer: bytes, dtype: np.dtype) -> Iterator[Variable]:
    """The library takes frames to be contiguous, but time stamps and other regions may lie between them."""
    (frame,) = ElementTree.fromstring(footer).findall("{*}DataFormat/{*}DataBlock")
    frames = np.memmap(path, "u1", "r", SPE_HEADER_BYTES, (int(frame.attrib["count"]), int(frame.attrib["stride"])))
    regions = frame.findall("{*}DataBlock")
    start = 0
    for number, region in enumerate(regions, 1):
        height, width, size, stride = (int(region.attrib[key]) for key in ("height", "width", "size", "stride"))
        pictures = frames[:, start : start + size].view(dtype).reshape(-1, height, width)
        yield _mapped(path, f"region{number}" if len(regions) > 1 else "", pictures)
        start += stride


def open_spe(path: Path) -> list[Variable]:
    with import_extra("imageio.v3", "cameras").imopen(path, "r", plugin="SPE", check_filesize=False) as file:
        layout = file.properties(index=...)
        notes = file.metadata(sdt_control=False)
    if "__xml" in notes:
        return list(_lightfield_regions(path, notes["__xml"], layout.dtype))
    if len(notes["ROIs"]) > 1:
        raise InputError(f"{path}: packs {len(notes['ROIs'])} regions in each frame; save one of them as TIFF")
    return [_mapped(path, "", np.memmap(path, layout.dtype, "r", SPE_HEADER_BYTES, layout.shape))]


class _FileWithAnEnd(io.BufferedReader):
    """The library would wait for ever for the rest of a header that is cut short."""

    def read(self, size: int | None = -1) -> bytes:
        if not (data := super().read(size)) and size:
            raise EOFError("it ends in its header")
        return data


def open_sif(path: Path) -> list[Variable]:
    with _FileWithAnEnd(io.FileIO(path)) as file:
        pictures, notes = import_extra("sif_parser", "cameras").np_open(file, lazy="memmap")
    if notes["NumberOfSubImages"] > 1:
        raise InputError(f"{path}: packs {notes['NumberOfSubImages']} tracks in each frame; save one of them as TIFF")
    interval = notes["StackCycleTime"] if len(pictures) > 1 else None
    return [_mapped(path, "", pictures, units=Units(snapshot_interval=interval or None))]
