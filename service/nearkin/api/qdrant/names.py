"""Between Qdrant's names, of collections, aliases and vectors, and the engine's.

Qdrant allows more characters. A name that the engine allows is stored as it is, and any other is
escaped: `my docs` is stored as `q--my_20docs`.
"""

import re
from hashlib import blake2b
from urllib.parse import unquote

from nearkin.catalogue.indexes import NAME
from nearkin.errors import Invalid

_MARK = "q--"
_ESCAPED = re.compile(r"[^A-Za-z0-9.-]+")
_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f]')
_LONGEST_NAME = 255
_KEPT_OF_A_LONG_NAME = 80


def stored_name(name: str) -> str:
    """The engine's name for one of Qdrant's. The unnamed vector's stays empty.

    One that is too long once escaped is cut short, and ends in a hash of the whole.
    """
    if not name or NAME.fullmatch(name):
        return name
    escaped = _MARK + _ESCAPED.sub(lambda found: "_" + found[0].encode().hex("_"), name)
    if NAME.fullmatch(escaped):
        return escaped
    return f"{escaped[:_KEPT_OF_A_LONG_NAME]}__{blake2b(name.encode(), digest_size=16).hexdigest()}"


def shown_name(stored: str) -> str:
    """The inverse of `stored_name`, except that a name which had to be cut short stays so."""
    if not stored.startswith(_MARK):
        return stored
    name = unquote(stored.removeprefix(_MARK).replace("_", "%"))
    return name if stored_name(name) == stored else stored


def new_name(name: str, what: str, may_be_cut: bool = False) -> str:
    """The stored name of something that is being created.

    With `may_be_cut`, the caller must save the full name if `shown_name` does not give it back.
    """
    if not 0 < len(name) <= _LONGEST_NAME:
        raise Invalid(f"the name of {what} takes 1 to {_LONGEST_NAME} characters")
    if found := _FORBIDDEN.search(name):
        raise Invalid(f"the name of {what} cannot contain {found[0]!r}")
    if not may_be_cut and shown_name(stored_name(name)) != name:
        raise Invalid(f"the name of {what} must fit in 128 characters once escaped; shorten it")
    return stored_name(name)
