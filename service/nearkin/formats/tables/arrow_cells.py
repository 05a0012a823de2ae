"""Arrow's columns as Python's values, for Parquet files and for the client's DataFrames."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa

from nearkin.errors import Invalid
from nearkin.formats.rows import quoted


def column_cells(table: pa.RecordBatch | pa.Table, name: str) -> list[Any]:
    """A column's cells, ready for `nearkin.formats.tables.cells.to_json`."""
    kind = (column := table[name]).type
    if _holds_periods(table.schema.field(name)):
        raise Invalid(
            f"column {quoted(name)} has pandas' periods, which would be stored as bare numbers; "
            "convert it with .astype(str) or .dt.to_timestamp(), or leave it out"
        )
    # By way of text, so that a filter for 0.1 finds a float32, and not 0.10000000149.
    if (as_text := _with_floats_as(kind, pa.string())) != kind:
        column = column.cast(as_text).cast(_with_floats_as(kind, pa.float64()))
    if (coarser := with_leaves(column.type, _without_nanoseconds)) != column.type:
        column = column.cast(coarser, safe=False)
    try:
        cells: list[Any] = column.to_pylist(maps_as_pydicts="strict")
    except (ValueError, OverflowError, KeyError) as error:
        raise Invalid(
            f"column {quoted(name)} has a value that cannot be read ({error}); to leave the "
            f"column out, set ignore={name}"
        ) from None
    return cells


def with_leaves(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """The type with each plain type inside it changed, in the order of Parquet's columns."""
    inner = partial(with_leaves, change=change)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(inner(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        listing = pa.list_ if pa.types.is_list(kind) else pa.large_list
        return listing(kind.value_field.with_type(inner(kind.value_type)))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(kind.value_field.with_type(inner(kind.value_type)), kind.list_size)
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_type), inner(kind.item_type))
    return change(kind)


def _with_floats_as(kind: pa.DataType, other: pa.DataType) -> pa.DataType:
    return with_leaves(kind, lambda leaf: other if pa.types.is_float32(leaf) else leaf)


def _without_nanoseconds(kind: pa.DataType) -> pa.DataType:
    """The type, with microseconds for a timestamp's nanoseconds, which Python's times lack."""
    has_them = pa.types.is_timestamp(kind) and kind.unit == "ns"
    return pa.timestamp("us", kind.tz) if has_them else kind


def _holds_periods(field: pa.Field) -> bool:
    """Whether the column has pandas' periods.

    Where pandas has not been loaded, the type's name is only a note on the field.
    """
    noted: str = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    return getattr(field.type, "extension_name", noted) == "pandas.period"
