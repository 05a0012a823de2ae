"""Finds the rows of a segment that match a filter, from its postings.

Postings know a field's values but not where in a list each stood, and only the start of a long
string. The few conditions that need more are settled by `recheck`, on just the rows in doubt.
"""

from typing import assert_never

import numpy as np

from nearkin.arrays import Flags, Positions, chunks
from nearkin.documents import decode_metadata
from nearkin.search.filters import (
    AllOf,
    AnyOf,
    Compares,
    Condition,
    Exists,
    Node,
    Not,
    OneOf,
    OtherThan,
)
from nearkin.search.recheck import predicate
from nearkin.storage.segments.postings import (
    BOOLEAN,
    LIST,
    OBJECT,
    STRING,
    STRING_PREFIX_BYTES,
    TIME,
    Postings,
    path_key,
    value_key,
)
from nearkin.storage.segments.segment import Segment


def match_rows(node: Node, segment: Segment) -> Flags:
    match node:
        case AllOf(parts) | AnyOf(parts):
            is_all = isinstance(node, AllOf)
            matched = match_rows(parts[0], segment) if parts else np.ones(len(segment), bool)
            for part in parts[1:]:
                (np.logical_and if is_all else np.logical_or)(
                    matched, match_rows(part, segment), out=matched
                )
            return matched
        case Not(part):
            return ~match_rows(part, segment)
        case _:
            return _Lookup(node, segment).rows()


def _postings_for(condition: Condition, segment: Segment) -> list[Postings]:
    """Between them, they have every term that the condition reads."""
    postings = [segment.postings]
    if missing := segment.missing_terms:
        if "." in condition.path:
            postings.append(missing.of_dotted_names())
        if isinstance(condition, Compares) and condition.instant:
            postings.append(missing.of_times())
    return postings


class _Lookup:
    """The search of one segment's postings for one condition."""

    def __init__(self, condition: Condition, segment: Segment) -> None:
        self._condition, self._segment = condition, segment
        self._postings = _postings_for(condition, segment)
        self._key = path_key(condition.path)
        self._matched = np.zeros(len(segment), bool)
        self._in_doubt: list[Positions] = []

    def rows(self) -> Flags:
        match self._condition:
            case Exists():
                self._matched[self._rows_under(self._key)] = True
            case OneOf():
                self._one_of(self._condition)
            case OtherThan():
                self._other_than(self._condition)
            case Compares():
                self._compares(self._condition)
            case other:
                assert_never(other)
        if any(step.isdigit() for step in self._condition.path.split(".")[1:]):
            self._doubt_lists_on_the_way()
        if self._in_doubt:
            self._recheck(np.unique(np.concatenate(self._in_doubt)))
        return self._matched

    def _rows_under(self, prefix: bytes) -> Positions:
        found = [postings.rows_between(*postings.span(prefix)) for postings in self._postings]
        return found[0] if len(found) == 1 else np.concatenate(found)

    def _one_of(self, condition: OneOf) -> None:
        values = condition.values
        if any(value is None for value in values):  # which a missing field equals too
            self._matched[:] = True
            self._matched[self._rows_under(self._key)] = False
            self._doubt_lists_on_the_way()
        for tag, kind in ((LIST, list), (OBJECT, dict)):
            if any(isinstance(value, kind) for value in values):
                self._in_doubt.append(self._rows_under(self._key + tag))
        for value in values:
            if not isinstance(value, list | dict):
                term = self._key + value_key(value)
                for postings in self._postings:
                    first, stop = postings.rank(term), postings.rank(term, inclusive=True)
                    if first < stop:
                        self._matched[postings.rows_between(first, stop)] = True

    def _other_than(self, condition: OtherThan) -> None:
        terms = sorted(self._key + value_key(value) for value in condition.values)
        for postings in self._postings:
            first = postings.rank(self._key + BOOLEAN)
            for term in (*terms, self._key + LIST):
                self._matched[postings.rows_between(first, postings.rank(term))] = True
                first = postings.rank(term, inclusive=True)

    def _compares(self, condition: Compares) -> None:
        bound = TIME + condition.instant if condition.instant else value_key(condition.value)
        term, typed = self._key + bound, len(self._key) + 1
        for postings in self._postings:
            first, stop = postings.span(term[:typed])
            cut = postings.rank(term, inclusive=condition.operator in ("$gt", "$lte"))
            ranks = (cut, stop) if condition.operator in ("$gt", "$gte") else (first, cut)
            self._matched[postings.rows_between(*ranks)] = True
        if bound.startswith(STRING) and len(term) > typed + STRING_PREFIX_BYTES:
            self._in_doubt.append(self._rows_under(term[: typed + STRING_PREFIX_BYTES]))

    def _doubt_lists_on_the_way(self) -> None:
        steps = self._condition.path.split(".")
        for depth in range(1, len(steps)):
            self._in_doubt.append(self._rows_under(path_key(".".join(steps[:depth])) + LIST))

    def _recheck(self, positions: Positions) -> None:
        holds = predicate(self._condition)
        for part in chunks(len(positions), 1024):
            documents = map(decode_metadata, self._segment.metadata.get(positions[part]))
            self._matched[positions[part]] = [holds(document) for document in documents]
