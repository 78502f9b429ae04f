"""Where a layer lies in time and space, so that a result covers the part of the capture that it came from."""

from collections.abc import Mapping
from typing import Any

from sci_jax.units import SECONDS, Units, fitting_unit

UNCERTAINTY_STYLE = {"colormap": "inferno", "visible": False}


def placement(units: Units, step: float = 1, first: float = 0, corner: tuple[int, int] = (0, 0)) -> dict[str, Any]:
    """For pictures `step` apart from time `first`, both counted in snapshots, whose top left pixel is `corner`."""
    time_unit = fitting_unit(units.snapshot_interval, SECONDS) if units.snapshot_interval else None
    interval = units.snapshot_interval / SECONDS[time_unit] if units.snapshot_interval and time_unit else 1
    size = units.pixel_size or 1
    length_unit = "µm" if units.pixel_size else "pixel"
    return {
        "scale": (step * interval, size, size),
        "translate": (first * interval, corner[0] * size, corner[1] * size),
        "units": (time_unit or "pixel", length_unit, length_unit),
        "axis_labels": ("time", "y", "x"),
    }


def result_placement(record: Mapping[str, Any]) -> dict[str, Any]:
    """napari knows only even steps, so frames with gaps between their snapshots are counted and not timed."""
    numbers = range(*record["snapshot_range"])
    frames = record["frames_per_snapshot"]
    left, top, *_ = record["roi"] or (0, 0)
    units = Units(None, record["snapshot_interval"], record["pixel_size"])
    step = record["frame_interval"] / record["snapshot_interval"] if record["frame_interval"] else 1 / frames
    if len(numbers) > 1 and abs(step * frames - numbers.step) > 1e-3:
        return placement(Units(pixel_size=units.pixel_size), corner=(top, left))
    return placement(units, step, numbers.start, (top, left))
