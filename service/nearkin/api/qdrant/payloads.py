"""Qdrant's edits of a payload. Each changes the payload that it is given, and returns it."""

from typing import Any

from nearkin.documents import Document
from nearkin.search.strict import EACH, Steps, values_at


def set_payload(payload: Document, path: Steps, fields: Document) -> Document:
    """Sets fields of the objects at the path. Each is replaced whole, or removed by null."""
    edited: Document = _with_fields(payload, path, fields)
    return edited


def _with_fields(value: Any, path: Steps, fields: Document) -> Any:
    """The value with the fields set. One of a type that the path does not expect is emptied."""
    if path and not isinstance(path[0], str):
        return [
            _with_fields(element, path[1:], fields) if path[0] in (EACH, place) else element
            for place, element in enumerate(value if isinstance(value, list) else [])
        ]
    value = value if isinstance(value, dict) else {}
    if path:
        value[path[0]] = _with_fields(value.get(path[0]), path[1:], fields)
        return value
    for name, field in fields.items():
        if field is None:
            value.pop(name, None)
        else:
            value[name] = field
    return value


def without(payload: Document, paths: list[Steps]) -> Document:
    """Removes the fields at the paths.

    A path that ends in `[]` empties its list, and one that ends in a position removes nothing.
    """
    for path in paths:
        for holder in values_at(payload, path[:-1]):
            if isinstance(holder, dict) and isinstance(path[-1], str):
                holder.pop(path[-1], None)
            elif isinstance(holder, list) and path[-1] is EACH:
                holder.clear()
    return payload
