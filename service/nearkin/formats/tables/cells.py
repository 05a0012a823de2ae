"""One cell of a table, as an id, a vector or a value of metadata."""

import ast
import base64
import datetime
import json
import math
import re
import uuid
import warnings
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any

import msgspec
import numpy as np

from nearkin.errors import Invalid
from nearkin.formats.rows import Places, quoted
from nearkin.repeated_keys import checked_object, refuse_repeated_keys

# In a column of text, only these are missing values: NA may be Namibia, and None an answer.
NO_TEXT = ("", "\\N")
_MISSING = ("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "<NA>")
_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?")
NO_VALUE = (*NO_TEXT, *_MISSING, *_SPREADSHEET_ERRORS)

_numbers = msgspec.json.Decoder(list[float])
# What numpy 2, numpy and torch put around a number or a list when they print it.
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
_WRAPPER = re.compile(r"(?:array|tensor)\((\[.*\])[^\[\]]*\)", re.DOTALL)
# A string in quotes, and the space after it if another follows; or else a NaN.
_STRING = re.compile(r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)(\s+(?=['"]))?|\b(?:nan|NaN)\b""")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{6,}={0,2}")


def _nan_as_none(constant: str) -> None:
    if constant != "NaN":
        raise ValueError(constant)


# Python's json module writes NaN, which msgspec refuses.
_json_with_nan = json.JSONDecoder(
    parse_constant=_nan_as_none, object_pairs_hook=partial(checked_object, "the cell")
)


class BadCell(ValueError):
    """A cell that cannot be read.

    The message goes on from the cell's place, which the catcher adds: "row 3, column 'vector'".
    """


def to_id(cell: Any, places: Places, row: int, column: str) -> str:
    if type(cell) is str and cell.isascii() and cell:
        return cell
    # pandas turns a column of integers into floats as soon as one is missing.
    is_exact = isinstance(cell, float) and abs(cell) < 2**53
    if (is_exact or isinstance(cell, Decimal)) and cell == int(cell):
        cell = int(cell)
    with suppress(UnicodeError):
        text = cell.decode() if isinstance(cell, bytes) else cell
        if type(text) in (str, int, uuid.UUID) and str(text).encode():
            return str(text)
    problem = "is empty" if cell in (None, "") else f"is {quoted(cell)}"
    raise Invalid(
        f"{places.cell(row, column)} {problem}, but each row's id must be text or an integer; "
        "to number the rows instead, leave id_column= empty"
    )


def to_namespace(cell: Any, places: Places, row: int, column: str) -> str:
    """Reads a cell as an id is read, except that an empty text is the default namespace."""
    try:
        return "" if cell == "" else to_id(cell, places, row, column)
    except Invalid:
        problem = "has no value" if cell is None else f"is {quoted(cell)}"
        raise Invalid(
            f"{places.cell(row, column)} {problem}, but each row's namespace must be text or an "
            "integer"
        ) from None


def to_vector(cell: Any) -> list[float]:
    if isinstance(cell, str):
        try:
            return _numbers.decode(cell)
        except (msgspec.DecodeError, UnicodeError):
            return _parse_vector(cell.strip())
    if not isinstance(cell, list):
        raise BadCell("is empty" if cell is None else f"is {quoted(cell)}, not a list of numbers")
    if len(cell) == 1 and isinstance(cell[0], list):  # a model's output for a batch of one
        cell = cell[0]
    try:
        return msgspec.convert(cell, list[float])
    except msgspec.ValidationError:
        return [_to_number(value, at) for at, value in enumerate(cell)]


def _parse_vector(text: str) -> list[float]:
    """Reads a vector as Python, numpy, torch and Postgres print one, or as base64 of float32."""
    if not text:
        raise BadCell("is empty")
    if "..." in text:
        raise BadCell(
            "has '...' in place of most of its values, as numpy prints long arrays; write the "
            "file again, with .tolist() on each vector"
        )
    if _BASE64.fullmatch(text) and not text.isdigit():
        with suppress(ValueError):
            values: list[float] = np.frombuffer(base64.b64decode(text), "<f4").tolist()
            return values
    text = _NUMPY_SCALAR.sub(r"\1", wrapped[1] if (wrapped := _WRAPPER.fullmatch(text)) else text)
    for _ in range(2):
        if text[:1] + text[-1:] in ("[]", "{}", "()"):
            text = text[1:-1].strip()
    if text[:1] in ("[", "{", "(") and text[-1] not in "]})":
        raise BadCell("is cut short: its list is never closed")
    by = next((mark for mark in "|;," if mark in text), None)
    parts = text.removesuffix(by or "").split(by)
    try:
        return list(map(float, parts))
    except ValueError:
        return [_to_number(part.strip(), at) for at, part in enumerate(parts)]


def _to_number(value: Any, at: int) -> float:
    with suppress(ValueError, OverflowError):
        if type(value) in (int, float, str, Decimal):
            return float(value)
    shown = "null" if value is None else quoted(value)
    raise BadCell(f"has {shown} at position {at}, which is not a number")


def vector_length(cell: Any) -> int:
    """How many values the cell has as a vector, or 0 if it is not one."""
    try:
        return len(to_vector(cell))
    except BadCell:
        return 0


def is_bracketed(cell: Any) -> bool:
    """Whether it is plainly a list of numbers, where "1 2 3" or base64 could be any text."""
    if isinstance(cell, str):
        return bool(re.match(r"\s*(array|tensor)?[\[{(]+\s*(np\.|[-+.\d])", cell))
    return isinstance(cell, list) and bool(cell) and not isinstance(cell[0], str | dict)


def parse_nested(text: str) -> Any:
    """A list or an object, in JSON or as pandas prints it. Any other text stays as it is.

    So does JSON that repeats a key, which as an object would lose a value.
    """
    try:
        with suppress(ValueError, RecursionError):
            refuse_repeated_keys(text.encode(), "the cell", value := msgspec.json.decode(text))
            return value
        if "NaN" in text and text.lstrip().startswith(("[", "{")):
            with suppress(ValueError, RecursionError):
                return _json_with_nan.decode(text)
    except Invalid:
        return text
    if re.fullmatch(r"\[[-+.e\d\s]+\]", text):  # numpy leaves the commas out
        with suppress(ValueError):
            return [int(n) if n.lstrip("-").isdigit() else float(n) for n in text[1:-1].split()]
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        # numpy prints ['a' 'b'], which Python would join into one string.
        literal = _STRING.sub(lambda found: (found[1] or "None") + "," * bool(found[2]), text)
        with warnings.catch_warnings(action="ignore"):
            if isinstance(value := ast.literal_eval(literal), list | dict):
                return value
    return text


def to_json(value: Any, keep_nulls: bool) -> Any:
    """A cell as plain values that JSON can hold. NaN, pandas' missing value, becomes null."""
    match value:
        case str():
            try:
                value.encode()
            except UnicodeError:
                raise BadCell("has half of a surrogate pair, which is not text") from None
            return value
        case None | int():
            return value
        case float() if not math.isinf(value):
            return None if math.isnan(value) else value
        case list() | tuple():
            return [to_json(item, keep_nulls) for item in value]
        case dict():
            pairs = ((to_json(str(k), True), to_json(v, keep_nulls)) for k, v in value.items())
            return {key: item for key, item in pairs if keep_nulls or item is not None}
        case Decimal():
            return int(value) if value == int(value) else float(value)
        case datetime.datetime() if len(value.strftime("%z")) > len("+0900"):
            return value.astimezone(datetime.UTC).isoformat()  # RFC 3339's offsets have no seconds
        case datetime.date() | datetime.time():
            return value.isoformat()
        case datetime.timedelta():
            return value.total_seconds()
        case uuid.UUID():
            return str(value)
    kind = "binary data" if isinstance(value, bytes) else quoted(value)
    raise BadCell(f"has {kind}, which metadata cannot hold")
