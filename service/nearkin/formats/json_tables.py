"""Finds the table in a JSON file that is one object, as the answers of APIs are."""

import re
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from nearkin.errors import Invalid
from nearkin.formats.rows import listed, quoted
from nearkin.formats.tables.assembly import Record
from nearkin.formats.tables.candidates import VECTOR_NAME
from nearkin.formats.tables.columns import ID_NAMES, check_distinct, folded

# With more keys than this that all hold vectors, one called `vector` is a word like any other.
_MOST_VECTORS_IN_A_ROW = 8
_FRACTION = re.compile(r"-?\d+\.\d+(e-?\d+)?")


class Table(NamedTuple):
    path: tuple[str, ...]  # the keys that lead to it
    rows: list[Any]
    keys: list[str] | None = None  # if each row stands under one


def find_table(document: Record, vector_column: str | None) -> Table | None:
    """The object's table, or None if the object is itself a row.

    Among several tables, the path in `vector_column` chooses.
    """
    if vector_column and _is_vector(document.get(vector_column)):
        return None
    tables = _tables(document, ())
    chosen = [t for t in tables if f"{vector_column}.".startswith(".".join([*t.path, ""]))]
    if len(tables := chosen or tables) > 1:
        paths = [".".join(table.path) for table in tables]
        raise Invalid(
            f"the file has rows under each of {listed(paths)}; choose with a path such as "
            f"vector_column={paths[0]}"
        )
    return tables[0] if tables else None


def _tables(value: Any, path: tuple[str, ...]) -> list[Table]:
    if isinstance(value, list):
        has_rows = any(isinstance(row, dict) and _has_vector(row) for row in value)
        return [Table(path, value)] if has_rows and (value[1:] or _id_in(value[0])) else []
    if not isinstance(value, dict):
        return []
    if rows := _from_pandas(value):
        return [Table(path, rows)]
    if _has_a_row_under_each_key(value, path):
        return [Table(path, [_keyed(key, row) for key, row in value.items()], list(value))]
    if any(_is_vector(cell) for key, cell in value.items() if VECTOR_NAME.search(folded(key))):
        return []
    if rows := _from_columns(value):
        return [Table(path, rows)]
    if _id_in(value):
        return []
    tables = [table for key, inner in value.items() for table in _tables(inner, (*path, key))]
    if namespace := value.get("namespace"):  # Pinecone's, which is the rows' own
        for row in (row for table in tables for row in table.rows if isinstance(row, dict)):
            row.setdefault("namespace", namespace)
    return tables


def _from_columns(value: Record) -> list[Record]:
    """The rows of an object that has a list for each column, or [] if it is not one.

    One of the lists must have vectors. Chroma's `included` is no column: it names the others.
    """
    columns = {key: cells for key, cells in value.items() if isinstance(cells, list)}
    columns.pop("included", None)
    name = next((key for key, cells in columns.items() if any(map(_is_vector, cells))), None)
    if name is None:
        return []
    has_ids = any(folded(key) in ID_NAMES for key in columns)
    if not has_ids and (len(columns[name]) == 1 or (_id_in(value) and len(columns) == 1)):
        return []
    for key, cells in columns.items():
        if len(cells) != len(columns[name]):
            raise Invalid(
                f"{quoted(key)} has {len(cells)} entries, but {quoted(name)} has "
                f"{len(columns[name])}; give it one for each vector, or remove it"
            )
    return [_record(columns, cells) for cells in zip(*columns.values(), strict=True)]


def _from_pandas(value: Record) -> list[Record]:
    """The rows of a table in pandas' orient `split` or `columns`, or [] if it is in neither.

    The rows' labels go in a column with no name, as in pandas' CSV.
    """
    if value.keys() - {"index"} == {"columns", "data"}:
        labels = value.get("index") or range(len(value["data"]))
        widths = {len(cells) for cells in value["data"]} - {len(value["columns"])}
        if widths or len(labels) != len(value["data"]):
            raise Invalid(
                "'data' must have a row for each label in 'index', and in each row a cell for "
                "each of 'columns'"
            )
        names, rows = ["", *map(str, value["columns"])], zip(labels, value["data"], strict=True)
        check_distinct(names[1:])
        return [_record(names, [label, *cells]) for label, cells in rows]
    columns = list(value.values())
    if not all(isinstance(cells, dict) and cells.keys() == columns[0].keys() for cells in columns):
        return []
    if {any(map(_is_vector, cells.values())) for cells in columns} != {True, False}:
        return []
    if all(len(set(map(type, cells.values()))) > 1 for cells in columns):
        return []  # these are rows, of which one lacks its vector
    return [_record(["", *value], [_label(key), *(c[key] for c in columns)]) for key in columns[0]]


def _label(key: str) -> int | str:
    """A row's label in pandas, which JSON has made text even if it was a number."""
    return int(key) if key.isdecimal() and key == str(int(key)) else key


def _has_a_row_under_each_key(value: Record, path: tuple[str, ...]) -> bool:
    """Whether each key is a row's id, and not the name of one row's vector."""
    rows = [row for row in value.values() if row is not None]
    if all(isinstance(row, dict) for row in rows):
        if len(rows) == 1:
            return _id_in(rows[0]) in value and _has_vector(rows[0])
        with_vectors = sum(any(map(_is_vector, row.values())) for row in rows)
        return 2 * with_vectors > len(rows)
    if len(rows) < 2 or not all(isinstance(row, list) for row in rows):
        return False
    if 2 * sum(map(_is_vector, rows)) <= len(rows) or any(_is_vector(r[0]) for r in rows if r):
        return False
    names = [folded(key) for key in value if not any(map(str.isdigit, key))]
    are_names = any(name in ID_NAMES or VECTOR_NAME.search(name) for name in names)
    is_one_row = are_names or (bool(names) and path[-1:] == ("vector",))
    return len(rows) > _MOST_VECTORS_IN_A_ROW or not is_one_row


def _keyed(key: str, row: Any) -> Record:
    if not isinstance(row, dict):
        return {"id": key, "vector": row}
    return row if _id_in(row, ID_NAMES) else {"id": key, **row}


def _record(names: Iterable[str], cells: Iterable[Any]) -> Record:
    return {name: cell for name, cell in zip(names, cells, strict=True) if cell is not None}


def _id_in(row: Any, names: Collection[str] = (*ID_NAMES, "custom_id")) -> str | None:
    if not isinstance(row, dict):
        return None
    ids = (cell for key, cell in row.items() if folded(key) in names)
    return next((str(cell) for cell in ids if isinstance(cell, str | int)), None)


def _is_vector(cell: Any) -> bool:
    """Whether it is a vector, even with a bad value: that must not change the file's shape."""
    return isinstance(cell, list) and any(
        type(value) in (int, float) or (isinstance(value, str) and _FRACTION.fullmatch(value))
        for value in cell[:2]
    )


def _has_vector(row: Record) -> bool:
    """Whether it has a vector: as numbers at any depth, or as text under a vector's name."""
    return any(
        _is_vector(cell)
        or (isinstance(cell, str) and bool(VECTOR_NAME.search(folded(key))))
        or (isinstance(cell, dict) and _has_vector(cell))
        for key, cell in row.items()
    )
