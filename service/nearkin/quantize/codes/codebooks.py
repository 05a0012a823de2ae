"""Codebooks as the scan sees them, and codes as it reads them.

The scan has two layouts: a table of 256 entries for each byte, or of 16 for each half. Codes of
one or two bits share a half, under the table of their sums; other widths leave bits unused.
"""

from typing import NamedTuple

import numpy as np

from nearkin import _native
from nearkin.arrays import Bytes, Floats, Positions


def codes_per_byte(bits: int) -> int:
    return 1 if bits > 4 else 2 * (4 // bits)


def pack_codes(codes: Positions, bits: int) -> Bytes:
    """The first code of a byte takes its lowest bits."""
    count = codes_per_byte(bits)
    narrow = np.pad(codes.astype(np.uint8), ((0, 0), (0, -codes.shape[1] % count)))
    packed = narrow[:, ::count].copy()
    for slot in range(1, count):
        packed |= narrow[:, slot::count] << slot * 8 // count
    return packed


def unpack_codes(packed: Bytes, subquantizers: int, bits: int) -> Positions:
    count = codes_per_byte(bits)
    shifts = np.arange(0, 8, 8 // count, dtype=np.uint8)
    codes = (packed[:, :, None] >> shifts).reshape(len(packed), packed.shape[1] * count)
    return np.asarray(codes[:, :subquantizers] & 2**bits - 1, np.uint32)


class Codebooks(NamedTuple):
    """A set of codebooks, one for each subquantizer, from which a query's tables are made.

    With no rotation, column i meets axis i of the query, and the axes repeat if they run out.
    """

    entries: Floats  # [entry][column]: the subquantizers' codebooks side by side
    bounds: list[int]  # each one's first column, then the number of columns
    rotation: Floats | None = None  # [column][axis]

    def tables(self, rotated: Floats) -> Floats:
        """[subquantizer][entry]: the inner products with one query."""
        entries, bounds, rotation = self
        columns = np.resize(rotated, bounds[-1]) if rotation is None else rotation @ rotated
        return np.add.reduceat(entries * columns, bounds[:-1], axis=1).T

    def native(self, axes: int) -> _native.Codebooks:
        count = len(self.entries)
        bits = count.bit_length() - 1
        sharing = max(1, codes_per_byte(bits) // 2)
        owners = np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))
        picks = np.arange(16 if bits <= 4 else 256)[:, None] >> owners % sharing * bits
        codebooks = np.take_along_axis(self.entries, picks % count, 0)
        bounds = [*self.bounds[:-1:sharing], self.bounds[-1]]
        return _native.Codebooks(codebooks, bounds, axes, self.rotation)
