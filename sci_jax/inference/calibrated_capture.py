"""A calibrated recording, and the part of it that is asked for."""

import copy
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sci_jax.calibration import calibrate
from sci_jax.errors import InputError, warn
from sci_jax.inference.methods import weights_files
from sci_jax.io.capture import Capture
from sci_jax.io.inputs import files_read
from sci_jax.io.layout import read_snapshot
from sci_jax.options import CalibrationOptions, Options, only, with_settled
from sci_jax.physics.geometry import Geometry, geometry_of, suggestion
from sci_jax.physics.masks import NO_BINNING_UNDER_SHEAR, as_array, binned, check_binning, cut_mask
from sci_jax.ranges import WHOLE, Area, Region, as_region, chosen_range, span_text
from sci_jax.types import Job, Shape, SnapshotSource
from sci_jax.units import Units

Measurement = SnapshotSource | Capture | list[np.ndarray]

WHITE_SIDE = 256  # of the area that sets the white
MARGIN = 16  # pixels around a region that are reconstructed with it, so that its edge is no worse than its middle


def option_files(options: Options) -> list[Path]:
    return files_read([*weights_files(options), options["dark"], options["bad_pixels"]])


def _misfit(snapshots: SnapshotSource, mask: np.ndarray) -> InputError:
    are_pictures = len(snapshots.shape) >= 3 and mask.ndim >= 2
    hint = suggestion(mask.shape, snapshots.shape[1:3]) if are_pictures else ""
    return InputError(
        f"a measurement of shape {snapshots.shape} does not fit a mask of shape {mask.shape}; "
        f"expected y as ([n,] h, w[, 3]) and the mask as (t, h, w){hint}"
    )


def _fitted_mask(mask: np.ndarray, geometry: Geometry, sensor: Shape, bins: int | None) -> tuple[Geometry, np.ndarray]:
    if geometry.moves_frames and bins:
        raise InputError(NO_BINNING_UNDER_SHEAR)
    if mask.ndim == 3 and not geometry.moves_frames:
        check_binning(len(mask), sensor, bins)
        mask = binned(mask, range(len(mask)), bins) if bins else mask
    if mask.shape[-2:] == sensor:
        geometry, mask = geometry.in_register(mask)
    geometry = geometry.fitted(mask.shape, sensor)
    if geometry.spare:
        spare = f"the measurement is {geometry.spare} pixel(s) longer than {geometry.frames} frames need at this shear"
        warn(f"{spare}; they are taken as empty, so check that the shear is right")
    return geometry, geometry.patterns(mask)


class CalibratedCapture:
    """Calibration sees the whole recording, so a part comes out as it would in a whole run."""

    def __init__(self, snapshots: Measurement, mask: ArrayLike | None, options: Options) -> None:
        """`options` are checked ones. A capture's own settings apply where they have none."""
        span = options["mask_frames"]
        self.bin_frames = options["bin_frames"]
        self.inputs = option_files(options)
        if isinstance(snapshots, Capture):
            if mask is not None:
                raise InputError("a Capture holds its mask; to use another, give it to read_capture")
            if snapshots.mask_frames is not None and span is not None:
                raise InputError("this capture's mask is already cut; give mask_frames once")
            if snapshots.bin_frames and (span is not None or self.bin_frames):
                raise InputError("this capture's mask is already binned; give read_capture all that changes it")
            self.bin_frames = self.bin_frames or snapshots.bin_frames
            self.inputs += snapshots.files
            span = snapshots.mask_frames if span is None else span
            options = with_settled(options, snapshots.options)
            variable = snapshots.snapshots.variable
            if "bayer" in variable.name.lower() and not (options["bayer"] or snapshots.snapshots.colour):
                warn(f"{variable}: its name suggests a Bayer mosaic, but the file names no pattern; --bayer gives one")
            mask = snapshots.mask
            snapshots = snapshots.snapshots
        if mask is None:
            raise InputError("a measurement needs its mask; give both, or a Capture")
        self.snapshots = as_array(snapshots, "the measurement") if isinstance(snapshots, list | tuple) else snapshots
        self.mask_frames = None if span is None else span_text(span)
        mask = cut_mask(as_array(mask, "the mask"), options["mask_frames"])
        shape = self.snapshots.shape
        geometry = geometry_of(options)
        are_pictures = len(shape) >= 3 and shape[3:] in ((), (3,)) and shape[0] and mask.ndim >= 2
        if not are_pictures or not (geometry.moves_frames or shape[1:3] == mask.shape[-2:]):
            raise _misfit(self.snapshots, mask)
        self.geometry, mask = _fitted_mask(mask, geometry, shape[1:3], options["bin_frames"])
        self._size = mask.shape[1:]
        self.numbers = chosen_range(options["snapshots"], shape[0], "snapshots")
        self.region = None if options["roi"] is None else as_region(options["roi"])
        self._read, self._kept = self._areas(self._size)
        units = Units(options["frame_interval"], options["snapshot_interval"], options["pixel_size"])
        self.units = units.completed(len(mask))
        self._whole_camera = calibrate(self.snapshots, mask, self.geometry, **only(CalibrationOptions, options))
        self.camera = self._whole_camera.cropped(self._read) if self.region else self._whole_camera

    @property
    def frames_shape(self) -> Shape:
        """Of one snapshot's result."""
        planes, frames = self.camera.mask.shape[:2]
        size = (self.region.height, self.region.width) if self.region else self._size
        return (frames, *size, 3) if planes > 1 else (frames, *size)

    @property
    def _brightest_region(self) -> Region:
        height, width = np.minimum(self._size, WHITE_SIDE).tolist()
        middle = np.subtract(self.camera.brightest[1:], np.divide(self.geometry.reach, 2))
        top, left = np.clip(middle - WHITE_SIDE / 2, 0, np.subtract(self._size, (height, width))).astype(int).tolist()
        return Region(left, top, width, height)

    def brightest_part(self) -> Self | None:
        """The part of the recording whose frames set the white of its pictures; None if this one holds it."""
        if self.camera.brightest[0] in self.numbers and self.region in (None, self._brightest_region):
            return None
        return self.part(self.camera.brightest[0], self._brightest_region)

    def part(self, number: int, region: Region | None) -> Self:
        """One snapshot of the recording, under the same calibration."""
        part = copy.copy(self)
        part.numbers = chosen_range((number, number + 1), len(self.snapshots), "snapshots")
        part.region = region
        part._read, part._kept = part._areas(self._size)
        part.camera = self._whole_camera.cropped(part._read) if region else self._whole_camera
        return part

    def brightest_frames(self, frames: np.ndarray, number: int) -> np.ndarray | None:
        """What the shown frames of the snapshot with this number hold of that part."""
        if number != self.camera.brightest[0] or self.region not in (None, self._brightest_region):
            return None
        return frames if self.region else frames[:, *self._brightest_region.area(self._size)]

    def _areas(self, size: tuple[int, ...]) -> tuple[Area, Area]:
        """What is read of the sensor, and what is kept of its frames."""
        if self.region is None:
            return WHOLE, WHOLE
        read = []
        kept = []
        for part, side, reach in zip(self.region.area(size), size, self.geometry.reach, strict=True):
            start = max(part.start - MARGIN, 0) // 2 * 2  # even ends keep a mosaic's phase
            read.append(slice(start, min((part.stop + MARGIN + reach + 1) // 2 * 2, side + reach)))
            kept.append(slice(part.start - start, part.stop - start))
        return (read[0], read[1]), (kept[0], kept[1])

    def _picture(self, number: int) -> np.ndarray:
        return read_snapshot(self.snapshots, number, self._read, self.camera.sensor.picture(self.camera.bad_pixels))

    def jobs(self, places: range) -> Iterator[Job]:
        """Each has its place among the chosen snapshots as its number."""
        for place in places:
            number = self.numbers[place]
            yield self.camera.job(self._picture(number), number)._replace(number=place)

    def shown(self, landed: np.ndarray, place: int) -> np.ndarray:
        """Frames (t, h, w[, 3]) as the sensor saw them, put in register and cut to the region."""
        direction = -1 if self.camera.runs_backwards(self.numbers[place]) else 1
        return np.ascontiguousarray(self.geometry.gather(landed[::direction])[::direction, *self._kept])

    def snapshot(self, place: int) -> np.ndarray:
        """The measurement behind the region."""
        picture = self._picture(self.numbers[place])
        return picture if self.geometry.moves_frames else picture[self._kept]

    def record(self) -> dict[str, Any]:
        return {
            "snapshots": len(self.numbers),
            "snapshot_range": [self.numbers.start, self.numbers.stop, self.numbers.step],
            "frames_per_snapshot": self.camera.mask.shape[1],
            "colour": len(self.camera.mask) > 1,
            "roi": self.region and list(self.region),
            "mask_frames": self.mask_frames,
            "bin_frames": self.bin_frames,
            **self.geometry.record(),
            **dataclasses.asdict(self.units),
        }
