"""Refuses JSON in which a key stands twice in one object, since decoders keep only the last."""

import json
import re
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from nearkin.errors import Invalid

_ESCAPED_COLON = re.compile(rb"\\u003[aA]")


def repeated_key(key: str, where: str) -> Invalid:
    return Invalid(f"{where}: {key[:200]!r} stands twice in one object, and only one would count")


def checked_object(where: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` for Python's decoder."""
    fields = {}
    for key, value in pairs:
        if key in fields:
            raise repeated_key(key, where)
        fields[key] = value
    return fields


def refuse_repeated_keys(text: bytes, where: str, decoded: Any = None) -> None:
    """At any depth of a JSON text. Faults of syntax are left to whoever decodes it.

    Given what msgspec decoded it to, most texts need not be read again: each key that was dropped
    took a colon with it.
    """
    colons = msgspec.json.encode(decoded).count(b":")
    if text.count(b":") == colons and not _ESCAPED_COLON.search(text):
        return
    try:
        with suppress(ValueError):
            json.loads(text, object_pairs_hook=partial(checked_object, where))
    except RecursionError:
        raise Invalid(f"{where} is nested too deeply") from None
