"""The one table of options. A row gives a typed keyword, the flag of the same name, and a line of docs/options.md."""

import dataclasses
import functools
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, TypedDict, TypeVar, get_type_hints

from sci_jax.atomic import PathLike
from sci_jax.errors import InputError
from sci_jax.limits import MAX_FRAMES, MAX_STORED_FRAMES
from sci_jax.ranges import Span, as_region, as_slice, listed
from sci_jax.units import MICROMETRES, SECONDS, quantity

Group = TypeVar("Group", bound=Mapping[str, Any])


@dataclasses.dataclass(frozen=True)
class Option:
    metavar: str  # empty for a switch
    help: str
    default: Any = None
    check: Callable[[Any, str], Any] = lambda value, name: value  # gives the value as it is used, or raises
    parse: Callable[[str], Any] = str  # of a flag's text


def number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def whole(metavar: str, help: str, low: int, high: int, default: int | None = None) -> Option:
    def check(value: Any, name: str) -> int:
        if value is True or not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
            raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")
        return int(value)

    return Option(metavar, f"{help} ({low} to {high:,})", default, check, int)


def number(metavar: str, help: str, low: float, high: float) -> Option:
    def check(value: Any, name: str) -> float:
        if not isinstance(value, numbers.Real) or not low <= float(value) <= high:
            raise InputError(f"{name} must be a number from {low} to {high:,}, not {value!r}")
        return float(value)

    return Option(metavar, help, None, check, float)


def level(metavar: str, help: str, zero_allowed: bool = False) -> Option:
    """A number, or one of the words that `metavar` lists before it."""
    *words, _ = metavar.split("|")

    def check(value: Any, name: str) -> Any:
        is_level = isinstance(value, numbers.Real) and (0 < float(value) < math.inf or (zero_allowed and value == 0))
        if not is_level and value not in words:
            kind = "zero or more" if zero_allowed else "a positive number"
            raise InputError(f"{name} must be {' or '.join(words)} or {kind}, not {value!r}")
        return value

    return Option(metavar, help, "auto", check, number_or_word)


def choice(metavar: str, help: str, default: str | None = None) -> Option:
    """One of the words that `metavar` lists, in any letter case."""
    words = metavar.split("|")

    def check(value: Any, name: str) -> str:
        if str(value).lower() not in words:
            raise InputError(f"{name} must be one of {', '.join(words)}, not {value!r}")
        return str(value).lower()

    return Option(metavar, help, default, check)


def _shear(step: Any, name: str) -> int:
    if isinstance(step, bool) or not isinstance(step, numbers.Real) or not step or step % 1:
        raise InputError(f"{name} must be a whole number of pixels other than 0, not {step!r}")
    return int(float(step))


def _gains(given: Any, name: str) -> str | tuple[float, ...]:
    if isinstance(given, str) and given in ("auto", "none"):
        return given
    gains = tuple(listed(given, float))
    if not gains or not all(1e-6 < gain < 1e6 for gain in gains):
        raise InputError(f"{name} must be auto, none, or a positive number for each frame, not {given!r}")
    return gains


def _pair(given: Any, name: str) -> tuple[float, ...]:
    if len(pair := listed(given, float)) != 2 or not all(abs(each) < 10**4 for each in pair):
        raise InputError(f"{name} must be two numbers, DOWN,RIGHT; not {given!r}")
    return tuple(pair)


_seconds = functools.partial(quantity, SECONDS)
_micrometres = functools.partial(quantity, MICROMETRES)


# fmt: off
class ModelOptions(TypedDict, total=False):
    """Which method runs."""

    method: Annotated[str, Option("NAME", "default (or ctm); ctm-sci, the paper's network; or gap-tv", "default")]
    weights: Annotated[PathLike | None, Option("PATH", "a weights file, in place of the shipped one")]
    phases: Annotated[int | None, whole("N", "stop after N phases, or GAP-TV's iterations: faster, coarser", 1, 1000)]
    refine: Annotated[int | None, whole("ROUNDS", "the refiner's rounds, in place of the file's; 0 for none", 0, 1000)]
    dtype: Annotated[str, choice("auto|float32|bfloat16", "the network's type; auto is bfloat16 on a GPU", "auto")]


class StageOptions(TypedDict, total=False):
    """How the work is split and joined."""

    context: Annotated[int | None, whole("N", "refine each snapshot with N neighbours, in place of up to 3", 0, 63)]
    ensemble: Annotated[int, whole("N", "average the network under N flips, transposes and reversals", 1, 16, 1)]
    tile: Annotated[int | None, whole("N", "the longest side of a tile, in place of what memory allows", 64, 2**16)]


class CalibrationOptions(TypedDict, total=False):
    """What is known of the camera. Levels are in the measurement's units."""

    bayer: Annotated[str | None, choice("rggb|bggr|grbg|gbrg", "the sensor's colour pattern")]
    gain: Annotated[float | str, level("auto|counts|G", "y = G * sum(mask * frames); counts keeps the camera's")]
    noise: Annotated[float | str, level("auto|SIGMA", "the deviation of y's noise", zero_allowed=True)]
    noise_growth: Annotated[float | str, level("auto|SHARE", "more noise, as a share of the signal", zero_allowed=True)]
    dark: Annotated[Any, Option("auto|FILE|LEVEL", "the reading with the mirrors off", "auto", parse=number_or_word)]
    stray_light: Annotated[str, choice("auto|none", "light that is in neither the scene nor the dark frame", "auto")]
    saturation: Annotated[float | str, level("auto|none|LEVEL", "the value at which the sensor clips")]
    bad_pixels: Annotated[Any, Option("auto|outliers|none|FILE", "a file is non-zero at bad pixels", "auto")]
    frame_gains: Annotated[Any, Option("auto|none|G,G,...", "for frames of unequal exposure", check=_gains)]
    sweep: Annotated[str, choice("auto|forward|reverse-odd|reverse-even", "which snapshots run backwards", "auto")]
    mask_fit: Annotated[str, choice("auto|off", "off keeps the mask as stored, and only warns of a misfit", "auto")]
    mask_check: Annotated[str | None, choice("fix|warn|off", "fix corrects in silence; off does not even look")]


class PartOptions(TypedDict, total=False):
    """A part of the recording. It comes out as it would in a whole run."""

    roi: Annotated[str | Sequence[int] | None, Option("X,Y,W,H", "a region, from the top left", check=as_region)]
    snapshots: Annotated[Span | None, Option("A:B[:STEP]", "snapshots A to B - 1, counted from 0", check=as_slice)]


class UnitOptions(TypedDict, total=False):
    """Times and lengths, in place of those in a TIFF's OME or ImageJ metadata."""

    frame_interval: Annotated[Any, Option("TIME", "between frames: seconds, or such as 50us", check=_seconds)]
    snapshot_interval: Annotated[Any, Option("TIME", "between snapshots' starts, if there is a gap", check=_seconds)]
    pixel_size: Annotated[Any, Option("LENGTH", "in the scene: micrometres, or such as 0.1mm", check=_micrometres)]


class MaskOptions(TypedDict, total=False):
    """How the stored mask is used."""

    mask_frames: Annotated[Span | None, Option("A:B", "the mask's frames A to B - 1, counted from 0", check=as_slice)]
    shear: Annotated[int | None, Option("PIXELS", "how far a frame lands from the last", check=_shear, parse=int)]


class BinningOptions(TypedDict, total=False):
    """For a mask of many frames, such as a rolling shutter's."""

    bin_frames: Annotated[int | None, whole("N", "sum each N frames of the mask into one", 1, MAX_STORED_FRAMES // 2)]


class LayoutOptions(TypedDict, total=False):
    """How arrays are read."""

    time_axis: Annotated[str, choice("auto|first|last", "where an array's shape does not tell", "auto")]


class ChannelOptions(TypedDict, total=False):
    """How colour is read."""

    channels: Annotated[int | None, Option("1|3", "whether a last axis of 3 is snapshots or colour", parse=int)]


class SimulationOptions(TypedDict, total=False):
    """The simulated snapshots."""

    frames: Annotated[int | None, whole("T", "frames in a snapshot, where the mask does not tell", 2, MAX_FRAMES)]
    shear_axis: Annotated[str | None, choice("x|y", "the axis of the shear, in place of x")]


class CameraOptions(TypedDict, total=False):
    """Flaws of the simulated camera. The method is given its mask as recorded, without offset, rotation or drift."""

    camera: Annotated[str, choice("ideal|lab", "a named set of the flaws below", "ideal")]
    element: Annotated[float | None, number("PIXELS", "the side of one element of the mask", 1, 64)]
    blur: Annotated[float | None, number("PIXELS", "the deviation of the lens's Gaussian blur", 0, 8)]
    offset: Annotated[Any, Option("DOWN,RIGHT", "of the mask, in pixels", check=_pair)]
    rotation: Annotated[float | None, number("DEGREES", "of the mask, anticlockwise", -45, 45)]
    drift: Annotated[float | None, number("PIXELS", "of the mask to the right, in each snapshot", -64, 64)]
    stray: Annotated[float | None, number("SHARE", "stray light, as a share of the mean signal", 0, 100)]
    photons: Annotated[float | None, number("N", "from one white frame, for shot noise; 0 for none", 0, 10**9)]


class OutputOptions(TypedDict, total=False):
    """What is written. A figure is one page on one snapshot."""

    uncertainty: Annotated[bool, Option("", "also write OUTPUT_uncertainty; npz, mat and h5 hold it anyway", False)]
    fps: Annotated[int, whole("N", "the frame rate of a gif or mp4", 1, 10**6, 10)]
    figure: Annotated[PathLike | None, Option("FILE", "png, pdf, svg or jpg")]
    figure_snapshot: Annotated[int | None, whole("N", "counted from 0, in place of the first", 0, 10**9)]
    figure_frames: Annotated[str | Sequence[int] | None, Option("T,T,...", "up to 32 from 0, in place of four")]
    figure_range: Annotated[str | Sequence[float] | None, Option("LOW,HIGH", "the values shown as black and white")]
    figure_plain: Annotated[bool, Option("", "the frames alone", False)]
# fmt: on


class Options(ModelOptions, StageOptions, CalibrationOptions, PartOptions, UnitOptions, MaskOptions, BinningOptions):
    """The keywords of `reconstruct`."""


class FileOptions(Options, OutputOptions):
    """The keywords of `reconstruct_to_file`."""


class CaptureOptions(MaskOptions, BinningOptions, LayoutOptions, ChannelOptions):
    """The keywords of `read_capture`."""


class SceneOptions(MaskOptions, LayoutOptions, SimulationOptions):
    """The keywords of `read_scene`."""


@functools.cache
def rows(group: type) -> dict[str, Option]:
    return {name: hint.__metadata__[0] for name, hint in get_type_hints(group, include_extras=True).items()}


TABLE = rows(FileOptions) | rows(CaptureOptions) | rows(SceneOptions) | rows(CameraOptions)


def only(group: type[Group], given: Mapping[str, Any]) -> Group:
    """Those of `given` that belong to the group."""
    return group(**{name: given[name] for name in rows(group) if name in given})


def checked(group: type[Group], given: Mapping[str, Any]) -> Group:
    """Every option of the group: given and checked, or else at its default."""
    if unknown := sorted(given.keys() - rows(group).keys()):
        raise TypeError(f"unexpected keyword {unknown[0]!r}; the options are {', '.join(rows(group))}")
    values = {}
    for name, option in rows(group).items():
        value = given.get(name, option.default)
        values[name] = value if value is option.default else option.check(value, name)
    return group(**values)


def with_settled(options: Group, settled: Mapping[str, Any]) -> Group:
    """With what a file or a geometry has `settled` in each option that is still at its default."""
    values = dict(options)
    for name, value in settled.items():
        if isinstance(values[name], str | None) and values[name] == TABLE[name].default:
            values[name] = value
    return values  # type: ignore[return-value]
