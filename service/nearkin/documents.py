"""JSON documents as metadata: checking, patching, and choosing or reaching fields."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import msgspec

from nearkin.errors import Invalid
from nearkin.settings import Settings

Document = dict[str, Any]
MISSING = object()  # what a path leads to where there is no value
_LARGEST_INTEGER = 10**308


def check_document(value: Any, where: str, most_depth: int) -> None:
    level = [value]
    for _ in range(most_depth + 1):
        below: list[Any] = []
        for item in level:
            kind = type(item)
            if kind is dict:
                below += item.values()
            elif kind is list:
                below += item
            elif kind is int and abs(item) > _LARGEST_INTEGER:
                raise Invalid(f"{where} has an integer beyond 1e308; send it as a string")
        if not below:
            return
        level = below
    raise Invalid(f"{where} is nested deeper than the limit of {most_depth} levels")


def encode_metadata(document: Document | None, where: str, limits: Settings) -> bytes:
    """Metadata as it is stored: compact JSON, or no bytes at all."""
    if not document:
        return b""
    check_document(document, where, limits.max_metadata_depth)
    encoded = msgspec.json.encode(document)
    if len(encoded) > limits.max_metadata_bytes:
        raise Invalid(
            f"{where} is {len(encoded)} bytes, over the limit of {limits.max_metadata_bytes}"
        )
    return encoded


def decode_metadata(stored: bytes) -> Document:
    document: Document = msgspec.json.decode(stored) if stored else {}
    return document


def merge_patch(target: Any, patch: Document) -> Document:
    """RFC 7396: objects merge, null removes a field, and anything else replaces it.

    Changes the target, since a copy would make many patches to one row take quadratic time.
    """
    merged = target if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = (
                merge_patch(merged.get(name), value) if isinstance(value, dict) else value
            )
    return merged


def choose_fields(document: Document, paths: Sequence[str]) -> Document:
    """Keeps the fields at these dotted paths, which reach through objects and lists of objects.

    As in a filter, a path also reaches a field whose own name has those dots.
    """
    chosen: Document = {}
    for name, value in document.items():
        if name in paths:
            chosen[name] = value
        elif inner := [path[len(name) + 1 :] for path in paths if path.startswith(f"{name}.")]:
            if isinstance(value, dict):
                chosen[name] = choose_fields(value, inner)
            elif isinstance(value, list):
                chosen[name] = [choose_fields(v, inner) for v in value if isinstance(v, dict)]
    return chosen


def reach(value: Any, steps: list[str], opens_last: bool = True) -> Iterator[Any]:
    """Every value that the path leads to; and the elements of each, if it `opens_last`."""
    if not steps:
        yield value
        if opens_last and isinstance(value, list):
            yield from value
    elif isinstance(value, dict):
        yield from _reach_fields(value, steps, opens_last)
    elif isinstance(value, list):
        for place, element in enumerate(value):
            if isinstance(element, dict):
                yield from reach(element, steps, opens_last)
            if str(place) != steps[0]:
                continue
            if len(steps) == 1:
                yield element
            elif isinstance(element, dict | list):
                yield from reach(element, steps[1:], opens_last)
    else:
        yield MISSING


def _reach_fields(fields: Document, steps: list[str], opens_last: bool) -> list[Any]:
    """A name with dots takes several steps, so several fields may be on the path.

    Those that lead to no value count only if none does.
    """
    branches = [
        list(reach(fields[name], steps[taken:], opens_last))
        for taken, name in enumerate(accumulate(steps, "{}.{}".format), 1)
        if name in fields
    ]
    if not branches:
        return [MISSING]
    fruitful = [branch for branch in branches if any(value is not MISSING for value in branch)]
    return [value for branch in fruitful or branches for value in branch]
