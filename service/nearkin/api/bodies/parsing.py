"""From a body's bytes to its struct. A long body is parsed a row at a time."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import msgspec

from nearkin.api.bodies.malformed import describe_bad_value
from nearkin.api.bodies.outline import outline_rows
from nearkin.api.bodies.repeats import refuse_repeated_fields
from nearkin.errors import Invalid
from nearkin.settings import Settings

T = TypeVar("T")
S = TypeVar("S", bound=msgspec.Struct)
Text = bytes | memoryview | msgspec.Raw

_LONG_BYTES = 2**20
# Generous allowances, for indented JSON with every character escaped.
_BYTES_PER_NUMBER, _BYTES_PER_METADATA_BYTE = 64, 8

_fields_decoder = msgspec.json.Decoder(dict[str, msgspec.Raw])
_NO_ROWS = re.compile(rb"\[\s*+\]")
_NULL = msgspec.Raw(b"null")


def decode_body(body: bytes, kind: type[S], limits: Settings) -> S:
    body = body.removeprefix(BOM_UTF8) or b"{}"
    if len(body) > _LONG_BYTES:
        return _decode_long(body, kind, limits)
    try:
        asked = msgspec.json.decode(body, type=kind)
    except (ValueError, msgspec.DecodeError, RecursionError):  # only such bodies are read again
        asked = parse(partial(_decode_leniently, kind), body, "")
    refuse_repeated_fields(body, asked, "the body")
    return asked


def parse(decode: Callable[[Text], T], text: Text, place: str) -> T:
    """`place` is where in the body the text stands, such as "items[3]"; "" for the whole."""
    try:
        return decode(text)
    except msgspec.ValidationError as error:
        problem, at, path = str(error).partition(" - at `$")
        where = f"{place}{path if at else '`'}".removeprefix(".")
        raise Invalid(f"{problem} - at `{where}" if at or place else problem) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        problem = f"{place or 'the body'} is not valid JSON in UTF-8: {error}"
        raise Invalid(describe_bad_value(bytes(text), place) or problem) from None
    except RecursionError:
        raise Invalid(f"{place or 'the body'} is nested too deeply") from None


def too_many_rows(count: object, limits: Settings) -> Invalid:
    return Invalid(
        f"the request has {count} rows, over the limit of {limits.max_batch_rows}; "
        "send them in batches"
    )


def _decode_leniently(kind: type[S], body: Text) -> S:
    """An optional field that is null takes its default, as many clients send what is unset."""
    fields = msgspec.structs.fields(kind)
    optional = {field.name for field in fields if not field.required}
    sent = _fields_decoder.decode(body)
    if unknown := next((name for name in sent if name not in kind.__struct_fields__), None):
        known = ", ".join(sorted(kind.__struct_fields__))
        raise Invalid(f"unknown field `{unknown[:200]}`; this route takes {known}")
    kept = {name: raw for name, raw in sent.items() if raw != _NULL or name not in optional}
    return msgspec.json.decode(msgspec.json.encode(kept), type=kind)


def _decode_long(body: bytes, kind: type[S], limits: Settings) -> S:
    vector_bytes = _BYTES_PER_NUMBER * limits.max_dimension + _LONG_BYTES
    row_bytes = vector_bytes + _BYTES_PER_METADATA_BYTE * limits.max_metadata_bytes
    other_bytes = vector_bytes + limits.max_filter_bytes
    view, rows = memoryview(body), []
    outline = outline_rows(body, limits.max_batch_rows, max(row_bytes, other_bytes))
    field, cuts = outline or ("", [len(body) - 1, len(body)])
    if len(cuts) - 1 > limits.max_batch_rows:
        raise too_many_rows(f"at least {len(cuts) - 1}", limits)
    if field in kind.__struct_fields__ and not _NO_ROWS.match(body, cuts[0]):
        decode = _row_decoder(kind, field).decode
        for row, (before, end) in enumerate(pairwise(cuts)):
            text, place = view[before + 1 : end], f"{field}[{row}]"
            if len(text) > row_bytes:
                raise _too_long(text, place, f"metadata {limits.max_metadata_bytes} bytes", limits)
            rows.append(parse(decode, text, place))
            if field == "items":  # the other rows are not objects
                refuse_repeated_fields(bytes(text), rows[-1], place)
    head, tail = view[: cuts[0] + 1], view[cuts[-1] :]
    if len(head) + len(tail) > other_bytes:
        rest = b"".join([head[:_LONG_BYTES], tail[:_LONG_BYTES]])
        raise _too_long(rest, "", f"a filter {limits.max_filter_bytes} bytes", limits)
    rest = b"".join([head, tail])
    asked = parse(partial(_decode_leniently, kind), rest, "")
    refuse_repeated_fields(rest, asked, "the body")
    if rows:
        setattr(asked, field, rows)
    return asked


@cache
def _row_decoder(kind: type[msgspec.Struct], field: str) -> msgspec.json.Decoder[Any]:
    declared = get_type_hints(kind)[field]
    [listed] = (form for form in (declared, *get_args(declared)) if get_origin(form) is list)
    return msgspec.json.Decoder(get_args(listed)[0])


def _too_long(text: Text, place: str, other_limit: str, limits: Settings) -> Invalid:
    """Unless it only seems so, because it is not JSON, or has a stray quote or bracket."""
    start = bytes(memoryview(text)[:_LONG_BYTES])
    try:
        parse(
            msgspec.json.Decoder(msgspec.Raw).decode, start[: start.rfind(b",") + 1] or start, place
        )
    except Invalid as error:
        if not str(error).endswith("truncated"):
            return error
    return Invalid(
        f"{place or 'the body, apart from its rows,'} is too long: a vector has a limit of "
        f"{limits.max_dimension} values, and {other_limit}"
    )
