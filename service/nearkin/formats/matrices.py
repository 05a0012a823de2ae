"""Files that hold only vectors: .npy, and the .fvecs and .bvecs of the TEXMEX sets."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, Any, NamedTuple

import numpy as np

from nearkin.arrays import Array, chunks
from nearkin.errors import Invalid
from nearkin.formats.files import File
from nearkin.formats.rows import (
    Batch,
    Layout,
    Places,
    Rows,
    Source,
    batch_rows,
    cut_short,
    finite_floats,
    quoted,
)
from nearkin.formats.tables.beside import table_of_arrays


class Header(NamedTuple):
    """What a .npy file says of its array."""

    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype[Any]

    def check_size(self, size: int, format: str) -> None:
        """Refuses the file unless the `size` bytes after its header are just the array."""
        needed = math.prod(self.shape) * self.dtype.itemsize
        if size < needed:
            raise Invalid(
                f"this is not a complete .{format} file: it is cut short, with {size} of the "
                f"{needed} bytes that an array of the shape {self.shape} takes; copy or export "
                "it again"
            )
        if size > needed:
            raise Invalid(
                f"the .{format} file has {size - needed} more bytes after its array; save one "
                "array in each file"
            )

    def array_in(self, data: Any) -> Array:
        return np.ndarray(self.shape, self.dtype, data, order="F" if self.is_fortran else "C")


def read_header(stream: IO[bytes]) -> Header:
    npy = np.lib.format
    is_short = npy.read_magic(stream) == (1, 0)
    header = Header(*(npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0)(stream))
    if min(header.shape, default=0) < 0 or not header.dtype.itemsize:
        raise cut_short("npy")
    return header


def refuse_objects(dtype: np.dtype[Any], what: str, other_remedy: str = "") -> None:
    if dtype.hasobject:
        raise Invalid(
            f"{what} holds Python objects, which are unsafe to load; save vectors with "
            f"np.stack(array) and text with array.astype(str){other_remedy}"
        )


@contextmanager
def open_rows(source: Source) -> Iterator[Rows]:
    yield _npy(source) if source.options.kind == "npy" else _vecs(source)


def is_column(source: Source) -> bool:
    """Whether it is a .npy file with one value for each row, such as their ids."""
    if source.options.kind == "npy" and not source.holds_queries:
        with source.file.open() as stream, suppress(Exception):  # its reader will say what is wrong
            return len(read_header(stream).shape) == 1
    return False


@contextmanager
def open_columns(files: Mapping[str, File], source: Source) -> Iterator[Rows]:
    """One-dimensional .npy files, as the columns of a table."""
    yield table_of_arrays({name: _mapped(f, quoted(f.name)) for name, f in files.items()}, source)


def _mapped(file: File, what: str) -> Array:
    with file.open() as stream:
        header, offset = read_header(stream), stream.tell()
    refuse_objects(header.dtype, what)
    header.check_size(file.size - offset, "npy")
    return header.array_in(file.mapped()[offset:])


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
    array = _mapped(source.file, "the .npy file")
    matrix = array[None] if source.holds_queries and array.ndim == 1 else array
    check_matrix(matrix.dtype, matrix.shape, "the .npy file")
    return Rows(Layout(matrix.shape[1]), _batches(matrix, "npy"))


def _vecs(source: Source) -> Rows:
    """Reads .fvecs or .bvecs. Each row is its length, as an int32, and then its values."""
    kind, data = source.options.kind, source.file.mapped()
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
            raise Invalid(
                f"row {len(records)} of the .{kind} file is cut short; copy or export it again"
            )
        yield from _batches(records[:, 4:].view(dtype), kind)

    return Rows(Layout(dimension), batches())
