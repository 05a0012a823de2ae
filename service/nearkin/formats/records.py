"""JSON Lines, or one JSON array or object. Any of them may be called .json or .jsonl."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from nearkin.arrays import Array
from nearkin.errors import Invalid
from nearkin.formats.json_items import SHAPE_ADVICE, Item, as_records, find_items
from nearkin.formats.json_tables import Table
from nearkin.formats.options import FileOptions
from nearkin.formats.rows import SAMPLE_ROWS, Batch, Places, Rows, Source, batch_rows, quoted
from nearkin.formats.tables.assembly import (
    Record,
    assemble,
    nested_vectors,
    not_a_number,
    stack_vectors,
)
from nearkin.formats.tables.candidates import VECTOR_NAME
from nearkin.formats.tables.columns import ID_NAMES, matched_by, matches
from nearkin.formats.tables.nested import find_path
from nearkin.formats.tables.roles import Roles, choose_roles
from nearkin.formats.text import Text, check_unpacked_size, open_text

_BATCH_CHARACTERS = 2**22


@contextmanager
def open_rows(source: Source) -> Iterator[Rows]:
    check_unpacked_size(source)
    pattern, parse, table = find_items(source)
    if table:
        source = replace(source, options=_options_within(table, source.options))

    def read_column(name: str) -> Iterator[Any]:
        with open_text(source) as text:
            items = islice(
                as_records(parse(text), pattern), SAMPLE_ROWS if source.only_start else None
            )
            yield from (item.value.get(name) for item in items)

    with open_text(source) as text:
        items = as_records(parse(text), pattern)
        first = _take(items, SAMPLE_ROWS)
        names = dict.fromkeys(name for item in first for name in item.value)
        sample = {name: [item.value.get(name) for item in first] for name in names}
        # A field to ignore may first appear after the sample.
        known = [
            wanted
            for wanted in source.options.ignore
            if ".." in wanted or any(matches(n, wanted) for n in names) or find_path(sample, wanted)
        ]
        awaited = set(source.options.ignore).difference(known)
        try:
            options = replace(source.options, ignore=tuple(known))
            roles = choose_roles(sample, read_column, replace(source, options=options))
        except Invalid as refusal:
            if table or len(first) != 1:
                raise
            raise Invalid(
                f"{refusal}. If its one object is a whole table: {SHAPE_ADVICE}"
            ) from None
        if not table and len(first) == 1 and _is_whole_table(first[0].value, roles):
            raise Invalid(f"the file is a single object that holds a whole table; {SHAPE_ADVICE}")
        batches = _batches(chain(first, items), roles, pattern, text, source, awaited)
        yield Rows(roles.layout(), _with_progress(batches, len(table.rows)) if table else batches)


def _options_within(table: Table, options: FileOptions) -> FileOptions:
    """The options, with their paths made to start from one of the table's rows.

    A user may write a path from the file's top or from a row. A `payload`, as in Qdrant's answers,
    becomes the column of metadata unless there is another.
    """

    def from_row(path: str | None) -> str | None:
        if not path or not table.path:
            return path
        return f"{path}.".removeprefix(".".join([*table.path, ""])).removesuffix(".") or None

    metadata, first = from_row(options.metadata_column), table.rows[0]
    if metadata is None and isinstance(first, dict) and "metadata" not in first:
        ignored = matched_by(first, options.ignore)
        kept = (name for name in first if name not in ignored)
        metadata = next((name for name in kept if name in ("payload", "payloads")), None)
    return replace(
        options,
        id_column=from_row(options.id_column),
        vector_column=from_row(options.vector_column),
        namespace_column=from_row(options.namespace_column),
        metadata_column=metadata,
    )


def _with_progress(batches: Iterator[Batch], rows: int) -> Iterator[Batch]:
    read = 0
    for batch in batches:
        yield replace(batch, done=(read := read + len(batch)) / rows)


def _is_whole_table(record: Record, roles: Roles) -> bool:
    """Whether a file's only object is more likely a table than a row."""
    if not roles.vector.columns:
        return any(isinstance(record.get(name), list | dict) for name in ID_NAMES)
    if path := roles.vector.path:  # pandas keys a table's rows by their numbers
        return any(map(str.isdigit, path)) and roles.finder is not None
    name = roles.vector.columns[0]
    is_guess = roles.finder and not VECTOR_NAME.search(name.lower())
    has_rows = isinstance(record[name], dict) or any(map(_holds_rows, record.values()))
    return bool(is_guess or not roles.vector.dimension) and has_rows


def _holds_rows(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, list | dict) for item in value)


def _take(items: Iterator[Item], most: int) -> list[Item]:
    taken, size = [], 0
    for item in islice(items, most):
        taken.append(item)
        if (size := size + item.size) >= _BATCH_CHARACTERS:
            break
    return taken


def _batches(
    items: Iterator[Item],
    roles: Roles,
    pattern: str,
    text: Text,
    source: Source,
    awaited: set[str],
) -> Iterator[Batch]:
    """The rows in batches. `awaited` has the values of `ignore` that have yet to match a field."""
    options = source.options
    # The exact name of a column in the sample takes no other column.
    patterns = [wanted for wanted in options.ignore if wanted not in roles.ignored]
    while taken := _take(items, batch_rows(roles.vector.dimension or 1)):
        places = Places(pattern, [item.number for item in taken], roles.vector.columns)
        roles.lift(records := [item.value for item in taken])
        vectors = _take_vectors(records, roles, places)
        for name in {name for record in records for name in record} - {roles.id}:
            ignoring = [wanted for wanted in patterns if matches(name, wanted)]
            for wanted in awaited.intersection(ignoring):
                awaited.remove(wanted)
                source.note_match("ignore", wanted)
            if ignoring or name in roles.ignored:
                for record in records:
                    record.pop(name, None)
            elif roles.id is options.id_column is None and name.lower() in ID_NAMES:
                row = next(row for row, record in enumerate(records) if name in record)
                raise Invalid(
                    f"{places.row(row)} has an id, but the first rows have none; give one to every "
                    "row, or leave id_column= empty to number them all"
                )
        yield assemble(vectors, records, roles, places, text.done(), keep_nulls=True)
    if missing := [wanted for wanted in awaited if not source.may_lack(wanted)]:
        raise Invalid(f"ignore is {quoted(min(missing))}, but no row has such a field")


def _take_vectors(records: list[Record], roles: Roles, places: Places) -> Array:
    if roles.vector.path:
        return nested_vectors(records, roles, places)
    cells = [[record.pop(name, None) for name in roles.vector.columns] for record in records]
    if roles.vector.is_list:
        return stack_vectors([cell for (cell,) in cells], roles.vector.dimension, places)
    for row, values in enumerate(cells):
        if not {int, float}.issuperset(map(type, values)):
            at = next(at for at, value in enumerate(values) if type(value) not in (int, float))
            raise not_a_number(values[at], places.cell(row, roles.vector.columns[at]))
    return np.array(cells, np.float64)
