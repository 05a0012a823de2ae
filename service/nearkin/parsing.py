"""Decodes JSON text, and turns the parser's errors into refusals that name the row or field."""

import json
import re
from collections.abc import Callable
from decimal import Decimal
from typing import TypeVar

import msgspec

from nearkin.errors import Invalid
from nearkin.settings import Settings

T = TypeVar("T")
Text = bytes | memoryview | msgspec.Raw

_MOST_SEARCHED_BYTES = 2**20  # for a bad value, since this builds objects
_lenient_decoder = json.JSONDecoder(parse_constant=Decimal)
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def parse(decode: Callable[[Text], T], text: Text, place: str) -> T:
    """Decodes or refuses. `place` is where the text stands, such as "items[3]"; "" for the body."""
    try:
        return decode(text)
    except msgspec.ValidationError as error:
        problem, at, path = str(error).partition(" - at `$")
        where = f"{place}{path if at else '`'}".removeprefix(".")
        raise Invalid(f"{problem} - at `{where}" if at or place else problem) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        fault = _find_bad_value(text) or f" is not valid JSON in UTF-8: {error}"
        place = place or ("" if fault.startswith(".") else "the body")
        raise Invalid(f"{place}{fault}".removeprefix(".")) from None
    except RecursionError:
        raise Invalid(f"{place or 'the body'} is nested too deeply") from None


def too_many_rows(count: object, limits: Settings) -> Invalid:
    return Invalid(
        f"the request has {count} rows, over the limit of {limits.max_batch_rows}; "
        "send them in batches"
    )


def _find_bad_value(text: Text) -> str | None:
    """The path to a NaN or to broken text, and what is wrong. None if the syntax is at fault.

    msgspec gives only a byte's offset, but Python's parser accepts both.
    """
    start = str(memoryview(text)[:_MOST_SEARCHED_BYTES], "utf-8", "surrogateescape")
    try:
        return _find(_lenient_decoder.raw_decode(start.lstrip())[0])
    except (ValueError, RecursionError):
        return None


def _find(value: object) -> str | None:
    if isinstance(value, Decimal):
        return f" is {value}; numbers must be finite"
    if isinstance(value, str) and _SURROGATE.search(value):
        return (
            " has text that is not UTF-8, or half of a surrogate pair; send UTF-8, and cut "
            "strings only between whole characters"
        )
    if isinstance(value, list):
        for number, item in enumerate(value):
            if fault := _find(item):
                return f"[{number}]{fault}"
    if isinstance(value, dict):
        for name, item in value.items():
            if fault := _find(name):
                return fault
            if fault := _find(item):
                return f".{name}{fault}"
    return None
