"""Appends changes to the write log. Writes that arrive together share one commit."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from nearkin.arrays import Integers
from nearkin.catalogue import Connection
from nearkin.catalogue.idempotency import KeyedRequest, read_results, record_results
from nearkin.catalogue.indexes import save_counters
from nearkin.catalogue.log import LogEntry, append_entry
from nearkin.errors import NearkinError
from nearkin.index_record import UNNAMED
from nearkin.indexes.loading import apply_entries, pack_tombstones, parse_entry
from nearkin.indexes.store import Store
from nearkin.indexes.writing.backpressure import wait_for_room
from nearkin.indexes.writing.by_id import ById
from nearkin.indexes.writing.changes import Change, Counts, Decide
from nearkin.search.selection import LiveSegment
from nearkin.search.snapshot import Snapshot
from nearkin.storage.container import serialize
from nearkin.storage.segments.builder import SegmentBuilder
from nearkin.storage.segments.segment import Segment

# What an entry costs beyond its bytes, so that the tail's limit also bounds their number.
_ENTRY_OVERHEAD = 4096
# A write of more rows gains nothing from sharing an entry.
_JOINED_ROWS = 256

Outcome = Counts | BaseException


class Write(NamedTuple):
    """A write that has been checked. A retry of it changes nothing, and gets the same counts."""

    decide: Decide
    retry: KeyedRequest | None = None
    warm_up: Callable[[], object] | None = None  # work that spares `decide` some under the lock


@dataclass(eq=False, slots=True)
class _Pending:
    write: Write
    is_queued: bool = False
    outcome: Outcome | None = None  # still None after its turn if the log had no room


@dataclass
class _CommitQueue:
    """An index's waiting writes. Whoever takes the lock commits all of them: a group commit."""

    committing: threading.Lock = field(default_factory=threading.Lock)
    waiting: list[_Pending] = field(default_factory=list)


class Writer:
    """The one way to an index's write log, for all the threads of a process."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._queues: WeakValueDictionary[str, _CommitQueue] = WeakValueDictionary()
        self._enqueuing = threading.Lock()

    def write(self, index_id: str, write: Write) -> Counts:
        """Returns once the change is durable."""
        if write.warm_up:
            with suppress(NearkinError):  # its snapshot may lag, so only `decide` may refuse
                write.warm_up()
        [outcome] = self.write_all(index_id, [write])
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def write_all(self, index_id: str, writes: Sequence[Write]) -> list[Outcome]:
        """Each one's counts, once it is durable, or else its error. They may take any order."""
        deadline = time.monotonic() + self._store.settings.write_wait_seconds
        left = pending = list(map(_Pending, writes))
        try:
            self._enqueue(index_id, left)
            while left := [one for one in left if one.outcome is None]:
                wait_for_room(self._store, index_id, deadline)
                self._enqueue(index_id, left)
        except Exception as failure:
            return [one.outcome or failure for one in pending]
        return [one.outcome for one in pending if one.outcome]

    def _enqueue(self, index_id: str, pending: list[_Pending]) -> None:
        with self._enqueuing:
            queue = self._queues.setdefault(index_id, _CommitQueue())
            queue.waiting += pending
            pending[0].is_queued = True
        with queue.committing:
            if pending[0].is_queued:
                with self._enqueuing:
                    group, queue.waiting = queue.waiting, []
                outcomes = self._commit(index_id, group)
                for one in group:
                    one.is_queued, one.outcome = False, outcomes.get(one)

    def _commit(self, index_id: str, group: list[_Pending]) -> dict[_Pending, Outcome]:
        try:
            with self._store.locked(index_id) as (connection, snapshot):
                commit = _Commit(self._store, connection, snapshot)
                left = group
                while left:
                    left = commit.apply(left)
                if commit.snapshot is not snapshot:
                    save_counters(connection, commit.snapshot.index)
        except BaseException as failure:
            return dict.fromkeys(group, failure)
        self._store.remember(commit.snapshot)
        return commit.outcomes


class _Commit:
    """A transaction on a locked index, and what has become of each write in it."""

    def __init__(self, store: Store, connection: Connection, snapshot: Snapshot) -> None:
        self._store, self._connection, self.snapshot = store, connection, snapshot
        self._now = store.database.clock(connection)
        self.outcomes: dict[_Pending, Outcome] = {}

    def apply(self, group: list[_Pending]) -> list[_Pending]:
        """Returns the writes that must come after the others, since they repeat their keys."""
        keyed: dict[str, _Pending] = {}
        fresh, repeats = list[_Pending](), list[_Pending]()
        for one in group:
            is_repeat = one.write.retry and keyed.setdefault(one.write.retry.key, one) is not one
            (repeats if is_repeat else fresh).append(one)
        fresh = self._without_retries(fresh, list(keyed))
        for run in _runs(fresh):
            self._apply_run(run)
        results = [
            (one.write.retry, counts)
            for one in fresh
            if one.write.retry and isinstance(counts := self.outcomes.get(one), Counts)
        ]
        record_results(self._store.database, self._connection, self.snapshot.index.id, results)
        return repeats

    def _without_retries(self, group: list[_Pending], keys: list[str]) -> list[_Pending]:
        earlier = read_results(self._connection, self.snapshot.index.id, keys)
        for one in group:
            try:
                if one.write.retry and (result := one.write.retry.result_among(earlier)):
                    self.outcomes[one] = Counts(*result)
            except NearkinError as refusal:
                self.outcomes[one] = refusal
        return [one for one in group if one not in self.outcomes]

    def _apply_run(self, run: list[_Pending]) -> None:
        if self.snapshot.index.tail_bytes >= self._store.settings.max_tail_bytes:
            return
        decisions: list[Any] = [one.write.decide for one in run]
        try:
            if isinstance(first := decisions[0], ById):
                change, counts = first.decide_all(decisions, self.snapshot)
            else:
                counts = [(change := first(self.snapshot)).counts]
        except NearkinError as refusal:
            if len(run) == 1:
                self.outcomes[run[0]] = refusal
            else:  # so that only the write at fault is refused
                for one in run:
                    self._apply_run([one])
            return
        self.snapshot = _append(self._connection, self.snapshot, change, self._now)
        self.outcomes.update(zip(run, counts, strict=True))


def _runs(group: list[_Pending]) -> list[list[_Pending]]:
    """The writes that will share a log entry: the small ones by id, of each kind."""
    runs: defaultdict[object, list[_Pending]] = defaultdict(list)
    for one in group:
        decide = one.write.decide
        is_joined = isinstance(decide, ById) and len(decide.ids) <= _JOINED_ROWS
        runs[type(decide) if is_joined else one].append(one)
    return list(runs.values())


def append_tombstones(
    store: Store, connection: Connection, snapshot: Snapshot, numbers: Integers
) -> Snapshot:
    """Deletes the rows with these numbers, in a transaction that has locked the index."""
    after = _append(connection, snapshot, Change([], numbers), store.database.clock(connection))
    save_counters(connection, after.index)
    return after


def _append(connection: Connection, snapshot: Snapshot, change: Change, now: float) -> Snapshot:
    """Logs an entry per builder, with the tombstones in the first. It saves no counters."""
    if not change.builders and not len(change.tombstones):
        return snapshot
    index = snapshot.index
    version, number, size = index.version, index.next_number, 0
    tombstones, added = pack_tombstones(change.tombstones), []
    builders: Sequence[SegmentBuilder | None] = change.builders or [None]
    for builder in builders:
        version += 1
        payload, model = b"", builder.dense[UNNAMED].model if builder else None
        if builder:
            payload = b"".join(serialize(builder.numbered_from(number).contents()))
            added.append((version, parse_entry(payload, index, model)))
            number += len(builder)
        entry = LogEntry(version, model.id if model else None, tombstones, payload)
        append_entry(connection, index.id, entry)
        size, tombstones = size + len(tombstones) + len(payload) + _ENTRY_OVERHEAD, b""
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
        vector_counters={
            name: after.using(name).recounted(index.using(name), _rows_in(name, added))
            for name in index.named_dense
        },
    )
    return replace(after, index=counted)


def _rows_in(name: str, entries: list[tuple[int, Segment]]) -> int:
    return sum(LiveSegment.whole(segment).using(name).live.count for _, segment in entries)
