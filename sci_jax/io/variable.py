"""An array in a file, whose shape is known before its values are read."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sci_jax.errors import InputError, warn
from sci_jax.limits import check_loadable
from sci_jax.units import Units

LOSSY = "has lossy compression ({}), which ruins the mask's code; record it again in a lossless format"


@contextlib.contextmanager
def decoding(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{error.filename or path}: cannot be read: {error.strerror}") from error
    except MemoryError:
        raise
    except Exception as error:  # each library has its own errors for a broken file, and some have dozens
        raise InputError(f"{path}: is cut short, damaged or not what its name says ({error})") from error


@dataclasses.dataclass(frozen=True)
class Variable:
    """An array in a file. `fetch` takes a tuple of indices; where the format allows, it reads only that part."""

    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    fetch: Callable[[tuple], Any]
    axes: str = ""  # a letter for each axis, from "thwc", where the format fixes them; | parts two readings
    from_matlab: bool = False
    units: Units = dataclasses.field(default_factory=Units)  # its pictures count as snapshots
    bayer: str | None = None
    is_colour: bool | None = None  # of an axis of three, where the file tells
    flaws: tuple[str, ...] = ()  # that would spoil a measurement or a mask, each as it follows the variable's name
    identity: Any = None  # equal for two names of one array
    note: str = ""  # a TIFF's own description, which holds the record of a result

    def warn_of_flaws(self) -> None:
        for flaw in self.flaws:
            warn(f"{self}: {flaw}")

    def __str__(self) -> str:
        return f"{self.path}:{self.name}" if self.name else str(self.path)

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "buifc"

    def describe(self) -> str:
        what = f"{'x'.join(map(str, self.shape)) or 'scalar'} {self.dtype}" if self.is_numeric else "not numbers"
        return f"{self.name or self.path.name} ({what})"

    def read(self, index: tuple = ()) -> np.ndarray:
        index += (slice(None),) * (len(self.shape) - len(index))
        part = [len(range(n)[at]) for n, at in zip(self.shape, index, strict=True) if isinstance(at, slice)]
        check_loadable(str(self), part, max(self.dtype.itemsize, 4))
        with decoding(self.path):
            return np.asarray(self.fetch(index))

    def text(self, most_letters: int = 64) -> str:
        """A short string, however the format stores it."""
        holds_other_objects = self.dtype.hasobject and not self.dtype.metadata  # h5py marks strings
        if math.prod(self.shape) > most_letters or holds_other_objects:
            return ""
        values = self.read().ravel()
        if values.dtype.kind == "u" and len(values) > 1:  # MATLAB v7.3 stores the codes of its letters
            return "".join(map(chr, values.clip(0, 255).tolist()))
        return "".join(v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in values.tolist())


def read_whole(
    path: Path, name: str, shape: tuple[int, ...], dtype: np.dtype, load: Callable[[], np.ndarray], **traits: Any
) -> Variable:
    """For formats that cannot give a part: read on first use, then kept."""
    loaded = functools.cache(load)

    def fetch(index: tuple) -> np.ndarray:
        check_loadable(f"{path}:{name}", shape, dtype.itemsize)
        return loaded()[index]

    return Variable(path, name, shape, dtype, fetch, **traits)


def split_channels(variable: Variable) -> list[Variable]:
    """A variable for each place along its axis c."""
    at = variable.axes.index("c")
    shape = variable.shape[:at] + variable.shape[at + 1 :]

    def channel(number: int) -> Variable:
        def fetch(index: tuple) -> Any:
            return variable.fetch((*index[:at], number, *index[at:]))

        name = f"{variable.name}/channel{number + 1}".lstrip("/")
        return dataclasses.replace(variable, name=name, shape=shape, fetch=fetch, axes=variable.axes.replace("c", ""))

    return list(map(channel, range(variable.shape[at])))


def stacked(count: int, picture: Callable[[int], np.ndarray]) -> Callable[[tuple], np.ndarray]:
    """A `fetch` for an array whose first axis counts pictures that are read one at a time."""

    def fetch(index: tuple) -> np.ndarray:
        numbers = range(count)[index[0]]
        if isinstance(numbers, int):
            return picture(numbers)[index[1:]]
        return np.stack([picture(number)[index[1:]] for number in numbers])

    return fetch


def picture_stack(
    path: Path,
    name: str,
    count: int,
    picture: Callable[[int], np.ndarray],
    label: Callable[[int], str] = lambda number: f"picture {number + 1}",
) -> Variable:
    """Pictures of one size and type. If the first that is not blank is grey saved as RGB, all are taken as grey."""
    first = picture(0)
    number = 0
    while first.ndim == 3 and not np.ptp(first) and number + 1 < count:
        first = picture(number := number + 1)
    grey = first.ndim == 2 or bool((first == first[..., :1]).all())

    def checked(at: int) -> np.ndarray:
        frame = picture(at)
        if (frame.shape, frame.dtype) != (first.shape, first.dtype):
            usual = f"{label(number)} is {first.shape} {first.dtype}"
            raise InputError(f"{path}: {label(at)} is {frame.shape} {frame.dtype}; {usual}")
        if frame.ndim == 3 and grey and (frame != frame[..., :1]).any():
            raise InputError(f"{path}: {label(at)} is in colour, and {label(number)} is grey")
        return frame[..., 0] if frame.ndim == 3 and grey else frame

    shape = (count, *first.shape[: 2 if grey else 3])
    return Variable(path, name, shape, first.dtype, stacked(count, checked), "thw" if grey else "thwc")
