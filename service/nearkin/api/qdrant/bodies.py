"""Decodes the bodies of the Qdrant port, and refuses by name what Nearkin lacks."""

from codecs import BOM_UTF8
from collections.abc import Callable
from functools import cache
from types import GenericAlias
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from nearkin.api.bodies.structs import LONG_BYTES, row_texts
from nearkin.errors import Invalid, TooLarge
from nearkin.indexes.checks import check_row_count
from nearkin.indexes.decoding import Json, is_absent
from nearkin.parsing import parse
from nearkin.settings import Settings

T = TypeVar("T")

# One call of a decoder holds the GIL, and its result may take thirty times the JSON's memory.
_MOST_DECODED_BYTES = 2**24

_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(msgspec.json.Decoder)


class Shape(Struct, kw_only=True, gc=False):
    """Part of a request. As in Qdrant, unknown fields are passed over, and null means left out."""


class WithoutShardKey(Shape, kw_only=True):
    """A request that may name a shard key, which is refused."""

    shard_key: Any = None

    def __post_init__(self) -> None:
        if self.shard_key is not None:
            raise unsupported("shard_key", "keep tenants apart by a payload field or a namespace")


def unsupported(what: str, remedy: str = "") -> Invalid:
    return Invalid(f"Nearkin does not support {what}" + (f"; {remedy}" if remedy else ""))


def raw() -> Any:
    """The default of a field that stays encoded. `is_absent` tells if it was null or left out."""
    return msgspec.field(default_factory=Raw)


def decode(text: Json, kind: type[T], place: str = "") -> T:
    """Decodes a body, or the part of one at `place`. For one with points, use `decode_lazily`."""
    if len(text) > _MOST_DECODED_BYTES:
        raise TooLarge(f"{place or 'the body'} is over the limit of {_MOST_DECODED_BYTES} bytes")
    return decode_lazily(text, kind, place)


def decode_lazily(text: Json, kind: type[T], place: str = "") -> T:
    """Decodes JSON of any length. Requires that each field of `kind` that may be long is `Raw`."""
    if isinstance(text, bytes):
        text = text.removeprefix(BOM_UTF8) or b"{}"
    decoded: T = parse(_decoder(kind).decode, text, place)
    return decoded


def decode_each(text: Json, kind: type[T], place: str, limits: Settings) -> list[T]:
    """Decodes a required list, within the limit on rows. A long one is counted first."""
    if is_absent(text):
        raise Invalid(f"{place} is missing")
    if len(text) > LONG_BYTES and first_byte(text) == b"[":
        rows = row_texts(memoryview(text), place, limits)
        return [parse(_decoder(kind).decode, row, where) for where, row in rows]
    listed: list[T] = parse(_decoder(GenericAlias(list, kind)).decode, text, place)
    check_row_count(len(listed), limits)
    return listed


def first_byte(text: Json) -> bytes:
    """The first byte of a value that is still encoded, which tells its type."""
    return bytes(memoryview(text)[:1])
