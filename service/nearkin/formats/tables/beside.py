"""Ids and metadata that are kept beside a matrix of vectors, row for row."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.arrays import Array, chunks
from nearkin.errors import Invalid
from nearkin.formats.rows import SAMPLE_ROWS, Batch, Places, Rows, Source, batch_rows, quoted
from nearkin.formats.tables.assembly import assemble, records_of
from nearkin.formats.tables.roles import choose_roles


def side_by_side(
    vectors: Iterator[Batch], fields: Iterator[Batch], names: tuple[str, str]
) -> Iterator[Batch]:
    """Joins each row's vector to its id and metadata. Errors call the two sides by `names`."""
    left, right, joined = next(vectors, None), next(fields, None), 0
    while left and right:
        count = min(len(left), len(right))
        own, beside = left[:count], right[:count]
        files = " with ".join(dict.fromkeys([own.places.file, beside.places.file]))
        yield replace(beside, vectors=own.vectors, places=own.places.within(files), done=own.done)
        joined += count
        left, right = left[count:] or next(vectors, None), right[count:] or next(fields, None)
    if left or right:
        of_vectors = joined + len(left or ()) + sum(map(len, vectors))
        of_fields = joined + len(right or ()) + sum(map(len, fields))
        may_lack_header = of_fields + 1 == of_vectors and names[1].endswith(
            (".csv", ".tsv", ".txt")
        )
        raise Invalid(
            f"there are {of_vectors} vectors in {names[0]}, but {of_fields} rows in {names[1]}; "
            "write a row for each vector, in the same order"
            + (", or set header=false if its first line is a row" if may_lack_header else "")
        )


def table_of_arrays(arrays: Mapping[str, Array], source: Source) -> Rows:
    """Rows without vectors, from one-dimensional arrays that are each a column."""
    (first, count), *others = ((name, len(array)) for name, array in arrays.items())
    for name, length in others:
        if length != count:
            raise Invalid(
                f"{quoted(name)} has {length} rows, but {quoted(first)} has {count}; write them "
                "again with a value for each vector"
            )
    sample = {name: _cells(array[:SAMPLE_ROWS]) for name, array in arrays.items()}
    roles = choose_roles(sample, lambda name: _cells(arrays[name]), source)

    def batches() -> Iterator[Batch]:
        names = roles.in_records(arrays)
        for part in chunks(count, batch_rows(1)):
            places = Places("row {}", range(count)[part])
            rows = len(places.numbers)
            records = records_of({name: _cells(arrays[name][part]) for name in names}, rows)
            yield assemble(np.empty((rows, 0)), records, roles, places, part.stop / count)

    return Rows(roles.layout(), batches())


def _cells(array: Array) -> list[Any]:
    if array.dtype.kind == "f":  # by way of text, so that a filter for 0.1 finds a float32
        array = array.astype(str).astype(np.float64)
    elif array.dtype.kind == "S":
        array = np.strings.decode(array, "utf-8", "surrogateescape")
    elif array.dtype.kind in "mM" and np.datetime_data(array.dtype)[0] == "ns":
        array = array.astype(f"{array.dtype.kind}8[us]")  # Python's times have no nanoseconds
    cells: list[Any] = array.tolist()
    return cells
