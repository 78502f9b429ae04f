"""Symmetries of a snapshot: applied to y, the mask and the frames alike, they keep y = Φx."""

from typing import NamedTuple

import numpy as np


class Symmetry(NamedTuple):
    """Flips, then a transpose, of the last axes of an array."""

    transpose: bool = False
    flip_rows: bool = False
    flip_columns: bool = False
    reverse_time: bool = False

    def _flip(self, array: np.ndarray) -> np.ndarray:
        flips = {-3: self.reverse_time and array.ndim > 2, -2: self.flip_rows, -1: self.flip_columns}
        return np.flip(array, tuple(axis for axis, flipped in flips.items() if flipped))

    def apply(self, array: np.ndarray) -> np.ndarray:
        return self._flip(array).swapaxes(-1, -2) if self.transpose else self._flip(array)

    def undo(self, array: np.ndarray) -> np.ndarray:
        return self._flip(array.swapaxes(-1, -2) if self.transpose else array)
