"""Between the ids of points, which are unsigned integers or UUIDs, and those of rows.

An integer is stored as its decimal text, and a UUID in lower case with hyphens. A row that was
written on the native port may have any text as its id, which is shown and accepted as it is.
"""

import re
from collections.abc import Iterable
from uuid import UUID

from nearkin.errors import Invalid

PointId = int | str

_INTEGERS = range(2**64)
_HYPHENATED = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_UUID = re.compile(rf"{_HYPHENATED}|[0-9a-f]{{32}}|urn:uuid:{_HYPHENATED}|\{{{_HYPHENATED}\}}")


def stored_id(sent: PointId) -> str:
    """The id of the row that a request names."""
    if isinstance(sent, str):
        return str(UUID(lower)) if _UUID.fullmatch(lower := sent.lower()) else sent
    if sent not in _INTEGERS:
        raise _not_an_id(sent)
    return str(sent)


def stored_ids(sent: Iterable[PointId]) -> list[str]:
    """The ids that a request's list may mean, each once.

    The native port stores a UUID as it was spelt, so that spelling counts too.
    """
    return list(dict.fromkeys(form for one in sent for form in (stored_id(one), str(one))))


def new_id(sent: PointId) -> str:
    """The id of a row that is being written."""
    if isinstance(sent, str) and not _UUID.fullmatch(sent.lower()):
        raise _not_an_id(sent)
    return stored_id(sent)


def shown_id(stored: str) -> PointId:
    """A row's id as a point's. It is called for every hit, and so uses no regex."""
    is_decimal = stored.isdigit() and stored.isascii() and (stored[0] != "0" or stored == "0")
    if is_decimal and (len(stored) < 20 or (len(stored) == 20 and int(stored) in _INTEGERS)):
        return int(stored)
    return stored


def _not_an_id(sent: PointId) -> Invalid:
    return Invalid(
        f"{str(sent)[:100]} is not a valid point ID; send an unsigned 64-bit integer or a UUID"
    )
