"""Counts the rows that have each value of a metadata field, from the segments' columns."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from nearkin.arrays import Positions
from nearkin.errors import Invalid
from nearkin.indexes.field_values import Value, values_of_terms
from nearkin.search.filters import Filter
from nearkin.search.snapshot import Snapshot
from nearkin.storage.segments.postings import BOOLEAN, NUMBER, STRING, path_key
from nearkin.storage.segments.segment import Segment
from nearkin.storage.texts import Texts


class Facet(Struct):
    """A value, and how many rows have it."""

    value: Value
    count: int


class _Tally(NamedTuple):
    """Some of a segment's terms, and how many of its selected rows have each."""

    segment: Segment
    ranks: Positions
    counts: Positions


def commonest_values(
    snapshot: Snapshot,
    namespace: bytes,
    condition: Filter | None,
    path: str,
    limit: int,
    most_bytes: int,
) -> list[Facet]:
    """A field's commonest values. Of those that tie, the one with the lesser term is first."""
    tallies = [
        _Tally(segment, *rows.count_terms(segment.complete_postings.native, path_key(path) + tag))
        for segment, rows in snapshot.selector.each(namespace, condition)
        for tag in (BOOLEAN, NUMBER, STRING)
    ]
    if not (tallies := [tally for tally in tallies if len(tally.ranks)]):
        return []
    terms = Texts.joined([t.segment.complete_postings.terms.take(t.ranks) for t in tallies])
    _, places = terms.distinct()
    totals = np.bincount(places, np.concatenate([tally.counts for tally in tallies]))
    commonest = np.argsort(-totals, kind="stable")[:limit]

    values: dict[int, Value] = {}
    is_wanted, size = np.zeros(len(totals), bool), 0
    is_wanted[commonest] = True
    ends = np.cumsum([len(tally.ranks) for tally in tallies])
    for tally, some in zip(tallies, np.split(places, ends[:-1]), strict=True):
        here = is_wanted[some]
        found = values_of_terms(tally.segment, path, tally.ranks[here])
        for place, value in zip(some[here].tolist(), found, strict=True):
            values[place], size = _plainest(value), size + len(str(value).encode())
            if size > most_bytes:
                raise Invalid(f"the values are over the limit of {most_bytes} bytes; ask for fewer")
        is_wanted[some] = False
    return [Facet(values[place], int(totals[place])) for place in commonest.tolist()]


def _plainest(value: Value) -> Value:
    """Turns 1.0 into 1: a value is read from any row with its term, even another tenant's."""
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**64
    return int(value) if is_whole else value
