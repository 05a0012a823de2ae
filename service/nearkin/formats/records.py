"""JSON Lines, or one JSON array or object. Each may come under either name, as Hugging Face's do.

pyarrow's JSON reader is not used: it wants one type for each field, takes text for timestamps and
cannot tell a null from a field that is not there, so metadata would not come back as it was.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec
import numpy as np

from nearkin.arrays import Array
from nearkin.errors import Invalid
from nearkin.formats.json_tables import Table, find_table
from nearkin.formats.options import FileOptions
from nearkin.formats.rows import (
    METRIC_KEY,
    SAMPLE_ROWS,
    Batch,
    Places,
    Rows,
    Source,
    batch_rows,
    quoted,
)
from nearkin.formats.tables.assembly import (
    Record,
    assemble,
    nested_vectors,
    not_a_number,
    stack_vectors,
)
from nearkin.formats.tables.candidates import VECTOR_NAME
from nearkin.formats.tables.columns import ID_NAMES, matches
from nearkin.formats.tables.nested import find_path
from nearkin.formats.tables.roles import Roles, choose_roles
from nearkin.formats.text import LONGEST_ROW, Text, check_unpacked_size, open_text, too_long
from nearkin.repeated_keys import checked_object, refuse_repeated_keys

_ARRAY_OF_ROWS = re.compile(r'\s*\[\s*[\[\]{"]')
_SPACE = re.compile(r"\s*")
_BATCH_CHARACTERS = 2**22
_SHAPE = (
    "the file must have an object on each line, or be one array of them; pandas writes that with "
    "to_json(orient='records')"
)


class _Item(NamedTuple):
    number: int | str
    value: Any
    size: int


class _Items(NamedTuple):
    """A file's rows, however they are laid out in it."""

    pattern: str  # of a row's place
    parse: Callable[[Text], Iterable[_Item]]
    table: Table | None = None  # if they are inside one object


@contextmanager
def open_rows(source: Source) -> Iterator[Rows]:
    check_unpacked_size(source)
    pattern, parse, table = _find_items(source)
    if table:
        source = replace(source, options=_options_within(table, source.options))

    def read_column(name: str) -> Iterator[Any]:
        with open_text(source) as text:
            items = islice(
                _records(parse(text), pattern), SAMPLE_ROWS if source.only_start else None
            )
            yield from (item.value.get(name) for item in items)

    with open_text(source) as text:
        items = _records(parse(text), pattern)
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
            raise Invalid(f"{refusal}. If its one object is a whole table: {_SHAPE}") from None
        if not table and len(first) == 1 and _is_whole_table(first[0].value, roles):
            raise Invalid(f"the file is a single object that holds a whole table; {_SHAPE}")
        batches = _batches(chain(first, items), roles, pattern, text, source, awaited)
        yield Rows(roles.layout(), _with_progress(batches, len(table.rows)) if table else batches)


def _find_items(source: Source) -> _Items:
    with open_text(source) as text:
        if _ARRAY_OF_ROWS.match(text.characters.read(4096)):
            return _Items("row {} of the array", _elements)
        text.characters.seek(0)
        if not _is_one_object(text.characters):
            return _Items("line {}", _lines)
        text.characters.seek(0)
        whole = text.checked(text.characters.read(), "the file")
    document, size = _decoded(whole, "the file"), len(whole)
    if not (table := find_table(document, source.options.vector_column)):
        row = _Item(whole.count("\n", 0, whole.index("{")) + 1, document, size)
        return _Items("line {}", lambda _: [row])
    where = quoted(".".join(table.path)).replace("{", "{{").replace("}", "}}")
    pattern = ("the key {}" if table.keys else "row {}") + (f" of {where}" if table.path else "")
    labels: Iterable[int | str] = map(quoted, table.keys) if table.keys else range(len(table.rows))
    rows = [_Item(*pair, size // len(table.rows)) for pair in zip(labels, table.rows, strict=True)]
    return _Items(pattern, lambda _: rows, table)


def _is_one_object(characters: Iterable[str]) -> bool:
    """Whether the first line opens an object, and either leaves it open or is the only line."""
    lines = filter(None, map(str.strip, characters))
    first = next(lines, "")
    return first.startswith("{") and (first[-1] in "{[,:" or next(lines, None) is None)


def _options_within(table: Table, options: FileOptions) -> FileOptions:
    """A path may start from the file's top or from a row. Qdrant's answers have their payloads."""

    def from_row(path: str | None) -> str | None:
        if not path or not table.path:
            return path
        return f"{path}.".removeprefix(".".join([*table.path, ""])).removesuffix(".") or None

    metadata, first = from_row(options.metadata_column), table.rows[0]
    if metadata is None and isinstance(first, dict) and "metadata" not in first:
        kept = (name for name in first if not any(matches(name, p) for p in options.ignore))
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


def _lines(text: Text) -> Iterator[_Item]:
    for number, line in enumerate(text.lines(), 1):
        if not line.isspace():
            yield _Item(number, _decoded(line, f"line {number}"), len(line))


def _decoded(line: str, where: str) -> Any:
    with suppress(ValueError, RecursionError):
        refuse_repeated_keys(line.encode(), where, value := msgspec.json.decode(line))
        return value
    try:  # slower, but it takes the NaN that Python writes, and says where an error is
        return json.loads(line, object_pairs_hook=partial(checked_object, where))
    except (ValueError, RecursionError) as error:
        at = ""
        if isinstance(error, json.JSONDecodeError):
            has_lines = "\n" in line.strip()
            at = f" at line {error.lineno}" if has_lines else f" at character {error.pos + 1}"
        raise _malformed(where, error, at) from None


def _elements(text: Text) -> Iterator[_Item]:
    """Decodes one element at a time, from a window that always holds the longest row allowed."""
    window, at, number, where = "", 0, 0, ""
    decode = json.JSONDecoder(object_pairs_hook=lambda p: checked_object(where, p)).raw_decode

    def peek() -> str:
        nonlocal window, at
        while True:
            if len(window) - at < LONGEST_ROW and (more := text.characters.read(LONGEST_ROW)):
                window, at = window[at:] + more, 0
            start, at = at, _SPACE.match(window, at).end()  # type: ignore[union-attr]
            if at == start:
                return window[at : at + 1]

    peek()
    at += 1
    while (mark := peek()) != "]":
        where = f"row {number} of the array"
        if number:
            if mark != ",":
                problem = "is not followed by a comma" if mark else "ends the file too early"
                raise Invalid(f"row {number - 1} of the array {problem}")
            at += 1
            peek()
        try:
            value, end = decode(window, at)
        except (ValueError, RecursionError) as error:
            ran_out = getattr(error, "pos", 0) > len(window) - 32 or "Unterminated" in str(error)
            if ran_out and len(window) - at >= LONGEST_ROW:
                raise too_long(where) from None
            raise _malformed(where, error) from None
        yield _Item(number, value, len(text.checked(window[at:end], where)))
        at, number = end, number + 1
    at += 1
    if peek():
        raise Invalid(f"there is more text after the array's {number} rows; {_SHAPE}")


def _malformed(where: str, error: Exception, at: str = "") -> Invalid:
    if isinstance(error, RecursionError):
        return Invalid(f"{where} is nested too deeply")
    reason = getattr(error, "msg", error)
    return Invalid(f"{where} is not valid JSON ({reason}{at}); {_SHAPE}")


def _records(items: Iterable[_Item], pattern: str) -> Iterator[_Item]:
    for item in items:
        if isinstance(item.value, list | str):
            item = item._replace(value={"vector": item.value})
        elif not isinstance(item.value, dict):
            raise Invalid(f"{pattern.format(item.number)} is {quoted(item.value)}; {_SHAPE}")
        elif METRIC_KEY in item.value and _is_all_null(item.value.get("vector")):
            item.value["vector"] = [math.nan] * len(item.value["vector"])  # which JSON cannot hold
        yield item


def _is_all_null(cell: Any) -> bool:
    return isinstance(cell, list) and all(value is None for value in cell)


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


def _take(items: Iterator[_Item], most: int) -> list[_Item]:
    taken, size = [], 0
    for item in islice(items, most):
        taken.append(item)
        if (size := size + item.size) >= _BATCH_CHARACTERS:
            break
    return taken


def _batches(
    items: Iterator[_Item],
    roles: Roles,
    pattern: str,
    text: Text,
    source: Source,
    awaited: set[str],
) -> Iterator[Batch]:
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
