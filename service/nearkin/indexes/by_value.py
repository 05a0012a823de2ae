"""Walks a field's numbers and times in order, each with a row that has it.

Unlike a listing, it meets a row once for each of its values, and never one that has none. A time
counts as its microseconds since 1970.
"""

import heapq
import math
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from nearkin import _native
from nearkin._native import value_key
from nearkin.documents import decode_metadata
from nearkin.indexes.reading import Row
from nearkin.search.filters import Filter
from nearkin.search.snapshot import Snapshot
from nearkin.search.strict import Steps, number_key, values_at
from nearkin.storage.segments.postings import LOOSE_TIME, NUMBER, TIME, Postings, path_key
from nearkin.storage.segments.segment import Segment
from nearkin.times import any_instant_key, instant_key_at, microseconds_of

Number = int | float

_FIRST_STEP = 64


class ValueWalk:
    """Over the values at a path, from `start` on if there is one."""

    def __init__(self, steps: Steps, is_descending: bool, start: Number | None) -> None:
        self._steps, self._is_descending, self._start = steps, is_descending, start
        self._path_key = path_key(".".join(step for step in steps if isinstance(step, str)))

    def over(
        self, snapshot: Snapshot, namespace: bytes, condition: Filter | None
    ) -> Iterator[tuple[Number, Row]]:
        walks = [
            self._of_type(segment, rows, tag)
            for segment, rows in snapshot.selector.each(namespace, condition)
            for tag in (NUMBER, TIME, LOOSE_TIME)
        ]
        merged = heapq.merge(*walks, key=itemgetter(0), reverse=self._is_descending)
        for value, pairs in groupby(merged, itemgetter(0)):
            if self._is_before_start(value):
                continue
            met = set[Row]()
            for own, row in pairs:
                if row not in met:
                    met.add(row)
                    yield own, row

    def _is_before_start(self, value: Number) -> bool:
        if self._start is None:
            return False
        return value > self._start if self._is_descending else value < self._start

    def _of_type(
        self, segment: Segment, rows: _native.SelectedRows, tag: bytes
    ) -> Iterator[tuple[Number, Row]]:
        """The postings give the order, but not how a path is spelt, so each row is read too."""
        postings, prefix = segment.complete_postings, self._path_key + tag
        for term, position in self._entries(postings, self._span(postings, tag), rows):
            row = Row(segment, position)
            for found in values_at(decode_metadata(row.metadata()), self._steps):
                for value in found if isinstance(found, list) else [found]:
                    if (number := _number_of(value, tag, term[len(prefix) :])) is not None:
                        yield number, row

    def _span(self, postings: Postings, tag: bytes) -> tuple[int, int]:
        """The ranks of the terms to walk. They may begin slightly before the start."""
        first, stop = postings.span(prefix := self._path_key + tag)
        if self._start is None:
            return first, stop
        if tag == NUMBER:
            key = number_key(self._start)
        else:
            key = instant_key_at(math.floor(self._start) + self._is_descending)
        rank = postings.rank(prefix + key, inclusive=self._is_descending)
        return (first, rank) if self._is_descending else (rank, stop)

    def _entries(
        self, postings: Postings, span: tuple[int, int], rows: _native.SelectedRows
    ) -> Iterator[tuple[bytes, int]]:
        """Each term with each selected row that has it, reading ever more terms at a time."""
        (first, stop), step = span, _FIRST_STEP
        while first < stop:
            if self._is_descending:
                low, high = max(first, stop - step), stop
                stop = low
            else:
                low, high = first, min(stop, first + step)
                first = high
            starts, positions = (
                postings.starts.between(low, high + 1),
                postings.rows_between(low, high),
            )
            entries = np.flatnonzero(np.isin(positions, rows.among(positions)))
            ranks = low + np.searchsorted(starts - starts[0], entries, "right") - 1
            if self._is_descending:
                order = np.argsort(-ranks, kind="stable")
                entries, ranks = entries[order], ranks[order]
            for rank, entry in zip(ranks, entries, strict=True):
                yield postings.terms.get(np.array([rank], np.uint32))[0], int(positions[entry])
            step *= 4


def _number_of(value: Any, tag: bytes, key: bytes) -> Number | None:
    """What a value counts as, if it is the one that a term of this type has this key for."""
    if tag == NUMBER:
        return value if type(value) in (int, float) and value_key(value) == tag + key else None
    return microseconds_of(value) if type(value) is str and any_instant_key(value) == key else None
