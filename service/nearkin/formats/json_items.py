"""Splits a JSON file into its rows, be they on lines, in an array or inside one object.

pyarrow's JSON reader is not used: it wants one type for each field, takes text for timestamps and
cannot tell a null from a field that is not there, so metadata would not come back as it was.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import msgspec

from nearkin.errors import Invalid
from nearkin.formats.json_tables import Table, find_table
from nearkin.formats.rows import METRIC_KEY, Source, quoted
from nearkin.formats.text import LONGEST_ROW, Text, open_text, too_long
from nearkin.repeated_keys import checked_object, refuse_repeated_keys

_ARRAY_OF_ROWS = re.compile(r'\s*\[\s*[\[\]{"]')
_SPACE = re.compile(r"\s*")
SHAPE_ADVICE = (
    "the file must have an object on each line, or be one array of them; pandas writes that with "
    "to_json(orient='records')"
)


class Item(NamedTuple):
    """A decoded row."""

    number: int | str  # its line, its position or its key, for errors
    value: Any
    size: int  # in characters


class Items(NamedTuple):
    """A file's rows, however they are laid out in it."""

    pattern: str  # of a row's place
    parse: Callable[[Text], Iterable[Item]]
    table: Table | None = None  # if they are inside one object


def find_items(source: Source) -> Items:
    with open_text(source) as text:
        if _ARRAY_OF_ROWS.match(text.characters.read(4096)):
            return Items("row {} of the array", _elements)
        text.characters.seek(0)
        if not _is_one_object(text.characters):
            return Items("line {}", _lines)
        text.characters.seek(0)
        whole = text.checked(text.characters.read(), "the file")
    document, size = _decoded(whole, "the file"), len(whole)
    if not (table := find_table(document, source.options.vector_column)):
        row = Item(whole.count("\n", 0, whole.index("{")) + 1, document, size)
        return Items("line {}", lambda _: [row])
    where = quoted(".".join(table.path)).replace("{", "{{").replace("}", "}}")
    pattern = ("the key {}" if table.keys else "row {}") + (f" of {where}" if table.path else "")
    labels: Iterable[int | str] = map(quoted, table.keys) if table.keys else range(len(table.rows))
    rows = [Item(*pair, size // len(table.rows)) for pair in zip(labels, table.rows, strict=True)]
    return Items(pattern, lambda _: rows, table)


def _is_one_object(characters: Iterable[str]) -> bool:
    """Whether the first line opens an object, and either leaves it open or is the only line."""
    lines = filter(None, map(str.strip, characters))
    first = next(lines, "")
    return first.startswith("{") and (first[-1] in "{[,:" or next(lines, None) is None)


def _lines(text: Text) -> Iterator[Item]:
    for number, line in enumerate(text.lines(), 1):
        if not line.isspace():
            yield Item(number, _decoded(line, f"line {number}"), len(line))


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


def _elements(text: Text) -> Iterator[Item]:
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
        yield Item(number, value, len(text.checked(window[at:end], where)))
        at, number = end, number + 1
    at += 1
    if peek():
        raise Invalid(f"there is more text after the array's {number} rows; {SHAPE_ADVICE}")


def _malformed(where: str, error: Exception, at: str = "") -> Invalid:
    if isinstance(error, RecursionError):
        return Invalid(f"{where} is nested too deeply")
    reason = getattr(error, "msg", error)
    return Invalid(f"{where} is not valid JSON ({reason}{at}); {SHAPE_ADVICE}")


def as_records(items: Iterable[Item], pattern: str) -> Iterator[Item]:
    """The items with an object as each one's value. A bare vector goes under the key `vector`."""
    for item in items:
        if isinstance(item.value, list | str):
            item = item._replace(value={"vector": item.value})
        elif not isinstance(item.value, dict):
            raise Invalid(f"{pattern.format(item.number)} is {quoted(item.value)}; {SHAPE_ADVICE}")
        elif METRIC_KEY in item.value and _is_all_null(item.value.get("vector")):
            item.value["vector"] = [math.nan] * len(item.value["vector"])  # which JSON cannot hold
        yield item


def _is_all_null(cell: Any) -> bool:
    return isinstance(cell, list) and all(value is None for value in cell)
