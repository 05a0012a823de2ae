"""The rules of filters, written plainly, with no code in common with the service.

They are MongoDB's, but for names with dots, times with zones, $prefix and $id. Apart from those,
`python -m tests.filters.mongodb_check` holds this against a real MongoDB.
"""

import re
from fractions import Fraction

import numpy as np

ABSENT = object()


def matches(document, query, row_id=None):
    return all(clause_holds(document, key, operand, row_id) for key, operand in query.items())


def clause_holds(document, key, operand, row_id):
    if key == "$and":
        return all(matches(document, part, row_id) for part in operand)
    if key == "$or":
        return any(matches(document, part, row_id) for part in operand)
    if key == "$not":
        return not matches(document, operand, row_id)
    has_operators = isinstance(operand, dict) and any(name[:1] == "$" for name in operand)
    operators = operand if has_operators else {"$eq": operand}
    if key == "$id":
        return operators_hold([str(row_id)], with_integers_as_text(operators))
    return operators_hold(values_at(document, key.split(".")), operators)


def with_integers_as_text(operand):
    if isinstance(operand, dict):
        return {n: v if n == "$exists" else with_integers_as_text(v) for n, v in operand.items()}
    return list(map(with_integers_as_text, operand)) if isinstance(operand, list) else str(operand)


def operators_hold(found, operators):
    return all(operator_holds(found, name, operand) for name, operand in operators.items())


def operator_holds(found, name, operand):
    if name == "$eq":
        return any(equal(None if value is ABSENT else value, operand) for value in found)
    if name == "$in":
        return any(operator_holds(found, "$eq", choice) for choice in operand)
    if name == "$all":
        return bool(operand) and all(operator_holds(found, "$eq", one) for one in operand)
    if name == "$prefix":
        return any(isinstance(value, str) and value[: len(operand)] == operand for value in found)
    if name in ("$ne", "$nin"):
        return not operator_holds(found, {"$ne": "$eq", "$nin": "$in"}[name], operand)
    if name == "$exists":
        return has_a_value(found) == operand
    if name == "$not":
        return not operators_hold(found, operand)
    signs = {"$gt": [1], "$gte": [0, 1], "$lt": [-1], "$lte": [-1, 0]}[name]
    if instant(operand) is not None:
        found, operand = map(instant, found), instant(operand)
    return any(order(value, operand) in signs for value in found)


def instant(value):
    """Of an RFC 3339 time with a zone: the minute in UTC, and the seconds into it. Else None."""
    shape = r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d):(\d\d(\.\d+)?)(Z|[+-]\d\d:\d\d)"
    if not (isinstance(value, str) and value.isascii()):
        return None
    if not (parts := re.fullmatch(shape, value.upper())):
        return None
    zone, seconds = parts[5].replace("Z", "+00:00"), Fraction(parts[3])
    try:
        minute = np.datetime64(f"{parts[1]}T{parts[2]}")
        offset = np.datetime64(f"2000-01-01T{zone[1:]}") - np.datetime64("2000-01-01T00:00")
    except ValueError:
        return None
    in_utc = minute - offset if zone[0] == "+" else minute + offset
    return (int(in_utc.astype(int)), seconds) if seconds < 61 else None


def is_number(value):
    return isinstance(value, int | float) and not isinstance(value, bool)


def order(left, right):
    """-1, 0 or 1; None for values of different types, which never compare."""
    if type(left) is not type(right) and not (is_number(left) and is_number(right)):
        return None
    if isinstance(left, str):
        left, right = left.encode(), right.encode()
    return (left > right) - (left < right)


def equal(left, right):
    if isinstance(left, dict) and isinstance(right, dict):
        return list(left) == list(right) and equal(list(left.values()), list(right.values()))
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(equal, left, right))
    if left is None or right is None:
        return left is right
    return order(left, right) == 0


def values_at(fields, steps):
    """The values that a condition on this path is tried on."""
    readings = [
        values_from(value, steps[len(name.split(".")) :])
        for name, value in fields.items()
        if name.split(".") == steps[: len(name.split("."))]
    ]
    if not readings:
        return [ABSENT]
    if any(map(has_a_value, readings)):  # then the field is not missing, whatever the others say
        readings = filter(has_a_value, readings)
    return [value for reading in readings for value in reading]


def has_a_value(found):
    return any(value is not ABSENT for value in found)


def values_from(value, rest):
    if not rest:
        return [value, *value] if isinstance(value, list) else [value]
    if isinstance(value, dict):
        return values_at(value, rest)
    return values_within(value, rest) if isinstance(value, list) else [ABSENT]


def values_within(elements, steps):
    """In a list, a step names a field of each object, and also a position."""
    found = [v for one in elements if isinstance(one, dict) for v in values_at(one, steps)]
    chosen = {str(position): one for position, one in enumerate(elements)}.get(steps[0], ABSENT)
    if chosen is not ABSENT and len(steps) == 1:
        found.append(chosen)
    elif isinstance(chosen, dict):
        found += values_at(chosen, steps[1:])
    elif isinstance(chosen, list):
        found += values_within(chosen, steps[1:])
    return found
