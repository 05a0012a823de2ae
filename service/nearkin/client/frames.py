"""A DataFrame as metadata. Its values become what they would in an import of it from Parquet."""

import json
from typing import Any

import pyarrow as pa

from nearkin.client.encoding import to_json
from nearkin.errors import Invalid
from nearkin.formats.tables import cells
from nearkin.formats.tables.arrow_cells import column_cells
from nearkin.formats.tables.assembly import Record, records_of


def documents_of(frame: Any) -> list[Record]:
    """Each row's fields, less those that are missing. Takes pandas' tables, or any of Arrow's."""
    is_pandas = hasattr(frame, "iloc")
    table = frame if is_pandas else pa.table(frame)
    named = table.items() if is_pandas else zip(table.column_names, table.columns, strict=True)
    columns: dict[str, list[Any]] = {}
    for label, column in named:
        if (name := str(label)) in columns:
            raise Invalid(f"metadata has two columns called {name!r}")
        columns[name] = _values(column, name)
    records = records_of(columns, len(table))
    return [
        {name: value for name, value in record.items() if value is not None} for record in records
    ]


def _values(column: Any, name: str) -> list[Any]:
    values = []
    for row, cell in enumerate(_cells(column, name)):
        try:
            values.append(cells.to_json(cell, keep_nulls=False))
        except cells.BadCell as problem:
            raise Invalid(f"metadata[{row}] {problem}, in the column {name!r}") from None
    return values


def _cells(column: Any, name: str) -> list[Any]:
    where = f"the column {name!r} of metadata"
    if not isinstance(column, pa.ChunkedArray) and column.dtype == object:
        # Arrow would want one type for them all, and one zone for their times.
        objects: list[Any] = json.loads(to_json(column.tolist(), where))
        return objects
    try:
        table = pa.table({name: column})
        if pa.types.is_dictionary(kind := table[name].type):
            table = table.cast(pa.schema({name: kind.value_type}))
    except (pa.ArrowException, TypeError) as error:
        raise Invalid(f"{where} cannot be sent: {error}") from None
    return column_cells(table, name)
