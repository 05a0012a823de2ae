"""From a body's bytes to its struct, or to a refusal that names the row or field at fault.

A short, sound body is decoded in one call. Any other is decoded a field and a row at a time. In one
call, a long body would keep the GIL for seconds, and could grow to thirty times its size in objects
before its rows had been counted.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice, pairwise
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Raw, Struct

from nearkin.api.bodies.curl import refuse_file
from nearkin.api.bodies.repeats import may_repeat_a_field, read_fields
from nearkin.engine.requests import Deletion, LastHit, OrderBy
from nearkin.errors import Invalid
from nearkin.parsing import Text, parse, too_many_rows
from nearkin.settings import Settings
from nearkin.sparse_vectors import MOST_NONZEROS

S = TypeVar("S", bound=Struct)

LONG_BYTES = 2**20
# Generous allowances, for indented JSON with every character escaped.
_BYTES_PER_NUMBER, _BYTES_PER_METADATA_BYTE = 64, 8

_ROW_FIELDS = ("items", "vectors", "queries", "ids", "texts")
_ROW_FIELD = re.compile(rb'"(%s)"\s*+:\s*+(?=\[)' % "|".join(_ROW_FIELDS).encode())
_HAS_ROWS = re.compile(rb"\[\s*+[^]]")
_TRAILING_TEXT = re.compile(r"trailing characters \(byte (\d+)\)")

_skip_value = msgspec.json.Decoder(Raw).decode  # checks the syntax, and builds nothing


def decode_body(body: bytes, kind: type[S], limits: Settings) -> S:
    body = body.removeprefix(BOM_UTF8) or b"{}"
    if len(body) <= LONG_BYTES:
        try:
            asked = msgspec.json.decode(body, type=kind)
            if not may_repeat_a_field(body, asked):
                return asked
        except (ValueError, msgspec.DecodeError, RecursionError):
            pass
    return _decode_in_parts(body, kind, limits)


def _decode_in_parts(body: bytes, kind: type[S], limits: Settings) -> S:
    """Decodes a field and a row at a time. An optional field that is null takes its default."""
    refuse_file(body)
    fields, rows = {}, {}
    for name, raw in parse(partial(_read_body, kind, limits), body, "").items():
        if name in _ROW_FIELDS and (decoded := _decode_rows(memoryview(raw), kind, name, limits)):
            fields[name], rows[name] = Raw(b"[]"), decoded
        elif raw != Raw(b"null") or name in _required_fields(kind):
            fields[name] = raw
    if sum(map(len, fields.values())) > _vector_bytes(limits) + limits.max_filter_bytes:
        raise _too_long(
            "the body, apart from its rows,", f"a filter {limits.max_filter_bytes}", limits
        )
    asked: S = parse(partial(msgspec.json.decode, type=kind), msgspec.json.encode(fields), "")
    for name, inner in (("delete", Deletion), ("after", LastHit), ("order_by", OrderBy)):
        if name in fields and bytes(fields[name]).startswith(b"{"):
            read_fields(inner, name, bytes(fields[name]))
    return msgspec.structs.replace(asked, **rows)


def _read_body(kind: type[Struct], limits: Settings, body: Text) -> dict[str, Raw]:
    """The body's fields, still encoded. A long body's syntax error names its row, if it has one."""
    try:
        return read_fields(kind, "the body", body)
    except (msgspec.DecodeError, RecursionError):
        text = memoryview(body)
        found = _ROW_FIELD.search(text[:LONG_BYTES]) if len(text) > LONG_BYTES else None
        if found and (name := found[1].decode()) in kind.__struct_fields__:
            _decode_rows(text[found.end() :], kind, name, limits)
        raise


def _decode_rows(text: memoryview, kind: type[Struct], field: str, limits: Settings) -> list[Any]:
    """The rows of the list with which the text starts, if it does."""
    decode, rows = _row_decoder(kind, field).decode, []
    for place, row_text in row_texts(text, field, limits):
        rows.append(row := parse(decode, row_text, place))
        if isinstance(row, Struct) and may_repeat_a_field(bytes(row_text), row):
            read_fields(type(row), place, row_text)
    return rows


def row_texts(text: memoryview, field: str, limits: Settings) -> Iterator[tuple[str, memoryview]]:
    """Each row's name in errors, and its text. Too many rows are refused before any is given."""
    if not _HAS_ROWS.match(text):
        return
    ends = list(islice(_ends_of_rows(text), limits.max_batch_rows + 1))
    if len(ends) > limits.max_batch_rows:
        raise too_many_rows(f"at least {len(ends)}", limits)
    most_bytes = _vector_bytes(limits) + _BYTES_PER_METADATA_BYTE * limits.max_metadata_bytes
    for number, (before, end) in enumerate(pairwise([0, *ends])):
        row_text, place = text[before + 1 : end], f"{field}[{number}]"
        if len(row_text) > most_bytes:
            parse(_skip_value, row_text, place)  # a row that is not JSON only seems too long
            raise _too_long(place, f"metadata {limits.max_metadata_bytes}", limits)
        yield place, row_text


def _ends_of_rows(text: memoryview) -> Iterator[int]:
    """Where a list has its commas and its "]". A row that is not JSON runs to the text's end.

    msgspec tells where a value ends only by refusing the text that follows it.
    """
    end = 0
    while end == 0 or bytes(text[end : end + 1]) == b",":
        trailing = None
        try:
            _skip_value(text[end + 1 :])
        except (msgspec.DecodeError, RecursionError) as error:
            trailing = _TRAILING_TEXT.search(str(error))
        end = end + int(trailing[1]) if trailing else len(text)
        yield end


@cache
def _required_fields(kind: type[Struct]) -> set[str]:
    return {field.name for field in msgspec.structs.fields(kind) if field.required}


@cache
def _row_decoder(kind: type[Struct], field: str) -> msgspec.json.Decoder[Any]:
    declared = get_type_hints(kind)[field]
    [listed] = (form for form in (declared, *get_args(declared)) if get_origin(form) is list)
    return msgspec.json.Decoder(get_args(listed)[0])


def _vector_bytes(limits: Settings) -> int:
    return _BYTES_PER_NUMBER * limits.max_dimension + LONG_BYTES


def _too_long(place: str, other_limit: str, limits: Settings) -> Invalid:
    return Invalid(
        f"{place} is too long: a vector has a limit of {limits.max_dimension} values, "
        f"a sparse one {MOST_NONZEROS}, and {other_limit} bytes"
    )
