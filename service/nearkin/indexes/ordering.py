"""The orders in which rows are listed: by id, or by a metadata field and then by id.

A row's place in an order depends on nothing but the row, so no write, merge or training moves it.
Each segment can give its rows in that order, and these are merged by their places.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from nearkin._native import STRING_PREFIX_BYTES, instant_key, value_key
from nearkin.arrays import Integers, Positions
from nearkin.indexes.field_values import Value, documents_at, values_at, values_of_terms
from nearkin.recent import CacheBudget, Recent
from nearkin.storage.section import Section
from nearkin.storage.segments.postings import (
    BOOLEAN,
    NUMBER,
    PATH_KEY_BYTES,
    STRING,
    TIME,
    Postings,
    path_key,
)
from nearkin.storage.segments.segment import Segment

# Strings that agree in this many bytes are taken as equal, so that a cursor stays short.
ORDERED_BYTES = 1024

_TYPES = (NUMBER, TIME, STRING, BOOLEAN)  # in their order
_MARKS = {tag: bytes([place]) for place, tag in enumerate(_TYPES)}
_NO_VALUE = 2**31 - 1  # the rank of a row that has none
_MOST_DIGITS = 20
_NUMERIC_ID = re.compile(rb"0|[1-9][0-9]{0,%d}" % (_MOST_DIGITS - 1))

# Each segment's positions in the orders that were last asked for, at four bytes a row.
_BUDGET = CacheBudget(128 * 2**20)
_sequences: WeakKeyDictionary[Segment, Recent["Order", Section]] = WeakKeyDictionary()


class _Descending(bytes):
    """Bytes that sort the other way round."""

    def __lt__(self, other: bytes) -> bool:
        return bytes.__gt__(self, other)

    def __gt__(self, other: bytes) -> bool:
        return bytes.__lt__(self, other)


class Place(NamedTuple):
    """Where a row stands in an order. Rows that have no value come last."""

    has_no_value: bool
    key: bytes
    id: bytes


class Order(Protocol):
    def place(self, key: bytes, row_id: bytes) -> Place:
        """Of a row with this key, which is empty if it has no value."""

    def places(self, segment: Segment, positions: Positions) -> Iterable[Place]: ...

    def sequence(self, segment: Segment) -> Section:
        """The segment's positions by namespace, and within each in this order."""


class ById:
    def place(self, key: bytes, row_id: bytes) -> Place:
        return Place(True, b"", row_id)

    def places(self, segment: Segment, positions: Positions) -> Iterable[Place]:
        return (Place(True, b"", row_id) for row_id in segment.ids.get(positions))

    def sequence(self, segment: Segment) -> Section:
        return segment.by_id


@dataclass(frozen=True)
class ByField:
    """A row that has several values stands at the first of them in this direction."""

    path: str
    is_descending: bool

    def place(self, key: bytes, row_id: bytes) -> Place:
        return Place(not key, _Descending(key) if self.is_descending else key, row_id)

    def places(self, segment: Segment, positions: Positions) -> Iterable[Place]:
        first = max if self.is_descending else min
        keys = (
            first(map(_sort_key, values_at(document, self.path)), default=b"")
            for document in documents_at(segment, positions)
        )
        return map(self.place, keys, segment.ids.get(positions))

    def sequence(self, segment: Segment) -> Section:
        return _sequence(self, segment, self._row_ranks)

    def _row_ranks(self, segment: Segment) -> Integers:
        """Numbers that sort as the rows' keys do in this direction, read from the postings."""
        postings, ranks, taken = segment.complete_postings, np.full(len(segment), _NO_VALUE), 0
        for tag in _TYPES:
            first, stop = postings.span(path_key(self.path) + tag)
            of_terms = (
                _string_ranks(segment, self.path) if tag == STRING else np.arange(stop - first)
            )
            found = np.repeat(of_terms, np.diff(postings.starts.between(first, stop + 1)))
            rows, found = postings.rows_between(first, stop)[found >= 0], found[found >= 0] + taken
            np.minimum.at(ranks, rows, _NO_VALUE - 1 - found if self.is_descending else found)
            taken += stop - first
        return ranks


@dataclass(frozen=True)
class ByNumericId:
    """The ids that are whole numbers by their values, and then the others as text."""

    def place(self, key: bytes, row_id: bytes) -> Place:
        is_number = _NUMERIC_ID.fullmatch(row_id)
        return Place(not is_number, bytes([len(row_id)]) if is_number else b"", row_id)

    def just_before(self, row_id: bytes) -> Place:
        """Only this id's place lies between the two, since no text has a byte of 255."""
        lower = row_id[:-1] + (bytes([row_id[-1] - 1, 255]) if row_id[-1] else b"")
        return self.place(b"", row_id)._replace(id=lower)

    def places(self, segment: Segment, positions: Positions) -> Iterable[Place]:
        return (self.place(b"", row_id) for row_id in segment.ids.get(positions))

    def sequence(self, segment: Segment) -> Section:
        return _sequence(self, segment, self._row_ranks)

    def _row_ranks(self, segment: Segment) -> Integers:
        lengths, text = segment.ids.lengths().astype(np.int64), segment.ids.end_to_end().ravel()
        starts = lengths.cumsum() - lengths
        is_number = np.logical_and.reduceat((text >= ord("0")) & (text <= ord("9")), starts)
        is_number &= (lengths <= _MOST_DIGITS) & ((lengths == 1) | (text[starts] != ord("0")))
        return np.where(is_number, lengths, _NO_VALUE)


def _sequence(order: Order, segment: Segment, rank: Callable[[Segment], Integers]) -> Section:
    """The segment's positions by namespace, then by the rows' ranks, and then by id."""
    if segment not in _sequences:
        _sequences[segment] = Recent(8, lambda _, sequence: sequence.nbytes, _BUDGET)
    if (sequence := _sequences[segment].get(order)) is None:
        by_id = segment.by_id.whole()
        keys = segment.namespaces.ranks_at(by_id) << 32 | rank(segment)[by_id]
        sequence = Section(by_id[np.argsort(keys, kind="stable")])
        _sequences[segment].put(order, sequence)
    return sequence


def _sort_key(value: Value) -> bytes:
    if not isinstance(value, str):
        key = value_key(value)
        return _MARKS[key[:1]] + key[1:]
    instant = instant_key(value)
    return _MARKS[TIME] + instant if instant else _MARKS[STRING] + value.encode()[:ORDERED_BYTES]


def _string_ranks(segment: Segment, path: str) -> Integers:
    """For each string term of the field, its rank among their keys; or -1 if it is a time.

    That is the terms' own order, unless some are times, or are cut short to the same start.
    """
    postings, key = segment.complete_postings, path_key(path)
    first, stop = postings.span(key + STRING)
    times = _count_postings(postings, key + TIME)
    if times == _count_postings(postings, key + STRING):
        return np.full(stop - first, -1)
    ranks = np.arange(first, stop, dtype=np.uint32)
    terms = postings.terms.take(ranks)
    is_cut = terms.lengths() > PATH_KEY_BYTES + 1 + STRING_PREFIX_BYTES
    if not times and not is_cut.any():
        return np.arange(stop - first)

    texts = [term[PATH_KEY_BYTES + 1 :] for term in terms.get(ranks - first)]
    starts = [text[:STRING_PREFIX_BYTES] for text in texts]
    is_like_next = np.fromiter(map(bytes.__eq__, starts, [*starts[1:], b""]), bool, len(starts))
    in_doubt = is_cut & (bool(times) | is_like_next | np.roll(is_like_next, 1))
    keys = [
        _MARKS[STRING] + text if cut else _sort_key(text.decode())
        for text, cut in zip(texts, is_cut.tolist(), strict=True)
    ]
    read = values_of_terms(segment, path, ranks[in_doubt])
    for place, value in zip(np.flatnonzero(in_doubt).tolist(), read, strict=True):
        keys[place] = _sort_key(value)
    rank_of = {one: rank for rank, one in enumerate(sorted(set(keys))) if one[:1] == _MARKS[STRING]}
    return np.array([rank_of.get(one, -1) for one in keys], np.int64)


def _count_postings(postings: Postings, prefix: bytes) -> int:
    return len(postings.rows_between(*postings.span(prefix)))
