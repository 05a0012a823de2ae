"""Cursors: where a page ended, as text that says nothing of where rows are stored."""

import base64
from hashlib import blake2b

from nearkin.errors import Invalid
from nearkin.indexes.ordering import ByField, Order, Place

_MARK = b"after:"
_LENGTH_BYTES = 4


def cursor_after(last: bytes, mark: bytes = _MARK) -> str:
    return base64.urlsafe_b64encode(mark + last).decode()


def last_in(cursor: str, mark: bytes = _MARK) -> bytes:
    try:
        last = base64.urlsafe_b64decode(cursor).removeprefix(mark)
        if cursor_after(last, mark) == cursor:
            return last
    except ValueError:
        pass
    raise Invalid(
        "cursor is not one that a page in this order returned; leave it out to start from the top"
    )


def cursor_at(place: Place, order: Order) -> str:
    if not isinstance(order, ByField):
        return cursor_after(place.id)
    length = len(place.key).to_bytes(_LENGTH_BYTES)
    return cursor_after(length + place.key + place.id, _mark_of(order))


def place_in(cursor: str, order: Order) -> Place:
    if not isinstance(order, ByField):
        return order.place(b"", last_in(cursor))
    last = last_in(cursor, _mark_of(order))
    end = _LENGTH_BYTES + int.from_bytes(last[:_LENGTH_BYTES])
    return order.place(last[_LENGTH_BYTES:end], last[end:])


def _mark_of(order: ByField) -> bytes:
    """A prefix that ties a cursor to its order, since in another order it would skip rows."""
    return (
        b"by:" + blake2b(bytes([order.is_descending]) + order.path.encode(), digest_size=6).digest()
    )
