"""What a segment's postings can tell of a strict condition, and for which rows they cannot."""

from functools import lru_cache
from typing import NamedTuple

from nearkin._native import STRING_PREFIX_BYTES
from nearkin._native import Filter as Native
from nearkin.search.strict import (
    EACH,
    Among,
    Between,
    Counts,
    OfType,
    Outside,
    Starts,
    Steps,
    Test,
    TypeName,
)
from nearkin.storage.segments.postings import (
    BOOLEAN,
    FLOAT,
    IRREGULAR,
    LIST,
    LOOSE_TIME,
    NULL,
    NUMBER,
    OBJECT,
    STRING,
    TIME,
    path_key,
)

_PRESENT = (BOOLEAN, NUMBER, STRING, OBJECT)
_TAGS: dict[TypeName, bytes] = {
    "NoneType": NULL,
    "bool": BOOLEAN,
    "int": NUMBER,
    "float": FLOAT,
    "str": STRING,
    "list": IRREGULAR,
    "dict": OBJECT,
}


class Reading(NamedTuple):
    """Every match is in `found`, unless it has a term that starts as one of `doubts` does.

    If it `is_exact`, then `found` has no other rows either, apart from those in doubt.
    """

    found: Native
    is_exact: bool
    doubts: tuple[bytes, ...] = ()


class _Route(NamedTuple):
    key: bytes
    lists: tuple[bytes, ...]  # the terms of the lists that the path enters
    is_exact: bool
    doubts: tuple[bytes, ...]


def read(steps: Steps, test: Test) -> Reading:
    route = _route(steps)
    found, is_exact, doubts = _read_at(route.key, test)
    if route.lists:
        found = Native.all_of([found, *map(rows_with, route.lists)])
    return Reading(found, is_exact and route.is_exact, doubts + route.doubts)


def rows_with(prefix: bytes) -> Native:
    """The rows that have a value of one type at a path, given the path's key and the type."""
    return Native.terms_between(prefix, b"", None)


def rows_with_start(key: bytes, text: bytes) -> Native:
    """The rows with a string that starts as the text does, as far as postings keep strings."""
    start = key + STRING + text[:STRING_PREFIX_BYTES]
    return Native.terms_between(key + STRING, start, start + b"\xff" * 64)


@lru_cache(maxsize=256)
def _route(steps: Steps) -> _Route:
    """Postings merge a list's elements, so they are exact only if the path enters one at most."""
    key, lists, doubts, is_exact = b"", [], [], True
    for step, before in zip(steps, (EACH, *steps), strict=False):
        if isinstance(step, str):
            if isinstance(before, str):  # postings would enter a list here, which the path does not
                doubts.append(key + LIST)
            doubts.append((key := path_key(step, key)) + IRREGULAR)
            is_exact &= "." not in step
        else:
            lists.append(key + LIST)
            is_exact &= step is EACH
    return _Route(key, tuple(lists), is_exact and len(lists) < 2, tuple(doubts))


def _read_at(key: bytes, test: Test) -> Reading:
    if isinstance(test, Among):
        is_inverse = type(test) is Outside
        found = Native.values_among(key, list(test.values), is_inverse)
        if is_inverse:
            found = Native.any_of([found, rows_with(key + OBJECT)])
        return Reading(found, True, (key + FLOAT,) if test.kind is int else ())
    if isinstance(test, Between):
        columns = [key + TIME, key + LOOSE_TIME] if test.is_of_times else [key + NUMBER]
        spans = [
            Native.terms_between(c, c + test.low, test.high and c + test.high) for c in columns
        ]
        return Reading(Native.any_of(spans), True)
    if isinstance(test, Starts):
        start = test.prefix.encode()
        return Reading(rows_with_start(key, start), len(start) <= STRING_PREFIX_BYTES)
    if isinstance(test, OfType):
        found = _with_any(key, *(_TAGS[name] for name in test.types))
        return Reading(found, True, (key + FLOAT,) if "int" in test.types else ())
    if isinstance(test, Counts):
        if (test.least, test.most) == (1, None):  # so no list's length matters
            return Reading(_with_any(key, *_PRESENT), True)
        tags = (NULL,) * test.allows(0) + _PRESENT * test.allows(1)
        return Reading(_with_any(key, *tags), True, (key + LIST,))
    return Reading(rows_with(key + STRING), False)


def _with_any(key: bytes, *tags: bytes) -> Native:
    return Native.any_of([rows_with(key + tag) for tag in tags])
