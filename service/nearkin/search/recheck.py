"""Decides one condition on one document, for the rows that postings leave in doubt."""

import operator
from collections.abc import Callable, Hashable
from typing import Any

from nearkin._native import instant_key
from nearkin.documents import MISSING, Document, reach
from nearkin.search.filters import (
    AllOf,
    AnyOf,
    AtLeast,
    Condition,
    Exists,
    Node,
    Not,
    OneOf,
    OtherThan,
    Some,
    StartsWith,
    Within,
)
from nearkin.search.strict import values_at

_COMPARE = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def holds_strictly(node: Node, document: Document) -> bool:
    """Requires a strict condition, or a combination of them."""
    if isinstance(node, Some):
        return any(map(node.test.accepts, values_at(document, node.steps)))
    if isinstance(node, Within):
        objects = (value for value in values_at(document, node.steps) if type(value) is dict)
        return any(holds_strictly(node.part, inner) for inner in objects)
    if isinstance(node, Not):
        return not holds_strictly(node.part, document)
    assert isinstance(node, AllOf | AnyOf | AtLeast)
    verdicts = (holds_strictly(part, document) for part in node.parts)
    if isinstance(node, AtLeast):
        return sum(verdicts) >= node.count
    return all(verdicts) if isinstance(node, AllOf) else any(verdicts)


def predicate(condition: Condition) -> Callable[[Document], bool]:
    """As MongoDB would decide it, but for dotted names and times."""
    steps, accepts = condition.path.split("."), _acceptor(condition)
    return lambda document: any(map(accepts, reach(document, steps)))


def _acceptor(condition: Condition) -> Callable[[Any], bool]:
    if isinstance(condition, Exists):
        return lambda value: value is not MISSING
    if isinstance(condition, OneOf):
        wanted = set(map(_identity, condition.values))
        return lambda value: _identity(None if value is MISSING else value) in wanted
    if isinstance(condition, OtherThan):
        known = set(map(_identity, condition.values))
        return lambda value: isinstance(value, str | int | float) and _identity(value) not in known
    if isinstance(condition, StartsWith):
        return lambda value: isinstance(value, str) and value.startswith(condition.prefix)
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
