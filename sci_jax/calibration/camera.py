"""From a camera's own units and faults to what a model expects: a mask and a scene in [0, 1], and a noise level."""

import dataclasses
import functools
import os
from typing import Any, Protocol

import numpy as np

from sci_jax.calibration import defects, estimates
from sci_jax.calibration.local_fit import LocalModel, Planes, box_mean
from sci_jax.calibration.mask_check import Verdict, check_mask
from sci_jax.calibration.options import CameraOptions
from sci_jax.calibration.sensor import Sensor
from sci_jax.errors import InputError, warn
from sci_jax.io.capture import read_picture
from sci_jax.io.contents import Contents
from sci_jax.jobs import Job
from sci_jax.physics.masks import checked_values

SAMPLE_SNAPSHOTS, SAMPLE_PIXELS = 8, 2**23
SCANNED_SNAPSHOTS, SCANNED_PIXELS = 256, 2**27  # a longer recording is not read twice: its sample sets the gain
FEWEST_SWEPT = 4  # snapshots; over fewer, an object that swings looks like a sweep
TRAINED_WHITE = (0.5, 1.1)  # the brightness that the weights know; other scenes are scaled into it and back
TRAINED_NOISE = 0.06  # the most, for each root of the frame count


class Snapshots(Protocol):
    """An array (n, h, w[, 3]), or anything that reads one snapshot at a time."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, number: int, /) -> np.ndarray: ...


@dataclasses.dataclass(frozen=True)
class Calibration:
    """What was used, given or estimated: y = dark + gain · Σ_t mask_t · x_t + noise, in the files' own units."""

    gain: float
    noise: float
    dark: float  # the mean, if it is a frame
    saturation: float | None
    bad_pixels: int  # dead or hot, and so taken out of the mask
    sweep: str
    bayer: str | None
    mask_check: str
    noise_growth: float = 0.0  # the share of the signal that a refiner adds to the noise, in quadrature
    unknown_pixels: int = 0  # in areas that no frame exposes
    outliers: int = 0  # pixels that look dead or hot but could be the scene's, and so are kept

    def __str__(self) -> str:
        found = {
            f"gain {self.gain:.4g}, noise {self.noise:.3g}": True,
            f"noise growth {self.noise_growth:.1%}": self.noise_growth,
            f"dark {self.dark:.4g}": self.dark,
            f"saturation at {self.saturation}": self.saturation,
            f"{self.bad_pixels} bad pixel(s)": self.bad_pixels,
            f"{self.outliers} outlying pixel(s) kept (--bad-pixels outliers drops them)": self.outliers,
            f"{self.unknown_pixels} unknown pixel(s) outside the mask": self.unknown_pixels,
            f"sweep {self.sweep}": self.sweep != "forward",
        }
        return ", ".join(text for text, present in found.items() if present)


def normalized_mask(mask: np.ndarray) -> tuple[np.ndarray, float]:
    """The mask with a peak of 1, and what it was divided by. Hot pixels in a recorded mask become unexposed."""
    brightest = mask.max(0)
    lit = brightest[brightest > 0]
    hot = brightest > 1.5 * np.percentile(lit[:: len(lit) // 2**16 + 1], 99.5)
    peak = float(brightest[~hot].max())
    return mask * (~hot / np.float32(peak)) if peak != 1 or hot.any() else mask, peak


def _sensor_map(given: Any, sensor: Sensor, what: str) -> np.ndarray:
    """A level, array or file as planes."""
    if isinstance(given, str | os.PathLike):
        given = read_picture(Contents.open(given).require(what), sensor.size, what)
    values = checked_values(given, f"the {what}")
    values = np.full(sensor.size, values.item(), np.float32) if values.size == 1 else values
    if values.shape not in (sensor.size, (*sensor.size, 3) if sensor.three_channels else None):
        raise InputError(f"the {what} has shape {values.shape}, but the sensor is {sensor.size[0]}x{sensor.size[1]}")
    return sensor.planes(values)


def _is(option: Any, word: str) -> bool:
    return isinstance(option, str) and option == word


class Camera:
    """Calibrated once from a sample of a recording; then it prepares each snapshot."""

    def __init__(self, snapshots: Snapshots, mask: np.ndarray, options: CameraOptions) -> None:
        self.snapshots, self.options = snapshots, options
        self.sensor = Sensor(mask.shape[1:], options.bayer, len(snapshots.shape) == 4)
        if options.bayer and self.sensor.three_channels:
            raise InputError("a Bayer pattern applies to a one-channel mosaic, and this measurement has three channels")
        mask, mask_peak = normalized_mask(mask)
        count = min(len(snapshots), SAMPLE_SNAPSHOTS, max(SAMPLE_PIXELS // mask[0].size, FEWEST_SWEPT))
        first = [self._read(number) for number in range(count)]
        mask, verdict = self._checked_mask(first, mask)
        self.mask = self.sensor.mask_planes(mask)
        self.exposure = self.sensor.planes(mask.sum(0))
        self.unknown = defects.find_unknown(self.exposure)

        # Levels come from all over the recording; the sweep needs snapshots that follow each other.
        spread = np.linspace(0, len(snapshots) - 1, count).round().astype(int).tolist()
        sample = [self.sensor.planes(first[n] if n < count else self._read(n)) for n in spread]
        self.dark = 0.0 if verdict.is_fault and _is(options.dark, "auto") else self._dark(sample)
        self.saturation = None if isinstance(options.saturation, str) else float(options.saturation)
        if options.saturation == "auto":
            self.saturation = defects.find_saturation(sample, self.exposure)
        self._top = np.inf if self.saturation is None else self.saturation
        outliers, self.known_bad = self._outliers_and_bad(sample)
        noise, growth = self._noise(sample, outliers | self.known_bad)
        if _is(options.bad_pixels, "auto"):
            self.known_bad = defects.find_impossible(sample, outliers, self.dark, noise, self._top)

        every = (self.sensor.planes(self._read(number)) for number in range(len(snapshots)))
        is_short = len(snapshots) <= min(SCANNED_SNAPSHOTS, SCANNED_PIXELS // mask[0].size)
        white = self._brightest = max(self._white(y, self.known_bad, noise) for y in (every if is_short else sample))
        if -min((y - self.dark).mean() for y in sample) > max(0.25 * white * self.exposure.mean(), 0):
            raise InputError("the measurement is mostly negative; check the dark level that was taken from it")
        is_guess = options.gain == "auto"
        scale = estimates.estimate_scale(white, mask_peak) if is_guess else float(options.gain) * mask_peak
        # A usual scale says how bright a simulated scene is, and nothing of a sensor that has a dark level.
        suits_model = TRAINED_WHITE[0] <= white / scale <= TRAINED_WHITE[1] and not (is_guess and np.any(self.dark))
        self.unit = scale if white <= 0 or suits_model else white / 0.9
        self.output_scale, self._most_noise = self.unit / scale, TRAINED_NOISE * len(mask) ** 0.5
        self.model_noise = min(noise / self.unit, self._most_noise)
        self.calibration = Calibration(
            gain=scale / mask_peak,
            noise=noise,
            dark=float(np.mean(self.dark)),
            saturation=self.saturation,
            bad_pixels=int(self.known_bad.sum()),
            sweep=self._sweep(first) if options.sweep == "auto" else options.sweep,
            bayer=options.bayer,
            mask_check=verdict.message,
            noise_growth=growth,
            unknown_pixels=int(self.unknown.sum()),
            outliers=int((outliers & ~self.known_bad).sum()),
        )
        if (share := np.mean([((y >= self._top) & ~self.known_bad).mean() for y in sample])) > 0.01:
            warn(f"{share:.0%} of the pixels are saturated at {self.saturation:g}; motion there is guessed")

    @functools.cached_property
    def _local_model(self) -> LocalModel:
        return LocalModel(self.mask)

    def _read(self, number: int) -> np.ndarray:
        which = "the measurement" if len(self.snapshots) == 1 else f"snapshot {number + 1} of the measurement"
        return checked_values(self.snapshots[number], which)

    def _checked_mask(self, first: list[np.ndarray], mask: np.ndarray) -> tuple[np.ndarray, Verdict]:
        if self.options.mask_check == "off":
            return mask, Verdict("off")
        grey = [y.mean(-1) if y.ndim == 3 else y for y in first]
        verdict = check_mask(grey, mask, len(self.snapshots), bool(self.options.bayer))
        if verdict.fix and self.options.mask_check == "fix":
            return verdict.fix.apply(mask), Verdict(f"the mask was {verdict.fix} to fit")
        if verdict.is_fault:
            warn(verdict.message)
        return mask, verdict

    def _dark(self, sample: list[Planes]) -> Any:
        if self.options.dark is None:
            return 0.0
        if _is(self.options.dark, "auto"):
            return estimates.estimate_dark(sample, self.exposure, self.mask)
        return _sensor_map(self.options.dark, self.sensor, "dark frame")

    def _outliers_and_bad(self, sample: list[Planes]) -> tuple[np.ndarray, np.ndarray]:
        """The pixels that stand out in every snapshot, and those that the option calls bad."""
        option, none = self.options.bad_pixels, np.zeros(self.exposure.shape, bool)
        if _is(option, "auto") or _is(option, "outliers"):
            outliers = np.all([defects.find_stuck(y - self.dark, self.exposure) for y in sample], axis=0)
            return outliers, outliers if option == "outliers" else none
        return none, none if _is(option, "none") else _sensor_map(option, self.sensor, "map of bad pixels") != 0

    def _white(self, raw: Planes, left_out: np.ndarray, noise: float = 0.0) -> float:
        return estimates.estimate_white([(raw - self.dark) * (~left_out & (self.exposure > 0))], self.exposure, noise)

    def _noise(self, sample: list[Planes], doubtful: np.ndarray) -> tuple[float, float]:
        """The noise and its growth."""
        noise, growth = self.options.noise, self.options.noise_growth
        lit, valid = [y - self.dark for y in sample], [(y < self._top) & ~self.known_bad for y in sample]
        white = max(self._white(y, doubtful) for y in sample)
        if noise == "auto":
            noise = estimates.estimate_noise(lit, valid, self.exposure, self._local_model, white)
        # Only a recorded mask has the errors that make noise grow, and texture would pass for them.
        if growth == "auto" and noise and ((self.mask > 0) & (self.mask < 1)).any():
            bands = estimates.quiet_bands(lit, valid, self._local_model, white)
            growth = estimates.estimate_noise_growth(bands, self._local_model, float(noise)) if bands else 0.0
        return float(noise), 0.0 if growth == "auto" else float(growth)

    def _sweep(self, first: list[np.ndarray]) -> str:
        consecutive = [self.sensor.planes(y) - self.dark for y in first]
        sweep = estimates.estimate_sweep(consecutive, self._local_model) if len(first) > 1 else "forward"
        if sweep == "forward":
            return sweep
        seen = "the mask seems to sweep back on every other snapshot"
        if len(first) < FEWEST_SWEPT:
            warn(f"{seen}, but {len(first)} are too few to be sure; --sweep {sweep} reverses their frames")
            return "forward"
        warn(f"{seen}, so their frames were reversed (--sweep {sweep}); --sweep forward turns this off")
        return sweep

    def _boost(self, raw: Planes) -> float:
        """How much a job is brightened or dimmed. A power of two, so that like snapshots are scaled alike."""
        white = self._white(raw, self.known_bad, self.calibration.noise)
        if white > 1.25 * self.unit:
            return 2.0 ** np.floor(np.log2(self.unit / white)).item()
        dimmest = max(white, self.calibration.noise / self._most_noise, 1e-3 * self.unit)
        return 2.0 ** int(np.log2(max(self._brightest / dimmest, 1)))

    def job(self, number: int) -> Job:
        """Snapshot `number`, with a first axis of planes."""
        raw = self.sensor.planes(self._read(number))
        unit = self.unit / (boost := self._boost(raw))
        y, mask = defects.repair(raw - self.dark, self.mask, self.exposure, self.known_bad, raw >= self._top)
        if self.calibration.sweep == ("reverse-even", "reverse-odd")[number % 2]:
            mask = mask[:, ::-1]
        noise = self.calibration.noise
        pixel_noise = np.hypot(noise, self.calibration.noise_growth * box_mean(y))
        return Job(y / unit, mask, min(noise / unit, self._most_noise), pixel_noise / unit, number=number, boost=boost)
