"""Checks the arguments of the LangChain store, which are often written for some other store."""

import math
from collections.abc import Collection, Iterable, Mapping
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from nearkin.client.options import Effort, Stages, refuse_unknown
from nearkin.errors import Invalid

T = TypeVar("T")

# The client's options, but for those whose results a document has no place for; and LangChain's.
SEARCH_OPTIONS = {
    *Effort.__annotations__,
    *Stages.__annotations__,
    "after",
    "max_distance",
    "include_metadata",
    "score_threshold",
    "fetch_k",
}


def refuse_arguments(given: Collection[str], known: Collection[str], method: str) -> None:
    """Refuses any that is not known, with the remedy if there is one."""
    if "lambda_mult" in given:
        raise Invalid(f"{method} takes no 'lambda_mult'; use search_type=\"mmr\"")
    refuse_unknown(given, known, method)


def check_count(count: object, name: str) -> None:
    if count is not None and not (isinstance(count, int | np.integer) and count >= 1):
        raise Invalid(f"{name} is {count!r}, but must be a whole number, and at least 1")


def checked_threshold(threshold: object) -> float | None:
    if threshold is None:
        return None
    if not isinstance(threshold, Real) or not math.isfinite(threshold):
        raise Invalid(f"score_threshold is {threshold!r}, but must be a finite number")
    return float(threshold)


def refuse_bare_lists(filter: object) -> None:
    """Refuses a filter that compares a field with a bare list.

    That means "any of these" in some stores, and "exactly this list" to the server.
    """
    if not isinstance(filter, Mapping):
        return
    for field, condition in filter.items():
        is_list = isinstance(condition, list | tuple | np.ndarray)
        if field in ("$and", "$or", "$not"):
            for part in condition if is_list else [condition]:
                refuse_bare_lists(part)
        elif is_list and not str(field).startswith("$"):
            raise Invalid(
                f'the filter has a list for {field!r}; write {{"$in": [...]}} for any of its '
                'values, or {"$eq": [...]} for the whole list'
            )


def as_list(values: Iterable[T], name: str) -> list[T]:
    if isinstance(values, str | bytes | Mapping):
        raise Invalid(f"{name} must be a list, not a {type(values).__name__}")
    return list(values)


def one_each(values: Iterable[Any] | None, name: str, texts: Collection[str]) -> list[Any]:
    """A value for each text, which is None if no values were given."""
    listed = [] if values is None else as_list(values, name)
    if listed and len(listed) != len(texts):
        raise Invalid(f"there are {len(texts)} texts, but {name} has {len(listed)}")
    return listed or [None] * len(texts)
