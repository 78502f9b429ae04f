"""Times in seconds and lengths in micrometres."""

import contextlib
import dataclasses
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from sci_jax.errors import InputError, warn

SECONDS = {"fs": 1e-15, "ps": 1e-12, "ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0}
MICROMETRES = {"pm": 1e-6, "nm": 1e-3, "µm": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
_SPELLINGS = {"us": "µs", "usec": "µs", "µsec": "µs", "msec": "ms", "sec": "s", "second": "s", "seconds": "s"}
_SPELLINGS |= {"um": "µm", "micron": "µm", "microns": "µm", "\\u00b5m": "µm", "\\u00b5s": "µs"}  # ImageJ escapes µ
_PREFIXES = {"femto": "f", "pico": "p", "nano": "n", "micro": "µ", "milli": "m", "centi": "c", "": ""}
_SPELLINGS |= {
    f"{word}{unit}": f"{short}{unit[0]}" for word, short in _PREFIXES.items() for unit in ("second", "meter")
}
_SPELLINGS |= {"minute": "min", "hour": "h"}
_QUANTITY = re.compile(r"\s*([\d.]+(?:[eE][-+]?\d+)?)\s*(\S*)\s*")


def quantity(scales: Mapping[str, float], given: Any, what: str) -> float:
    """A number that is already in seconds or micrometres, or text such as "50 us"."""
    try:
        number, unit = _QUANTITY.fullmatch(str(given)).groups()  # type: ignore[union-attr]
        unit = unicodedata.normalize("NFKC", unit).lower().replace("μ", "µ")
        value = float(number) * (scales[_SPELLINGS.get(unit, unit)] if unit else 1)
    except (AttributeError, KeyError, ValueError):
        value = math.nan
    if not 1e-18 < value < 1e18:
        raise InputError(f"{what} must be a positive number, with a unit such as {', '.join(scales)}; not {given!r}")
    return value


def known_quantity(number: Any, unit: Any, scales: Mapping[str, float]) -> float | None:
    """What a file states; None for what is absent, zero, or in a unit such as "pixel"."""
    with contextlib.suppress(InputError):
        return quantity(scales, f"{number} {unit}", "") if unit else None
    return None


def square_pixel(source: object, width: float | None, height: float | None) -> float | None:
    if width and height and not math.isclose(width, height, rel_tol=1e-3):
        warn(f"{source}: its pixels of {width:g} by {height:g} µm are not square, so their size is left out")
        return None
    return width


def fitting_unit(value: float, scales: Mapping[str, float]) -> str:
    """The largest metric unit that `value` fills."""
    metric = [unit for unit in scales if unit not in ("min", "h", "cm")]
    return next((unit for unit in reversed(metric) if scales[unit] <= value * 1.0001), metric[0])


@dataclasses.dataclass(frozen=True)
class Units:
    """Each is None where it is not known."""

    frame_interval: float | None = None
    snapshot_interval: float | None = None  # from the start of one exposure to that of the next
    pixel_size: float | None = None

    def completed(self, frames: int) -> "Units":
        """With only one interval known, exposures are taken to follow each other without a gap."""
        interval = self.frame_interval or (self.snapshot_interval and self.snapshot_interval / frames)
        if not interval:
            return self
        if self.snapshot_interval and self.snapshot_interval < 0.99 * frames * interval:
            raise InputError(
                f"{frames} frames at an interval of {interval:g} s take longer than the {self.snapshot_interval:g} s "
                f"between snapshots; correct one of them, as --snapshot-interval {frames * interval:g} would"
            )
        return Units(interval, max(self.snapshot_interval or 0, frames * interval), self.pixel_size)

    def times(self, snapshots: Sequence[int], frames: int) -> list[float] | None:
        """When each frame of these snapshots starts, counted from the start of the recording."""
        if self.frame_interval is None or self.snapshot_interval is None:
            return None
        return [n * self.snapshot_interval + t * self.frame_interval for n in snapshots for t in range(frames)]


def recorded_times(record: Mapping[str, Any]) -> list[float] | None:
    """The same, for the result that a record describes."""
    if not record.get("frame_interval"):
        return None
    units = Units(record["frame_interval"], record["snapshot_interval"])
    return units.times(range(*record["snapshot_range"]), record["frames_per_snapshot"])
