"""Refuses a body or an item in which a field stands twice, since msgspec would keep only the last.

Metadata and filters are checked where they are decoded.
"""

import re
from typing import Any

import msgspec
from msgspec import Raw, Struct

from nearkin.api.bodies import wire
from nearkin.errors import Invalid
from nearkin.parsing import Text
from nearkin.repeated_keys import repeated_key

_NAME = re.compile(rb'"(\w++)"\s*+:')
_ESCAPED_LETTER = re.compile(rb"\\u00[3-7]")


class _Name(str):
    """A type of key that msgspec does not know, so that it shows each one to a hook."""


def read_fields(kind: type[Struct], place: str, text: Text) -> dict[str, Raw]:
    """An object's fields, still encoded. It stops at one that is repeated, or that `kind` lacks."""
    seen: set[str] = set()

    def check(_: type, name: str) -> _Name:
        if name not in kind.__struct_fields__:
            known = ", ".join(sorted(kind.__struct_fields__))
            raise Invalid(f"unknown field `{name[:200]}`; this route takes {known}")
        if name in seen:
            raise repeated_key(name, place)
        seen.add(name)
        return _Name(name)

    fields = msgspec.json.decode(text, type=dict[_Name, Raw], dec_hook=check)
    return {str(name): raw for name, raw in fields.items()}


def may_repeat_a_field(text: bytes, decoded: Any) -> bool:
    """A quick test that spares most texts a second reading. `decoded` is the text's struct."""
    kind = type(decoded)
    if kind is wire.Search:
        rest = len(text) - len(decoded.vector)
        if 2 * rest < len(text):  # wherever the vector starts, it covers all that is dropped
            text = text[:rest] + text[-rest:]
        strings = text.split(b'"')[1::2]  # keys and values alike, if nothing is escaped
        if not text.count(b"\\") and len(set(strings)) == len(strings):
            return False  # the patterns below would add 2% to a small search
    elif kind in (wire.NewItem, wire.Patch):
        return text.count(b":") > _least_colons(decoded)
    elif kind in (wire.Upsert, wire.Update) and decoded.items is not None:
        around = 1 + (decoded.namespace is not None)
        if kind is wire.Upsert and decoded.delete:
            around += 2 + bytes(decoded.delete.filter).count(b":")
        return text.count(b":") > around + sum(map(_least_colons, decoded.items))
    names = _NAME.findall(text)
    return len(set(names)) < len(names) or bool(_ESCAPED_LETTER.search(text))


def _least_colons(item: wire.NewItem | wire.Patch) -> int:
    """The fewest colons that the item's text can have. A repeated field would add one."""
    colons = 1 + bool(item.metadata) + bytes(item.metadata).count(b":")
    if isinstance(item, wire.NewItem):
        colons += bool(item.vector) + (1 + bytes(item.vectors).count(b":") if item.vectors else 0)
    return colons
