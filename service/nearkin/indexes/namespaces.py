"""An index's namespaces as wholes: listed with their counts, and dropped."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.catalogue.edits import Edit
from nearkin.catalogue.idempotency import KeyedRequest, is_repeat
from nearkin.catalogue.jobs import erase_imports_into
from nearkin.catalogue.manifest import read_segments
from nearkin.indexes.loading import pack_live
from nearkin.indexes.store import Store
from nearkin.indexes.writing.changes import numbers_at
from nearkin.indexes.writing.writer import append_tombstones
from nearkin.search.selection import LiveSegment
from nearkin.search.snapshot import Snapshot
from nearkin.storage.segments.builder import Source

# Past this many rows in a stored segment, a new bitmap for it costs less than their tombstones.
MOST_TOMBSTONES = 2048


class Count(NamedTuple):
    """A namespace, and how many live rows it has."""

    name: bytes
    rows: int


def list_namespaces(
    snapshot: Snapshot, prefix: bytes, after: bytes | None, limit: int
) -> list[Count]:
    """A page of the namespaces that have rows, in the order of their names."""
    # A name that is on the page is also among the first `limit` of each segment that has it.
    totals = Counter[bytes]()
    for segment in snapshot.segments:
        totals.update(count_namespaces(segment, prefix, after, limit))
    return [Count(name, totals[name]) for name in sorted(totals)[:limit]]


def count_namespaces(
    segment: LiveSegment, prefix: bytes = b"", after: bytes | None = None, limit: int | None = None
) -> dict[bytes, int]:
    """The live rows of the first namespaces that have any in this segment, by name."""
    namespaces = segment.data.namespaces
    first = max(namespaces.rank(prefix), 0 if after is None else namespaces.rank(after, True))
    stop = namespaces.rank(prefix + b"\xff")  # a byte that UTF-8 never has
    if first >= stop:
        return {}
    starts = namespaces.starts.between(first, stop + 1)
    counts = np.add.reduceat(segment.live.flags()[: starts[-1]], starts[:-1], dtype=np.int64)
    listed = np.flatnonzero(counts)[:limit]
    names = namespaces.names.get((first + listed).astype(np.uint32))
    return dict(zip(names, counts[listed].tolist(), strict=True))


def drop_namespace(
    store: Store, index_id: str, namespace: bytes, retry: KeyedRequest | None = None
) -> None:
    """Deletes all its rows in one transaction. Upkeep erases them as it does any deleted row."""
    with store.locked(index_id) as (connection, now):
        if is_repeat(retry, store.database, connection, index_id):
            return
        erase_imports_into(connection, index_id, namespace.decode())
        logged, cleared = [], set()
        for segment in now.segments:
            rows = segment.live_in(namespace)
            if segment.id and rows.count > MOST_TOMBSTONES:
                cleared.add(segment.id)
            elif rows.count:
                logged.append(Source(segment.data, rows.positions()))
        now = append_tombstones(store, connection, now, numbers_at(logged))
        if not cleared:
            return
        records = {record.id: record for record in read_segments(connection, index_id)}
        thinned, dropped = [], 0
        for segment in now.segments:
            if segment.id in cleared:
                live = segment.live.outside(segment.data.namespaces.rows(namespace))
                thinned.append(
                    replace(records[segment.id], live_rows=live.count, live=pack_live(live))
                )
                dropped += segment.live.count - live.count
        store.apply(connection, now.index, Edit(thinned=thinned, dropped_rows=dropped))
        store.read_back(connection, index_id, now)
