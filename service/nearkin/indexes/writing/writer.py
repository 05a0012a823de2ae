"""Appends changes to the write log. Writes that arrive together share one commit."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from weakref import WeakValueDictionary

from nearkin.arrays import Integers
from nearkin.catalogue import Connection
from nearkin.catalogue.idempotency import KeyedRequest
from nearkin.catalogue.indexes import save_counters
from nearkin.catalogue.log import LogEntry, append_entry
from nearkin.errors import NearkinError, Overloaded
from nearkin.indexes.loading import apply_entries, pack_tombstones, parse_entry
from nearkin.indexes.store import Store
from nearkin.indexes.writing.backpressure import refusal_for_full_log
from nearkin.search.snapshot import Snapshot
from nearkin.storage.container import serialize
from nearkin.storage.segments.builder import SegmentBuilder

# What an entry costs beyond its bytes, so that the tail's limit also bounds their number.
_ENTRY_BYTES = 4096


class Change(NamedTuple):
    """The rows to add, which have yet to be numbered, and the numbers of the rows to remove."""

    builders: Sequence[SegmentBuilder]
    tombstones: Integers
    uncounted: int = 0  # how many of the tombstones its `Counts` leave out


class Counts(NamedTuple):
    """How many rows a write added, and how many it removed or replaced."""

    added: int
    removed: int


# Runs under the index's lock, on its latest state.
Decide = Callable[[Snapshot], Change]


class _Write(NamedTuple):
    decide: Decide
    retry: KeyedRequest | None
    outcome: Future[Counts]


class _LogFull(Overloaded):
    """Other writes filled the tail while this one waited its turn."""


@dataclass
class _CommitQueue:
    """An index's waiting writes. Whoever takes the lock commits all of them: a group commit."""

    committing: threading.Lock = field(default_factory=threading.Lock)
    waiting: list[_Write] = field(default_factory=list)


class Writer:
    """The one way to an index's write log, for all the threads of a process."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._queues: WeakValueDictionary[str, _CommitQueue] = WeakValueDictionary()
        self._enqueuing = threading.Lock()

    def write(self, known: Snapshot, decide: Decide, retry: KeyedRequest | None = None) -> Counts:
        """Returns once the change is durable. A retry changes nothing, and gets the same counts."""
        settings, index = self._store.settings, known.index
        deadline = time.monotonic() + settings.write_wait_seconds
        while True:
            if index.tail_bytes < settings.max_tail_bytes:
                with suppress(_LogFull):
                    return self._enqueue(index.id, _Write(decide, retry, Future()))
            if time.monotonic() >= deadline:
                raise refusal_for_full_log(self._store.database, index.id)
            time.sleep(0.05)
            index = self._store.load(index.id).index

    def _enqueue(self, index_id: str, write: _Write) -> Counts:
        with self._enqueuing:
            queue = self._queues.setdefault(index_id, _CommitQueue())
            queue.waiting.append(write)
        with queue.committing:
            if not write.outcome.done():
                with self._enqueuing:
                    group, queue.waiting = queue.waiting, []
                self._commit(index_id, group)
        return write.outcome.result()

    def _commit(self, index_id: str, group: list[_Write]) -> None:
        decided = []
        try:
            with self._store.locked(index_id) as (connection, snapshot):
                before, now = snapshot, self._store.database.clock(connection)
                for write in group:
                    try:
                        change, counts = self._decide(connection, snapshot, write)
                    except NearkinError as refusal:
                        write.outcome.set_exception(refusal)
                        continue
                    snapshot = append(connection, snapshot, change, now) if change else snapshot
                    decided.append((write.outcome, counts))
                if snapshot is not before:
                    save_counters(connection, snapshot.index)
        except BaseException as failure:
            for write in group:
                if not write.outcome.done():
                    write.outcome.set_exception(failure)
            return
        self._store.remember(snapshot)
        for outcome, counts in decided:
            outcome.set_result(counts)

    def _decide(
        self, connection: Connection, snapshot: Snapshot, write: _Write
    ) -> tuple[Change | None, Counts]:
        index, retry = snapshot.index, write.retry
        if index.tail_bytes >= self._store.settings.max_tail_bytes:
            raise _LogFull
        if retry and (earlier := retry.earlier_result(connection, index.id)):
            return None, Counts(*earlier)
        change = write.decide(snapshot)
        counts = Counts(sum(map(len, change.builders)), len(change.tombstones) - change.uncounted)
        if retry:
            retry.record(self._store.database, connection, index.id, counts)
        return change, counts


def append(connection: Connection, snapshot: Snapshot, change: Change, now: float) -> Snapshot:
    """One entry per builder, the first of which carries the tombstones. Then save the counters."""
    if not change.builders and not len(change.tombstones):
        return snapshot
    index = snapshot.index
    version, number, size = index.version, index.next_number, 0
    tombstones, added = pack_tombstones(change.tombstones), []
    builders: Sequence[SegmentBuilder | None] = change.builders or [None]
    for builder in builders:
        version += 1
        payload, model = b"", builder.dense.model if builder else None
        if builder:
            payload = b"".join(serialize(builder.numbered_from(number).contents()))
            added.append((version, parse_entry(payload, index, model)))
            number += len(builder)
        entry = LogEntry(version, model.id if model else None, tombstones, payload)
        append_entry(connection, index.id, entry)
        size, tombstones = size + len(tombstones) + len(payload) + _ENTRY_BYTES, b""
    after = replace(snapshot, segments=apply_entries(snapshot.segments, added, change.tombstones))
    counted = replace(
        index,
        version=version,
        next_number=number,
        changes=index.changes + number - index.next_number + len(change.tombstones),
        tail_bytes=index.tail_bytes + size,
        written_at=now,
        live_rows=after.count,
        unindexed=after.unindexed,
    )
    return replace(after, index=counted)
