"""Streak and spectral cameras: each frame passes the mask, and lands on the sensor further along than the last."""

import dataclasses
import numbers
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sci_jax.errors import InputError
from sci_jax.limits import MAX_FRAMES, check_snapshot_size
from sci_jax.physics.masks import as_array, checked_mask

AXES = ("y", "x")


def checked_step(step: Any) -> int:
    if isinstance(step, bool) or not isinstance(step, numbers.Real) or not step or step % 1:
        raise InputError(f"shear must be a whole number of pixels other than 0, not {step!r}")
    return int(float(step))


def longer_axis(size: Sequence[int], sensor: Sequence[int]) -> int | None:
    """The axis along which a sensor is longer than the mask, if it equals the mask along the other."""
    if len(sensor) != 2:
        return None
    return next((axis for axis in (0, 1) if sensor[axis] > size[axis] and sensor[1 - axis] == size[1 - axis]), None)


def suggestion(size: Sequence[int], sensor: Sequence[int]) -> str:
    """The end of a message about sizes that do not fit, if a shear would explain them."""
    if (axis := longer_axis(size, sensor)) is None:
        return ""
    extra = sensor[axis] - size[axis]
    steps = [step for step in range(1, extra + 1) if extra % step == 0 and extra // step < MAX_FRAMES]
    choices = ", ".join(f"--shear {step} gives {extra // step + 1} frames" for step in steps[:3])
    return f"; for a streak or spectral camera, {choices}"


@dataclasses.dataclass(frozen=True)
class Shear:
    step: int  # pixels a frame; positive is right or down
    axis: int  # 0 along the height, 1 along the width
    frames: int

    @classmethod
    def between(cls, size: Sequence[int], sensor: Sequence[int], step: Any) -> Self:
        """The shear that spreads frames of `size` over `sensor`."""
        step, axis = checked_step(step), longer_axis(size, sensor)
        sizes = f"the measurement is {'x'.join(map(str, sensor))} and the mask {size[0]}x{size[1]}"
        if axis is None:
            raise InputError(f"{sizes}; under a shear, the measurement is longer along one axis only")
        if (sensor[axis] - size[axis]) % step:
            raise InputError(f"{sizes}, which a shear of {step} cannot give{suggestion(size, sensor)}")
        return cls(step, axis, (sensor[axis] - size[axis]) // abs(step) + 1)

    @classmethod
    def along(cls, axis: str, step: Any, frames: int) -> Self:
        if axis not in AXES:
            raise InputError(f"the shear's axis must be x or y, not {axis!r}")
        return cls(checked_step(step), AXES.index(axis), frames)

    @property
    def reach(self) -> int:
        return abs(self.step) * (self.frames - 1)

    def sensor_size(self, size: Sequence[int]) -> tuple[int, int]:
        return size[0] + self.reach * (self.axis == 0), size[1] + self.reach * (self.axis == 1)

    def _place(self, frame: int, length: int) -> tuple[slice, ...]:
        start = frame * self.step + (self.reach if self.step < 0 else 0)
        return (slice(None),) * self.axis + (slice(start, start + length),)

    def spread(self, video: np.ndarray) -> np.ndarray:
        """Frames (t, h, w[, 3]), each where it lands on the sensor."""
        size = self.sensor_size(video.shape[1:3])
        check_snapshot_size(self.frames, *size)
        landed = np.zeros((self.frames, *size, *video.shape[3:]), np.float32)
        for t, frame in enumerate(video):
            landed[t][self._place(t, frame.shape[self.axis])] = frame
        return landed

    def gather(self, landed: np.ndarray) -> np.ndarray:
        """The inverse of `spread`: frames in register."""
        length = landed.shape[1 + self.axis] - self.reach
        return np.stack([frame[self._place(t, length)] for t, frame in enumerate(landed)])

    def patterns(self, mask: ArrayLike) -> np.ndarray:
        """One mask (h, w), or one for each frame, as checked (t, h, w)."""
        mask = as_array(mask, "the mask")
        if mask.ndim == 3 and len(mask) not in (1, self.frames):
            raise InputError(f"a shear of {self.step} gives {self.frames} frames here, but the mask has {len(mask)}")
        return checked_mask(np.broadcast_to(mask, (self.frames, *mask.shape[-2:])) if mask.ndim in (2, 3) else mask)
