"""What a TIFF says of its pictures: their axes, their colour filter and their compression."""

import dataclasses
import html
import re
from typing import Any

import tifffile

from sci_jax.io.tiff_units import read_units
from sci_jax.io.variable import LOSSY, Variable, split_channels
from sci_jax.physics.bayer import PATTERNS

_LETTERS = str.maketrans("TCYX", "tchw")


def _bayer_pattern(page: Any) -> str | None:
    colours = page.tags.valueof("CFAPattern", ())
    pattern = "".join("rgb?"[min(colour, 3)] for colour in colours)
    return pattern if pattern in PATTERNS else None


def _note(tiff: tifffile.TiffFile) -> str:
    described = re.search("<Description>(.*?)</Description>", tiff.ome_metadata or "", re.DOTALL)
    return html.unescape(described[1]) if described else str((tiff.imagej_metadata or {}).get("Info", ""))


def labelled(variable: Variable, tiff: tifffile.TiffFile, number: int) -> list[Variable]:
    """The series with this number. Channels that are not three colours become variables of their own."""
    series = tiff.series[number]
    page = series.keyframe
    bayer = _bayer_pattern(page)
    flaws = []
    if tifffile.COMPRESSION(page.compression).name in ("OJPEG", "JPEG", "JPEG_LOSSY") and not tiff.is_dng:
        flaws.append(LOSSY.format("JPEG"))
    if page.photometric == tifffile.PHOTOMETRIC.CFA and not bayer:
        flaws.append("is a colour mosaic, but names no Bayer pattern")
    axes = series.axes if (tiff.is_ome or tiff.is_imagej) and series.shape == variable.shape else ""
    is_composite = (tiff.imagej_metadata or {}).get("mode") == "composite"
    if axes == "CYX" and is_composite and variable.shape[0] != 3:
        flaws.append(f"its {variable.shape[0]} pictures are labelled as channels, and are read as times")
    variable = dataclasses.replace(
        variable, units=read_units(tiff, number), bayer=bayer, flaws=tuple(flaws), note=_note(tiff)
    )
    if axes == "CYX" and variable.shape[0] == 3:  # tifffile labels any stack so, unless it is told otherwise
        return [dataclasses.replace(variable, axes="thw|chw", is_colour=is_composite or None)]
    if axes not in ("TCYX", "CTYX"):
        return [variable]
    variable = dataclasses.replace(variable, axes=axes.translate(_LETTERS))
    return [variable] if variable.shape[axes.index("C")] == 3 else split_channels(variable)
