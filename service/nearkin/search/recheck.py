"""Decides one condition on one document, as MongoDB would but for dotted names and times."""

import operator
from collections.abc import Callable, Hashable, Iterator
from itertools import accumulate
from typing import Any

from nearkin.documents import Document
from nearkin.search.filters import Condition, Exists, OneOf, OtherThan
from nearkin.times import instant_key

_MISSING = object()
_COMPARE = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def predicate(condition: Condition) -> Callable[[Document], bool]:
    steps, accepts = condition.path.split("."), _acceptor(condition)
    return lambda document: any(map(accepts, reach(document, steps)))


def _acceptor(condition: Condition) -> Callable[[Any], bool]:
    if isinstance(condition, Exists):
        return lambda value: value is not _MISSING
    if isinstance(condition, OneOf):
        wanted = set(map(_identity, condition.values))
        return lambda value: _identity(None if value is _MISSING else value) in wanted
    if isinstance(condition, OtherThan):
        known = set(map(_identity, condition.values))
        return lambda value: isinstance(value, str | int | float) and _identity(value) not in known
    compare, bound = _COMPARE[condition.operator], condition.value
    if instant := condition.instant:

        def compares_as_time(value: Any) -> bool:
            key = instant_key(value) if isinstance(value, str) else None
            return key is not None and compare(key, instant)

        return compares_as_time
    return lambda value: _kind(value) is _kind(bound) and compare(value, bound)


def _kind(value: Any) -> type:
    return float if type(value) is int else type(value)


def _identity(value: Any) -> Hashable:
    """Equal for equal values: 1 is 1.0 but not true, and an object's fields count in order."""
    if isinstance(value, dict):
        return dict, tuple((name, _identity(inner)) for name, inner in value.items())
    if isinstance(value, list):
        return list, tuple(map(_identity, value))
    return _kind(value), value


def reach(value: Any, steps: list[str]) -> Iterator[Any]:
    """Every value that the path leads to."""
    if not steps:
        yield value
        if isinstance(value, list):
            yield from value
    elif isinstance(value, dict):
        yield from _reach_fields(value, steps)
    elif isinstance(value, list):
        for place, element in enumerate(value):
            if isinstance(element, dict):
                yield from reach(element, steps)
            if str(place) != steps[0]:
                continue
            if len(steps) == 1:
                yield element
            elif isinstance(element, dict | list):
                yield from reach(element, steps[1:])
    else:
        yield _MISSING


def _reach_fields(fields: Document, steps: list[str]) -> list[Any]:
    """A name with dots takes several steps, so several fields may be on the path.

    Those that lead to no value count only if none does.
    """
    branches = [
        list(reach(fields[name], steps[taken:]))
        for taken, name in enumerate(accumulate(steps, "{}.{}".format), 1)
        if name in fields
    ]
    if not branches:
        return [_MISSING]
    fruitful = [branch for branch in branches if any(value is not _MISSING for value in branch)]
    return [value for branch in fruitful or branches for value in branch]
