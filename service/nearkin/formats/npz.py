"""numpy's .npz: a matrix of vectors, and arrays beside it that have a value for each row."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO

import numpy as np

from nearkin.arrays import Array, chunks
from nearkin.errors import Invalid
from nearkin.formats.matrices import Header, check_matrix, read_header, refuse_objects
from nearkin.formats.rows import (
    ROW_BYTES,
    Batch,
    Layout,
    Places,
    Rows,
    Source,
    batch_rows,
    finite_floats,
    listed,
    quoted,
)
from nearkin.formats.tables.beside import side_by_side, table_of_arrays
from nearkin.formats.tables.candidates import VECTOR_NAME
from nearkin.formats.tables.columns import ID_NAMES, find_columns, find_if_present, folded


@contextmanager
def open_rows(source: Source) -> Iterator[Rows]:
    options = source.options
    with source.file.open() as stream, zipfile.ZipFile(stream) as archive:
        headers = _headers(archive, source)
        for wanted in options.ignore:
            for name in find_if_present(headers, wanted, "ignore", source):
                del headers[name]
        name = _choose(headers, source)
        check_matrix(headers[name].dtype, headers[name].shape, f"the array {quoted(name)}")
        count, dimension = headers[name].shape
        source.check_expansion(ROW_BYTES * count)
        columns = {
            other: _column(archive, other, header)
            for other, header in headers.items()
            if other != name and (_is_column(header, count) or folded(other) in ID_NAMES)
        }
        layout = Layout(dimension)
        with archive.open(f"{name}.npy") as member:
            batches = _batches(member)
            if count and (columns or options.id_column or options.namespace_column):
                of_fields = replace(options, vector_column=None, ignore=())
                beside = replace(source, options=of_fields, dimension=0)
                if not columns:
                    raise Invalid(f"no other array has a value for each row of {quoted(name)}")
                layout, fields = table_of_arrays(columns, beside)
                batches = side_by_side(batches, fields, (quoted(name), listed(list(columns))))
            yield Rows(replace(layout, dimension=dimension, vector_column=name), batches)


def _headers(archive: zipfile.ZipFile, source: Source) -> dict[str, Header]:
    source.check_expansion(sum(entry.file_size for entry in archive.infolist()))
    headers = {}
    for entry in archive.infolist():
        if not entry.filename.endswith(".npy"):
            raise Invalid(
                f"the file is a zip archive with {quoted(entry.filename)} in it, and not a .npz "
                "file; unpack it"
            )
        with archive.open(entry) as member:
            header = headers[entry.filename.removesuffix(".npy")] = read_header(member)
            if not header.dtype.hasobject:
                header.check_size(entry.file_size - member.tell(), "npz")
    return headers


def _choose(headers: dict[str, Header], source: Source) -> str:
    if wanted := source.options.vector_column:
        found = find_columns(headers, wanted, "vector_column")
    else:
        found = [name for name, header in headers.items() if len(header.shape) == 2]
        named = [name for name in found if name == "train" or VECTOR_NAME.search(folded(name))]
        found = named or found
        found = [name for name in found if headers[name].shape[1] == source.dimension] or found
    if not found:
        raise Invalid(
            f"none of the arrays ({listed(list(headers))}) is a matrix; save the vectors as one, "
            "with a row for each"
        )
    if len(found) > 1:
        choices = " or ".join(f"vector_column={name}" for name in found[:4])
        raise Invalid(f"the file has more than one matrix; choose with {choices}")
    return found[0]


def _is_column(header: Header, count: int) -> bool:
    """Whether each row has one value in it, or a list of texts. Other matrices may be vectors."""
    is_texts = header.dtype.kind == "U" and header.shape[:-1] == (count,)
    return is_texts or header.shape in ((count,), (count, 1))


def _column(archive: zipfile.ZipFile, name: str, header: Header) -> Array:
    refuse_objects(header.dtype, f"the array {quoted(name)}", f", or set ignore={name}")
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member)
    has_lists = array.ndim == 2 and array.shape[1] > 1 and folded(name) not in ID_NAMES
    return array if has_lists else array.reshape(-1)


def _batches(member: IO[bytes]) -> Iterator[Batch]:
    """Reads a matrix.

    One in Fortran's order has no whole row until its end, so it is read at once.
    """
    header = read_header(member)
    count, dimension = header.shape
    whole = header.array_in(member.read()) if header.is_fortran else None
    for part in chunks(count, batch_rows(dimension)):
        rows = range(count)[part]
        if whole is None:
            data = member.read(len(rows) * dimension * header.dtype.itemsize)
            values = np.frombuffer(data, header.dtype).reshape(len(rows), dimension)
        else:
            values = whole[part]
        places = Places("row {} of the .npz file", rows)
        yield Batch(finite_floats(values, places), None, None, places, rows.stop / count)
