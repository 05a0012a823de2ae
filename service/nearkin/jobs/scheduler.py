"""The scheduler: it queues the upkeep that has come due, the most urgent first.

It looks only at the indexes that are awake (see `catalogue.reviews`), and reviews one again only
when its version or its jobs have changed, or a deadline has come.
"""

import heapq
import math
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from nearkin.arrays import chunks
from nearkin.catalogue import Connection
from nearkin.catalogue.indexes import read_indexes
from nearkin.catalogue.jobs import (
    JobRecord,
    Kind,
    active_jobs,
    active_jobs_of,
    by_index,
    options_using,
)
from nearkin.catalogue.queue import Queue
from nearkin.catalogue.reviews import Awake, Sleep, put_to_sleep, read_awake
from nearkin.index_record import IndexRecord
from nearkin.indexes.store import Store
from nearkin.jobs.upkeep import Task, Upkeep, is_small_tail, read_upkeep
from nearkin.settings import Settings

# Indexes that one pass reviews or puts to sleep, so that the worker soon gets back to its leases.
_AT_ONCE = 500
# Of each kind. The rest wait as tasks, which keeps the queue quick to read.
_MOST_QUEUED = 32
# An index that is being written to stays awake, since each sleep costs a commit.
_AWAKE_SECONDS = 5
# A flush that has waited this long goes ahead of any log, however full.
_FLUSH_PATIENCE_SECONDS = 600
# A pass is due this often, but not so often that just listing the indexes takes over this share.
_PASS_SECONDS, _LISTING_SHARE = 0.25, 0.03
_PRECEDENCE: tuple[Kind, ...] = ("flush", "train", "compact", "calibrate")

_JobsOf = Mapping[str, Sequence[JobRecord]]


@dataclass
class _Review:
    """What an index needed, at one version and with these active jobs."""

    index: IndexRecord
    upkeep: Upkeep
    jobs: Sequence[JobRecord]
    made_at: float
    waiting_since: dict[Kind, float]

    def holds(
        self, awake: Awake, jobs: Sequence[JobRecord], now: float, settings: Settings
    ) -> bool:
        """Whether it is still valid. Small writes do not void one that is waiting to flush."""
        is_current = awake.version == self.index.version or (
            "flush" in self.waiting_since
            and awake.layout == self.index.layout
            and is_small_tail(awake.tail_bytes, settings)
        )
        has_same_jobs = {(j.id, j.state) for j in jobs} == {(j.id, j.state) for j in self.jobs}
        return is_current and has_same_jobs and now < self.upkeep.deadline

    def is_ready(self, task: Task, now: float, paused_for: float) -> bool:
        is_due = paused_for >= task.debounce or now - self.waiting_since[task.kind] >= task.max_wait
        is_held_back = any(_holds_back(job, task, now) for job in self.jobs)
        return is_due and task.not_before <= now and not is_held_back


class Scheduler:
    """Turns the tasks that are due into jobs. Any number may run on one store."""

    def __init__(self, store: Store) -> None:
        self._store, self._database = store, store.database
        self.queue = Queue(store.database, store.settings.lease_seconds)
        self.next_pass = 0.0  # when `queue_upkeep` is next due, on the monotonic clock
        self._awake: dict[str, Awake] = {}
        self._reviews: dict[str, _Review] = {}

    def queue_upkeep(self, at_once: bool = False) -> bool:
        """Returns whether any job is queued or running.

        `at_once` waits neither for a pause in the writes, nor for more than a handful of rows.
        """
        started = time.thread_time()
        with self._database.read() as connection:
            now, active = self._database.clock(connection), active_jobs(connection)
            self._awake, jobs_of = read_awake(connection, now), by_index(active)
            self._reviews = {k: review for k, review in self._reviews.items() if k in self._awake}
            stale = list(self._awake) if at_once else self._stale(jobs_of, now)
            listing = time.thread_time() - started
            self.next_pass = time.monotonic() + max(_PASS_SECONDS, listing / _LISTING_SHARE)
            chosen = stale if at_once else heapq.nlargest(_AT_ONCE, stale, key=self._tail_bytes)
            for part in chunks(len(chosen), _AT_ONCE):
                indexes = read_indexes(connection, chosen[part])
                self._review(connection, indexes, jobs_of, now, at_once)
        unreviewed = set(stale).difference(chosen)
        reviews = [review for key, review in self._reviews.items() if key not in unreviewed]
        queued = Counter(job.kind for job in active if job.automatic and job.state == "queued")
        if due := self._due(reviews, queued, now, at_once):
            self._add_jobs({review.index.id for review, _ in due}, queued, at_once)
        if not at_once:
            self._put_idle_to_sleep(reviews, now)
        return bool(active or due)

    def in_turn(self, active: Iterable[JobRecord], now: float) -> list[JobRecord]:
        """The jobs in the order to run them: flushes by urgency, and the others as they came."""

        def urgency(job: JobRecord) -> float:
            return self._urgency(job.index_id, job.kind, now - job.created_at)

        return sorted(active, key=urgency, reverse=True)

    def _tail_bytes(self, index_id: str) -> int:
        return self._awake[index_id].tail_bytes if index_id in self._awake else 0

    def _urgency(self, index_id: str, kind: Kind, waited: float) -> float:
        """How long a task has waited, in seconds. A fuller log counts as having waited longer."""
        fullness = self._tail_bytes(index_id) / self._store.settings.max_tail_bytes
        return waited + (kind == "flush") * fullness * _FLUSH_PATIENCE_SECONDS

    def _stale(self, jobs_of: _JobsOf, now: float) -> list[str]:
        return [
            index_id
            for index_id, awake in self._awake.items()
            if (review := self._reviews.get(index_id)) is None
            or not review.holds(awake, jobs_of.get(index_id, ()), now, self._store.settings)
        ]

    def _review(
        self,
        connection: Connection,
        indexes: list[IndexRecord],
        jobs_of: _JobsOf,
        now: float,
        at_once: bool,
    ) -> None:
        needs = read_upkeep(connection, indexes, self._store, now, flush_all=at_once)
        for index in indexes:
            upkeep, last = needs[index.id], self._reviews.get(index.id)
            earlier = last.waiting_since if last else {}
            since = {task.kind: earlier.get(task.kind, now) for task in upkeep.tasks}
            jobs = jobs_of.get(index.id, ())
            self._reviews[index.id] = _Review(index, upkeep, jobs, now, since)

    def _due(
        self, reviews: Iterable[_Review], queued: Counter[Kind], now: float, at_once: bool
    ) -> list[tuple[_Review, Task]]:
        """The tasks that are ready and have room: for each index, a flush and one other at most."""

        def rank(ready: tuple[_Review, Task]) -> tuple[int, float]:
            review, kind = ready[0], ready[1].kind
            urgency = self._urgency(review.index.id, kind, now - review.waiting_since[kind])
            return _PRECEDENCE.index(kind), -urgency

        ready = []
        for review in reviews:
            written_at = max(review.index.written_at, self._awake[review.index.id].written_at)
            paused_for = math.inf if at_once else now - written_at
            for task in review.upkeep.tasks:
                if review.is_ready(task, now, paused_for):
                    ready.append((review, task))
        due: dict[tuple[str, bool], tuple[_Review, Task]] = {}
        queued = queued.copy()
        for review, task in sorted(ready, key=rank):
            is_flush = task.kind == "flush"
            has_room = queued[task.kind] < _MOST_QUEUED or (is_flush and not task.max_wait)
            if has_room and (review.index.id, is_flush) not in due:
                due[review.index.id, is_flush] = review, task
                queued[task.kind] += 1
        return list(due.values())

    def _add_jobs(self, index_ids: set[str], queued: Counter[Kind], at_once: bool) -> None:
        """Reviews the indexes again under their locks, since other workers queue upkeep too."""
        with self._database.write() as connection:
            indexes = read_indexes(connection, index_ids, lock=True)
            now, jobs_of = self._database.clock(connection), active_jobs_of(connection, index_ids)
            self._review(connection, indexes, jobs_of, now, at_once)
            reviews = [self._reviews[index.id] for index in indexes]
            for review, task in self._due(reviews, queued, now, at_once):
                kind, field = task.kind, review.index.using(task.using)
                options = options_using(
                    task.using, field.training_options if kind == "train" else {}
                )
                job = self.queue.add(connection, review.index, kind, options, automatic=True)
                review.jobs, review.waiting_since[kind] = [*review.jobs, job], now

    def _put_idle_to_sleep(self, reviews: Iterable[_Review], now: float) -> None:
        """Puts to sleep the indexes that have needed nothing for a while, many in one commit."""
        idle = [review for review in reviews if not review.upkeep.tasks]
        if any(now - review.made_at >= _AWAKE_SECONDS for review in idle):
            rested = [r for r in idle if now - r.made_at >= _AWAKE_SECONDS / 2][:_AT_ONCE]
            sleeps = {r.index.id: Sleep(r.index.version, r.upkeep.deadline) for r in rested}
            with self._database.write() as connection:
                put_to_sleep(connection, sleeps)


def _holds_back(job: JobRecord, task: Task, now: float) -> bool:
    """Whether a task must wait for an active job of its index.

    A training does a compaction's work too, but may itself be waiting behind many others.
    """
    is_waiting = job.state == "queued" and now - job.created_at >= task.debounce
    if task.kind == "compact" and job.kind in ("train", "compare") and is_waiting:
        return False
    return (job.kind == "flush") == (task.kind == "flush")
