"""An array, in memory or in a file, whose pages are verified before they are handed out."""

import math

import numpy as np

from nearkin import _native
from nearkin.arrays import Array, Positions


class Section:
    def __init__(self, array: Array, checksums: _native.Checksums | None = None) -> None:
        self._array = np.ascontiguousarray(array)
        self._row_bytes = array.itemsize * math.prod(array.shape[1:])
        self.region = _native.Region(self._array.reshape(-1).view(np.uint8), checksums)
        self.dtype, self.shape, self.nbytes = array.dtype, array.shape, array.nbytes

    def __len__(self) -> int:
        return len(self._array)

    def whole(self) -> Array:
        return self.between(0, len(self))

    def between(self, start: int, stop: int) -> Array:
        self.region.verify(start * self._row_bytes, (stop - start) * self._row_bytes)
        return self._array[start:stop]

    def take(self, positions: Positions) -> Array:
        rows = self.region.take(positions, self._row_bytes)
        return rows.view(self.dtype).reshape(len(positions), *self.shape[1:])
