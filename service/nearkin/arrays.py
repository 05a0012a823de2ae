"""Names for the array types that the package passes around."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Positions = NDArray[np.uint32]
Integers = NDArray[np.int64]

Metric = Literal["cosine", "l2", "dot"]


def squared_lengths(rows: Array) -> Array:
    squares: Array = np.einsum("ij,ij->i", rows, rows)
    return squares


def unit_rows(rows: Floats) -> Floats:
    """Scales the rows in place. A zero row stays so."""
    rows /= np.maximum(np.sqrt(squared_lengths(rows)), 1e-18)[:, None]
    return rows


def chunks_by_size(sizes: Integers, most: int) -> Iterator[slice]:
    """Consecutive items whose sizes add up to at most this much, or else one alone."""
    ends, start = np.cumsum(sizes), 0
    while start < len(sizes):
        fitting = int(np.searchsorted(ends, ends[start] - sizes[start] + most, "right"))
        yield slice(start, start := max(fitting, start + 1))


def chunks(count: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))
