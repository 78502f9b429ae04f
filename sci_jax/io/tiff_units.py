"""The time between a TIFF's pictures and the size of its pixels, from OME or ImageJ metadata."""

from xml.etree import ElementTree

import numpy as np
import tifffile

from sci_jax.units import MICROMETRES, SECONDS, Units, known_quantity, square_pixel


def _ome_interval(pixels: ElementTree.Element) -> float | None:
    if stated := known_quantity(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"), SECONDS):
        return stated
    planes = [plane for plane in pixels.iterfind("{*}Plane") if plane.get("DeltaT")]
    starts = {int(plane.get("TheT", 0)): float(plane.get("DeltaT", 0)) for plane in planes}
    if len(starts) < 2:
        return None
    numbers = sorted(starts)
    step = np.median(np.diff([starts[number] for number in numbers]) / np.diff(numbers))
    return known_quantity(step, planes[0].get("DeltaTUnit", "s"), SECONDS)


def _stated(tiff: tifffile.TiffFile, series: int) -> tuple[float | None, list[float | None]]:
    """The interval, and a pixel's width and height."""
    if tiff.ome_metadata:
        pixels = ElementTree.fromstring(tiff.ome_metadata).findall(".//{*}Pixels")[series]
        sizes = [(pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "µm")) for axis in "XY"]
        return _ome_interval(pixels), [known_quantity(*size, MICROMETRES) for size in sizes]
    stated = tiff.imagej_metadata or {}
    interval = known_quantity(stated.get("finterval"), stated.get("tunit", "s"), SECONDS)
    densities = tiff.pages.first.resolution
    return interval, [known_quantity(density and 1 / density, stated.get("unit"), MICROMETRES) for density in densities]


def read_units(tiff: tifffile.TiffFile, series: int) -> Units:
    try:
        interval, (width, height) = _stated(tiff, series)
    except (ElementTree.ParseError, IndexError, ValueError, ZeroDivisionError):
        return Units()  # broken metadata must not block the pictures
    return Units(snapshot_interval=interval, pixel_size=square_pixel(tiff.filename, width, height))
