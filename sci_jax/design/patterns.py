"""A design, the mask that it gives on the sensor, and the pictures that the mirrors show."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from sci_jax import physics
from sci_jax.design.optimising import optimised_tile
from sci_jax.errors import InputError
from sci_jax.limits import MAX_SIDE, MIN_SIDE, check_snapshot_size
from sci_jax.types import HostVideo, Shape


@dataclasses.dataclass(frozen=True)
class Design:
    frames: int
    size: tuple[int, int]  # in the sensor's pixels
    element: int = 1  # the side of one element of a pattern, in those pixels
    kind: str = "random"
    density: float = 0.5
    seed: int = 0
    steps: int = 300  # of an optimised pattern's search

    def __post_init__(self) -> None:
        check_snapshot_size(self.frames, *self.size)
        if not 1 <= self.element <= min(*self.size, 128) // 2:
            raise InputError(f"an element must be 1 to {min(*self.size, 128) // 2} pixels, not {self.element}")
        if not 0 < self.density < 1:
            raise InputError(f"the density must lie between 0 and 1, not {self.density}")

    def _elements(self) -> np.ndarray:
        rows, columns = (max(math.ceil(side / self.element), MIN_SIDE) for side in self.size)
        shape = self.frames, rows, columns
        if self.kind == "balanced":
            return balanced_mask(shape, self.density, self.seed)
        if self.kind == "optimised":
            tile = optimised_tile(self.frames, self.element, self.density, self.seed, self.steps)
            return np.tile(tile, (1, math.ceil(rows / tile.shape[1]), math.ceil(columns / tile.shape[2])))
        return physics.MASK_GENERATORS[self.kind](shape, self.density, self.seed)

    def mask(self) -> HostVideo:
        """As sharp optics would put it on the sensor."""
        pixels = self._elements().repeat(self.element, 1).repeat(self.element, 2)
        return pixels[:, : self.size[0], : self.size[1]].astype(np.float32)


def balanced_mask(shape: Shape, density: float, seed: int) -> HostVideo:
    """Every element opens equally often, at random times, so that all pixels get the same light."""
    openings = min(max(round(density * shape[0]), 1), shape[0] - 1)
    in_order = np.broadcast_to((np.arange(shape[0]) < openings)[:, None, None], shape)
    return np.random.default_rng(seed).permuted(in_order, axis=0).astype(np.float32)


def mirror_margins(size: Shape, mirrors: int, array: Shape | None) -> list[tuple[int, int]]:
    """The closed mirrors before and after a centred pattern, along each side of the array."""
    used = [mirrors * side for side in size]
    if max(*used, *(array or ())) > MAX_SIDE:
        raise InputError(f"an array may have up to {MAX_SIDE:,} mirrors a side")
    spare = [whole - side for whole, side in zip(array or used, used, strict=True)]
    if min(spare) < 0:
        raise InputError(f"the patterns take {used[0]}x{used[1]} mirrors, more than --array has; it is HEIGHT,WIDTH")
    return [(each // 2, each - each // 2) for each in spare]


def mirror_pictures(mask: HostVideo, mirrors: int, margins: list[tuple[int, int]]) -> Iterator[np.ndarray]:
    """True where a mirror is open. `mirrors` of them lie along the side of one pixel."""
    return (np.pad((frame > 0).repeat(mirrors, 0).repeat(mirrors, 1), margins) for frame in mask)
