"""Decides one condition on one document, for the rows that postings leave in doubt."""

import operator
from collections.abc import Callable, Hashable
from typing import Any

from nearkin._native import instant_key
from nearkin.documents import MISSING, Document, reach
from nearkin.search.filters import (
    ELEMENT,
    AllOf,
    AnyOf,
    AtLeast,
    Condition,
    Exists,
    HasElement,
    HasSize,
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


def predicate(node: Node) -> Callable[[Document], bool]:
    """The node as a test of one row's metadata. It must not ask for words or for a vector."""
    if isinstance(node, Condition):
        steps, accepts = node.path.split("."), _acceptor(node)
        opens_last = not isinstance(node, HasSize | HasElement)
        return lambda document: any(map(accepts, reach(document, steps, opens_last)))
    if isinstance(node, Some):
        return lambda document: any(map(node.test.accepts, values_at(document, node.steps)))
    if isinstance(node, Within):
        inner = predicate(node.part)
        return lambda document: _any_object(inner, values_at(document, node.steps))
    if isinstance(node, Not):
        denied = predicate(node.part)
        return lambda document: not denied(document)
    assert isinstance(node, AllOf | AnyOf | AtLeast)
    parts = list(map(predicate, node.parts))
    if isinstance(node, AtLeast):
        return lambda document: sum(holds(document) for holds in parts) >= node.count
    join = all if isinstance(node, AllOf) else any
    return lambda document: join(holds(document) for holds in parts)


def _any_object(holds: Callable[[Document], bool], values: list[Any]) -> bool:
    return any(holds(value) for value in values if type(value) is dict)


def _acceptor(condition: Condition) -> Callable[[Any], bool]:
    """The condition as a test of one value. It agrees with MongoDB, except about times."""
    if isinstance(condition, HasSize):
        return lambda value: type(value) is list and len(value) == condition.size
    if isinstance(condition, HasElement):
        holds = predicate(condition.part)
        if condition.is_object:
            return lambda value: type(value) is list and _any_object(holds, value)
        return lambda value: (
            type(value) is list
            and any(holds({ELEMENT: element}) for element in value if type(element) is not list)
        )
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
