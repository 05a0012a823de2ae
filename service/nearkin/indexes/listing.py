"""Lists the rows of a snapshot page by page, in one of the orders of `ordering`."""

import heapq
from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice, repeat
from operator import itemgetter

import numpy as np

from nearkin import _native
from nearkin.arrays import Positions
from nearkin.indexes.ordering import Order, Place
from nearkin.indexes.reading import Row
from nearkin.search.filters import Filter
from nearkin.search.snapshot import Snapshot
from nearkin.storage.segments.segment import Segment


def list_rows(
    snapshot: Snapshot,
    namespace: bytes,
    condition: Filter | None,
    order: Order,
    after: Place | None,
    limit: int,
) -> list[tuple[Place, Row]]:
    """The first matching rows after a place."""
    pages = [
        _page(segment, namespace, rows, order, after, limit)
        for segment, rows in snapshot.selector.each(namespace, condition)
    ]
    return list(islice(heapq.merge(*pages, key=itemgetter(0)), limit))


def _page(
    segment: Segment,
    namespace: bytes,
    rows: _native.SelectedRows,
    order: Order,
    after: Place | None,
    limit: int,
) -> Iterator[tuple[Place, Row]]:
    """At least as many of one segment's rows as the page may take."""

    def placed(positions: Positions) -> Iterator[tuple[Place, Row]]:
        found = map(Row, repeat(segment), positions.tolist())
        return zip(order.places(segment, positions), found, strict=True)

    if rows.estimate <= limit:
        every = sorted(placed(rows.positions()), key=itemgetter(0))
        return (pair for pair in every if not after or pair[0] > after)

    sequence, span = order.sequence(segment), segment.namespaces.rows(namespace)

    def place_at(index: int) -> Place:
        [place] = order.places(segment, sequence.between(index, index + 1))
        return place

    start = span.start + (bisect_right(span, after, key=place_at) if after else 0)
    found, step = np.empty(0, np.uint32), 2 * limit
    while start < span.stop and len(found) < limit:
        found = np.append(found, rows.among(sequence.between(start, min(start + step, span.stop))))
        start, step = start + step, 4 * step
    return placed(found[:limit])
