"""Files that hold only vectors: .npy, and the .fvecs and .bvecs of the TEXMEX sets."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from nearkin.arrays import Array, chunks
from nearkin.errors import Invalid
from nearkin.formats.rows import Batch, Layout, Places, Rows, Source, batch_rows, finite_floats


@contextmanager
def open_rows(source: Source) -> Iterator[Rows]:
    yield _npy(source) if source.options.kind == "npy" else _vecs(source)


def check_matrix(dtype: np.dtype[np.generic], shape: tuple[int, ...], what: str) -> None:
    if dtype.kind not in "fiu" or len(shape) != 2 or not shape[1]:
        raise Invalid(
            f"{what} must hold numbers, a row per vector; it holds {dtype} in the shape {shape}"
        )


def _batches(matrix: Array, kind: str) -> Iterator[Batch]:
    for part in chunks(len(matrix), batch_rows(matrix.shape[1])):
        places = Places(f"row {{}} of the .{kind} file", range(part.start, part.stop))
        yield Batch(
            finite_floats(matrix[part], places), None, None, places, part.stop / len(matrix)
        )


def _npy(source: Source) -> Rows:
    array = np.lib.format.open_memmap(source.path, "r")
    matrix = array[None] if source.holds_queries and array.ndim == 1 else array
    check_matrix(matrix.dtype, matrix.shape, "the .npy file")
    if extra := source.path.stat().st_size - array.offset - array.nbytes:
        raise Invalid(
            f"the .npy file has {extra} more bytes after its array; send one array in each request"
        )
    return Rows(Layout(matrix.shape[1]), _batches(matrix, "npy"))


def _vecs(source: Source) -> Rows:
    """Each row is its length, as an int32, and then its values."""
    kind, data = source.options.kind, np.memmap(source.path, np.uint8, "r")
    dtype = np.dtype("<f4" if kind == "fvecs" else "u1")
    dimension = int(data[:4].view("<i4")[0])
    width = 4 + dimension * dtype.itemsize
    if dimension < 1 or width > len(data):
        raise Invalid(f"this is not a .{kind} file: its first row claims {dimension} values")
    records = data[: len(data) - len(data) % width].reshape(-1, width)
    lengths = records[:, :4].view("<i4")[:, 0]

    def batches() -> Iterator[Batch]:
        for part in chunks(min(len(records), 2) if source.only_start else len(records), 2**16):
            if len(wrong := np.flatnonzero(lengths[part] != dimension) + part.start):
                raise Invalid(
                    f"row {wrong[0]} of the .{kind} file claims {lengths[wrong[0]]} values, but "
                    f"those before it have {dimension}"
                )
        if len(data) % width and not source.only_start:
            raise Invalid(f"row {len(records)} of the .{kind} file is cut short")
        yield from _batches(records[:, 4:].view(dtype), kind)

    return Rows(Layout(dimension), batches())
