"""The one table of file formats. It names their modules without importing them, so that `--help` can read it."""

import re
from pathlib import Path
from typing import NamedTuple

from sci_jax.atomic import PathLike


class Format(NamedTuple):
    """`holds` says what its writer takes: several named "arrays" and texts, or one video and its record as "floats" or
    "bytes", or one array's "values" without a record."""

    suffixes: tuple[str, ...]  # messages give the first
    reader: str = ""  # MODULE:FUNCTION in this package, from a path to its variables
    writer: str = ""
    holds: str = ""
    signature: bytes = rb"(?!)"  # a pattern for the first bytes, so that a wrong suffix does no harm
    links: str = ""  # MODULE:FUNCTION, from a path to the other files that hold its values


IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".tif", ".tiff")
VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".mpg", ".gif", ".apng")
_TIFF = rb"II[*+]\0|MM\0[*+]"
_HDF5 = rb"\x89HDF\r\n\x1a\n|MATLAB 7\.3|.{124}\0\x02IM"  # some v7.3 files call themselves MATLAB 7.0

ZARR = Format((".ome.zarr", ".zarr"), "zarr_reading:open_zarr", "zarr_writing:write_zarr", "arrays")

# The first row that fits is taken.
FORMATS = (
    Format((".npz",), "numpy_files:open_npz", "numpy_files:write_npz", "arrays", rb"PK"),
    Format((".h5", ".hdf5"), "hdf5:open_hdf5", "hdf5:write_hdf5", "arrays", _HDF5, "hdf5:linked_files"),
    Format((".mat",), "matlab:open_matlab", "matlab:write_matlab", "arrays", rb"MATLAB"),
    ZARR,
    Format((".fits", ".fit", ".fts", ".fz"), "scientific_cameras:open_fits", signature=rb"SIMPLE  ="),
    Format((".spe",), "scientific_cameras:open_spe"),
    Format((".sif",), "scientific_cameras:open_sif", signature=rb"Andor Technology Multi-Channel File"),
    Format((), "octave:open_octave", signature=rb"# Created by Octave"),
    Format((".npy",), "numpy_files:open_npy", "numpy_files:write_npy", "values", rb"\x93NUMPY"),
    Format((".ome.tif", ".ome.tiff"), writer="tiff_writers:write_ome", holds="floats"),
    Format(IMAGE_SUFFIXES, "picture_stacks:open_image"),
    Format((".tif", ".tiff"), "tiffs:open_tiff", "tiff_writers:write_imagej", "floats", _TIFF, "tiffs:linked_files"),
    Format(VIDEO_SUFFIXES, "videos:open_video"),
    Format((".mp4",), writer="videos:write_mp4", holds="bytes"),
    Format((".gif",), writer="picture_writers:write_gif", holds="bytes"),
    Format(("",), "picture_stacks:open_folder", "picture_writers:write_pngs", "bytes"),
)


def _names(*holds: str) -> str:
    """Of the formats that hold any of these; with none given, of those that are read."""
    rows = [row for row in FORMATS if row.suffixes and (row.holds in holds if holds else row.reader)]
    *others, last = (row.suffixes[0][1:] or "a folder of pictures" for row in rows)
    return f"{', '.join(others)} or {last}"


INPUTS = _names()
ARRAY_OUTPUTS = _names("arrays")
MASK_OUTPUTS = _names("arrays", "floats", "values")
VIDEO_OUTPUTS = _names("arrays", "floats", "bytes") + ", which has no suffix"


def suffix_of(path: PathLike) -> str:
    """In lower case, with both parts of a double one. A name that ends in a slash has none, unless it is a store's."""
    name = Path(str(path).lower())
    if str(path).endswith("/") and name.suffix not in ZARR.suffixes:
        return ""
    double = "".join(name.suffixes[-2:])
    return double if any(double in row.suffixes for row in FORMATS) else name.suffix


def is_zarr_store(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def read_as(path: Path, start: bytes) -> Format:
    """By the file's first bytes, or else by its suffix. A folder has no first bytes."""
    if not start and (is_zarr_store(path) or suffix_of(path) in ZARR.suffixes):
        return ZARR
    by_start = [row for row in FORMATS if re.match(row.signature, start, re.DOTALL)]
    by_suffix = [row for row in FORMATS if row.reader and path.suffix.lower() in row.suffixes and path.suffix]
    return next(iter(by_start + by_suffix if start else FORMATS[-1:]), Format(()))


def written_as(path: PathLike) -> Format:
    return next((row for row in FORMATS if row.writer and suffix_of(path) in row.suffixes), Format(()))


def is_folder(path: PathLike) -> bool:
    """Whether an output of this name is one."""
    return suffix_of(path) in ("", *ZARR.suffixes)


def holds_arrays(path: PathLike) -> bool:
    return written_as(path).holds == "arrays"
