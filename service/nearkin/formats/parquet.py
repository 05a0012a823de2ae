"""Parquet, read a page at a time however large its row groups are."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nearkin.arrays import Array, Metric
from nearkin.formats.options import FileOptions
from nearkin.formats.rows import (
    METRIC_KEY,
    ROW_BYTES,
    SAMPLE_ROWS,
    Batch,
    Places,
    Rows,
    Source,
    batch_rows,
)
from nearkin.formats.tables.arrow_cells import column_cells, with_leaves
from nearkin.formats.tables.assembly import (
    assemble,
    nested_vectors,
    not_a_number,
    records_of,
    stack_vectors,
)
from nearkin.formats.tables.columns import check_distinct, matched_by
from nearkin.formats.tables.roles import Roles, choose_roles, named_by

_METRICS: dict[bytes | None, Metric] = {b"cosine": "cosine", b"l2": "l2", b"dot": "dot"}
_LISTS = (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray)  # not their subclass, maps
_BATCH_BYTES = 2**23
_SPARK_KEY = b"org.apache.spark.sql.parquet.row.metadata"


@contextmanager
def open_rows(source: Source) -> Iterator[Rows]:
    with source.file.for_arrow() as stream:
        file = pq.ParquetFile(
            stream,
            buffer_size=2**16,
            pre_buffer=False,
            page_checksum_verification=True,
            # Spark's and Hive's times. As nanoseconds, those outside 1677 to 2262 wrap around.
            coerce_int96_timestamp_unit="us",
        )
        size, schema = _declared_size(file.metadata), file.schema_arrow
        source.check_expansion(size)
        check_distinct(schema.names)
        step = max(1, _BATCH_BYTES * file.metadata.num_rows // max(size, 1))
        sample = _sample(file, min(step, SAMPLE_ROWS), source.options)
        roles = choose_roles(sample, partial(_read_column, file, step), source)
        metric = _METRICS.get((schema.metadata or {}).get(METRIC_KEY.encode()), roles.metric)
        # The footer counts a long text once, however many rows share it.
        texts = [[len(c) for c in cells if isinstance(c, str)] for cells in sample.values()]
        longest = sum(max(lengths, default=0) for lengths in texts)
        step = min(step, batch_rows(roles.vector.dimension or 1), 1 + _BATCH_BYTES // (1 + longest))
        batches = _batches(file, step, roles, is_export=bool(metric))
        yield Rows(replace(roles.layout(), metric=metric), batches)


def _declared_size(footer: pq.FileMetaData) -> int:
    """About how many bytes the rows take once they are read, by the footer.

    A run of one value takes no room even before compression, so values are counted too.
    """
    size: int = ROW_BYTES * footer.num_rows
    for group in map(footer.row_group, range(footer.num_row_groups)):
        for column in map(group.column, range(group.num_columns)):
            size += max(column.total_uncompressed_size, 4 * column.num_values)
    return size


def _tables(file: pq.ParquetFile, step: int, names: list[str]) -> Iterator[pa.RecordBatch]:
    """These columns, `step` rows at a time.

    pandas stores an index of evenly spaced integers as a note in the footer, and such an index is
    added as a column.
    """
    indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    ranges = {
        "__index_level_0__" if index["name"] is None else str(index["name"]): index
        for index in indexes
        if isinstance(index, dict)
        and (index["name"], index["start"], index["step"]) != (None, 0, 1)
    }
    start, types = 0, _spark_types(file)
    # pyarrow takes a name with a dot for a path as well, so it may read more than is asked for.
    for table in file.iter_batches(step, columns=names, use_threads=False):
        table = table.select(names)
        if types:
            table = table.cast(pa.schema((name, types[name]) for name in names))
        for name, index in ranges.items():
            labels = range(index["start"], index["stop"], index["step"])
            if len(labels) == file.metadata.num_rows and name not in file.schema_arrow.names:
                cells = pa.array(labels[start : start + len(table)])
                table = table.append_column(name, cells)
        start += len(table)
        yield table


def _read_column(file: pq.ParquetFile, step: int, name: str) -> Iterator[Any]:
    stored = file.schema_arrow.names
    for table in _tables(file, step, [name] if name in stored else stored[:1]):
        yield from column_cells(table, name)


def _sample(file: pq.ParquetFile, rows: int, options: FileOptions) -> dict[str, list[Any]]:
    stored = file.schema_arrow.names
    ignored = matched_by(stored, options.ignore)

    def is_needed(name: str) -> bool:
        return name not in ignored or any(path.startswith(f"{name}.") for path in named_by(options))

    for table in _tables(file, rows, stored):
        names = table.schema.names
        return {name: _sampled(table, name) if is_needed(name) else [] for name in names}
    # The export of an empty index still says what its vectors would be.
    lists = (field for field in file.schema_arrow if pa.types.is_fixed_size_list(field.type))
    return {field.name: [[0.0] * field.type.list_size] for field in lists}


def _sampled(table: pa.RecordBatch, name: str) -> list[Any]:
    """A column's cells for the sample.

    Lists of numbers are only measured, so they are spared the work of `column_cells`.
    """
    column = table[name]
    if type(column) in _LISTS and not column.null_count and _is_numeric(column.flatten()):
        return [cell.tolist() for cell in column.to_numpy(zero_copy_only=False)]
    return column_cells(table, name)


def _batches(file: pq.ParquetFile, step: int, roles: Roles, is_export: bool) -> Iterator[Batch]:
    start, vector, stored = 0, roles.vector, file.schema_arrow.names
    needed = {*roles.in_records(stored), *vector.columns}
    names = [name for name in stored if name in needed]
    for table in _tables(file, step, names):
        numbers = range(start, start := start + len(table))
        places = Places("row {} of the .parquet file", numbers, vector.columns)
        fields = {name: column_cells(table, name) for name in roles.in_records(table.schema.names)}
        roles.lift(records := records_of(fields, len(table)))
        if vector.path:
            vectors = nested_vectors(records, roles, places)
        elif vector.is_list:
            vectors = _from_lists(table[vector.columns[0]], vector.dimension, places)
        elif not vector.columns:
            vectors = np.empty((len(table), 0))
        else:
            vectors = np.column_stack([_numbers(table[n], n, places) for n in vector.columns])
        done = start / file.metadata.num_rows
        yield assemble(vectors, records, roles, places, done, is_export=is_export)


def _is_numeric(column: pa.Array) -> bool:
    is_number = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
    return bool(is_number and not column.null_count)


def _from_lists(column: pa.Array, dimension: int, places: Places) -> Array:
    column = getattr(column, "storage", column)
    if type(column) in _LISTS and not column.null_count and dimension:
        values = column.flatten()
        if _is_numeric(values) and (column.value_lengths().to_numpy() == dimension).all():
            vectors: Array = values.to_numpy().reshape(-1, dimension)
            return vectors
    return stack_vectors(column.to_pylist(), dimension, places)


def _numbers(column: pa.Array, name: str, places: Places) -> Any:
    if not (_is_numeric(column) or (pa.types.is_decimal(column.type) and not column.null_count)):
        row = column.is_null().index(True).as_py() if column.null_count else 0
        raise not_a_number(column[row].as_py(), places.cell(row, name))
    return column.cast(pa.float64(), safe=False).to_numpy()


def _spark_types(file: pq.ParquetFile) -> dict[str, pa.DataType]:
    """If Spark wrote the file, its columns' types. Its INT96 times are in UTC, but name no zone."""
    if _SPARK_KEY not in (file.metadata.metadata or {}):
        return {}
    times = (
        column
        for column in file.schema
        if column.physical_type == "INT96" or column.logical_type.type == "TIMESTAMP"
    )

    def zoned(leaf: pa.DataType) -> pa.DataType:
        is_int96 = pa.types.is_timestamp(leaf) and next(times).physical_type == "INT96"
        return pa.timestamp(leaf.unit, "UTC") if is_int96 else leaf

    return {field.name: with_leaves(field.type, zoned) for field in file.schema_arrow}
