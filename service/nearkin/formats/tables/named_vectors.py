"""The columns that hold vectors by name: one for each name, or one object with them all."""

from collections.abc import Mapping, Sequence
from typing import Any

from nearkin.errors import Invalid
from nearkin.formats.rows import NAMED_KEY, SETTINGS_KEY, Places, quoted
from nearkin.formats.tables.cells import parse_nested
from nearkin.formats.tables.columns import Sample

# By column, the name of its vector, or None if it has several.
NamedColumns = Mapping[str, str | None]


def named_columns(sample: Sample, vector_names: Sequence[str], has_unnamed: bool) -> NamedColumns:
    """The columns of named vectors that a file may have, for an index with these names.

    `vectors` is as in a request. `vector` is as Qdrant has it, where no unnamed one could be meant.
    Beside either, a column of plain text is metadata, even if a vector has been named after it.
    """
    if NAMED_KEY in sample:  # an export, whose own columns may share a vector's name
        return {NAMED_KEY: None}
    as_sent = (
        dict.fromkeys(["vectors"] if has_unnamed else ["vectors", "vector"]) if vector_names else {}
    )
    if as_sent.keys() & sample.keys():
        vector_names = [name for name in vector_names if not _is_text(sample.get(name, ()))]
    return {NAMED_KEY: None, **as_sent, **{name: name for name in vector_names}}


def _is_text(cells: Sequence[Any]) -> bool:
    return any(isinstance(_opened(cell), str) for cell in cells)


def settings_in(cells: Sequence[Any]) -> dict[str, Any]:
    """The settings of each vector in an export's column. One that is given none is sparse."""
    objects = [cell for cell in map(_opened, cells) if isinstance(cell, dict)]
    found = {name: {"sparse": True} for row in objects for name in row if name != SETTINGS_KEY}
    dense = next((row[SETTINGS_KEY] for row in objects if SETTINGS_KEY in row), None)
    return found | dense if isinstance(dense, dict) else found


def take_named(
    records: list[dict[str, Any]], columns: NamedColumns, places: Places
) -> list[dict[str, Any]] | None:
    """Takes each row's vectors by name out of the records. None if no row has any."""
    found: list[dict[str, Any]] = [{} for _ in records]
    for column, name in columns.items():
        for row, record in enumerate(records):
            if (cell := record.pop(column, None)) is None:
                continue
            if not isinstance(value := _opened(cell), dict) and not name:
                raise Invalid(
                    f"{places.cell(row, column)} is {quoted(cell)}, not an object with a row's "
                    "vectors by name"
                )
            for key, vector in ({name: value} if name else value).items():
                if vector is None or key == SETTINGS_KEY:
                    continue
                if found[row].setdefault(key, vector) is not vector:
                    raise Invalid(f"{places.row(row)} has the vector {quoted(key)} in two columns")
    return found if any(found) else None


def _opened(cell: Any) -> Any:
    """The cell, parsed if it is a list or an object as text, as in CSV and at times in Parquet."""
    return parse_nested(cell.strip()) if isinstance(cell, str) else cell
