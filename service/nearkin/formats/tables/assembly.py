"""From a table's rows to a batch, whichever format they came in."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin.arrays import Array
from nearkin.errors import Invalid
from nearkin.formats.rows import METRIC_KEY, NAMESPACE_KEY, Batch, Places, finite_floats, quoted
from nearkin.formats.tables.cells import (
    BadCell,
    parse_nested,
    to_id,
    to_json,
    to_namespace,
    to_vector,
)
from nearkin.formats.tables.named_vectors import take_named
from nearkin.formats.tables.nested import take_nested
from nearkin.formats.tables.roles import Roles

Record = dict[str, Any]


def stack_vectors(cells: Sequence[Any], dimension: int, places: Places) -> Array:
    rows, pack = [], struct.Struct(f"{dimension}d").pack
    for row, cell in enumerate(cells):
        try:
            values = to_vector(cell)
        except BadCell as problem:
            raise Invalid(f"{places.vector(row)} {problem}") from None
        if len(values) != dimension or not values:
            expected = f", but {dimension} were expected" if dimension else ""
            raise Invalid(f"{places.vector(row)} has {len(values)} values{expected}")
        rows.append(pack(*values))
    return np.frombuffer(b"".join(rows)).reshape(len(rows), dimension)


def nested_vectors(records: list[Record], roles: Roles, places: Places) -> Array:
    """Takes each vector out of the objects that hold it. The rest of them stay, as metadata."""
    cells = []
    for row, record in enumerate(records):
        try:
            cells.append(take_nested(record, roles.vector.path))
        except BadCell as problem:
            raise Invalid(f"{places.vector(row)} {problem}") from None
    return stack_vectors(cells, roles.vector.dimension, places)


def not_a_number(cell: Any, where: str) -> Invalid:
    problem = "is empty" if cell in (None, "") else f"is {quoted(cell)}"
    return Invalid(f"{where} {problem}, but as part of the vector it must be a number")


def records_of(columns: dict[str, list[Any]], count: int) -> list[Record]:
    if not columns:
        return [{} for _ in range(count)]
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def assemble(
    vectors: Array,
    records: list[Record],
    roles: Roles,
    places: Places,
    done: float,
    keep_nulls: bool = False,
    is_export: bool = False,
) -> Batch:
    """Makes a batch of the vectors and of `records`, which has each row's other columns.

    The records are changed. A null is a field that is not there, unless `keep_nulls` is set.
    `is_export` is for a file that says so elsewhere than in its rows.
    """
    ids = None
    if (column := roles.id) is not None:
        cells = (record.pop(column, None) for record in records)
        ids = [to_id(cell, places, row, column) for row, cell in enumerate(cells)]
    namespaces = None
    if (column := roles.namespace) is not None:
        cells = (record.pop(column, None) for record in records)
        namespaces = [to_namespace(cell, places, row, column) for row, cell in enumerate(cells)]
    exported = [is_export or METRIC_KEY in record for record in records]
    for row, record in enumerate(records):
        if NAMESPACE_KEY in record:
            raise Invalid(
                f"{places.row(row)} has a {NAMESPACE_KEY} that is not being read; give every row "
                f"one or, to import them all into one namespace, set ignore={NAMESPACE_KEY}"
            )
        if (record.pop(METRIC_KEY, None) or "cosine") != (roles.metric or "cosine"):
            raise Invalid(
                f"{places.row(row)} was exported under another metric than the first row; to "
                f"import them together all the same, set ignore={METRIC_KEY}"
            )
    named = take_named(records, roles.named, places)
    if roles.finder:
        roles.finder.check(records, places, {roles.metadata or "", *roles.renamed})
    metadata = [_document(r, roles, places, row, keep_nulls) for row, r in enumerate(records)]
    vectors = finite_floats(vectors, places, may_lack=exported)
    return Batch(vectors, ids, metadata, places, done, namespaces, named, any(exported))


def _document(record: Record, roles: Roles, places: Places, row: int, keep_nulls: bool) -> Record:
    document: Record = {}
    for name, cell in record.items():
        try:
            for key, value in _fields(name, cell, roles, keep_nulls).items():
                if document.setdefault(key, value) != value:
                    raise BadCell(f"gives the field {quoted(key)} a second value")
        except (BadCell, RecursionError) as error:
            problem = error if isinstance(error, BadCell) else "is nested too deeply"
            raise Invalid(
                f"{places.cell(row, name)} {problem}; to leave the column out, set ignore={name}"
            ) from None
    return document


def _fields(name: str, cell: Any, roles: Roles, keep_nulls: bool) -> Record:
    if roles.unpacks(name):
        if isinstance(cell, str) and cell.lstrip().startswith("{"):
            cell, keep_nulls = parse_nested(cell), True
            if not isinstance(cell, dict):
                raise BadCell("is not a valid JSON object, or has a key twice")
        if cell is None or isinstance(cell, dict):
            return to_json(cell, keep_nulls) or {}
    fields: Record = to_json({roles.renamed.get(name, name): cell}, keep_nulls)
    return fields
