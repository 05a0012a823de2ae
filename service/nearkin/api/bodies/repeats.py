"""Refuses a body in which a field stands twice, since the parser would keep only the last.

This covers the fields of a body and of its items. Metadata and filters are checked where they are
decoded. Reading a body again takes as long as reading it did, so a quick test spares most of them.
"""

from typing import Any

import msgspec

from nearkin.api.bodies import wire
from nearkin.documents import repeated_key

_ITEMS, _BODIES_WITH_ITEMS = {wire.NewItem, wire.Patch}, {wire.Upsert, wire.Update}
_MOST_QUOTES = 128  # for the quick test of a body without items

_rows_decoder = msgspec.json.Decoder(list[msgspec.Raw])


def refuse_repeated_fields(text: bytes, decoded: Any, place: str) -> None:
    """`decoded` is what the text, a body or one of its rows, has been decoded to."""
    kind = type(decoded)
    if kind in _ITEMS:
        if text.count(b":") > _least_colons(decoded):
            _read_fields(text, place)
    elif kind in _BODIES_WITH_ITEMS:
        if text.count(b":") > 1 + sum(map(_least_colons, decoded.items)):
            rows = _rows_decoder.decode(_read_fields(text, place)["items"])
            for number, (row, item) in enumerate(zip(rows, decoded.items, strict=True)):
                refuse_repeated_fields(bytes(row), item, f"items[{number}]")
    elif not _has_distinct_strings(text):
        _read_fields(text, place)


def _least_colons(item: wire.NewItem | wire.Patch) -> int:
    """Each field brings a colon, so a text with no more than these repeats none."""
    fields = len(item.__struct_fields__) - (not item.metadata)
    return fields + bytes(item.metadata).count(b":")


def _has_distinct_strings(text: bytes) -> bool:
    """False also where that cannot be told quickly."""
    parts = text.split(b'"', _MOST_QUOTES)
    strings = parts[1::2]
    return len(parts) <= _MOST_QUOTES and b"\\" not in text and len(set(strings)) == len(strings)


class _Name(str):
    """A type of key that msgspec does not know, so that it shows each one to a hook."""


def _read_fields(text: bytes, place: str) -> dict[Any, msgspec.Raw]:
    seen: set[str] = set()

    def note(_: type, name: str) -> _Name:
        if name in seen:
            raise repeated_key(name, place)
        seen.add(name)
        return _Name(name)

    return msgspec.json.decode(text, type=dict[_Name, msgspec.Raw], dec_hook=note)
