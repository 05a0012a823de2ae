"""The scheduler: it queues the upkeep that has come due, and tells what is still pending."""

from contextlib import suppress
from typing import NamedTuple

from nearkin.catalogue import Connection
from nearkin.catalogue.indexes import read_index, read_versions
from nearkin.catalogue.jobs import Kind, active_jobs
from nearkin.catalogue.queue import Queue
from nearkin.errors import NotFound
from nearkin.index_record import IndexRecord
from nearkin.indexes.store import Store
from nearkin.jobs.merging import next_erasure
from nearkin.jobs.upkeep import Backoff, Task, read_tasks


class Pending(NamedTuple):
    """The work that stands between an index and being settled."""

    jobs: int  # that are queued, running, due or waiting to be retried
    backoff: Backoff | None  # the latest, of the upkeep that is still needed
    is_backing_off: bool  # whether its retry has yet to come due


class _Settled(NamedTuple):
    """An index needs nothing while it has this version, until this time."""

    version: int
    until: float


class Scheduler:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.queue = Queue(store.database, store.settings.lease_seconds)
        self._settled: dict[str, _Settled] = {}
        self._waiting_since: dict[str, dict[Kind, float]] = {}

    def pending(self, connection: Connection, index: IndexRecord) -> Pending:
        active = [job.kind for job in active_jobs(connection, index_id=index.id)]
        tasks = read_tasks(connection, index, self._store)
        count = len(active) + sum(task.kind not in active for task in tasks)
        now = self._store.database.clock(connection)
        backoffs = [task.backoff for task in tasks if task.backoff]
        waiting = [b for b in backoffs if b.retry_at > now and b.job.kind not in active]
        latest = max(waiting or backoffs, key=lambda b: b.job.finished_at or 0, default=None)
        return Pending(count, latest, bool(waiting))

    def queue_upkeep(self, at_once: bool = False) -> None:
        """`at_once` does not wait for a pause in the writes."""
        database = self._store.database
        with database.read() as connection:
            versions, now = read_versions(connection), database.clock(connection)
            self._settled = {
                index_id: settled
                for index_id, settled in self._settled.items()
                if versions.get(index_id) == settled.version and now < settled.until
            }
            self._waiting_since = {k: v for k, v in self._waiting_since.items() if k in versions}
            due = [
                index_id
                for index_id in versions.keys() - self._settled.keys()
                if self._due(connection, read_index(connection, index_id), at_once)
            ]
        for index_id in due:
            with suppress(NotFound), database.write() as connection:
                index = read_index(connection, index_id, lock=True)
                for kind in self._due(connection, index, at_once):
                    options = index.training_options if kind == "train" else {}
                    self.queue.add(connection, index, kind, options, automatic=True)
                    del self._waiting_since[index.id][kind]

    def _due(self, connection: Connection, index: IndexRecord, at_once: bool) -> list[Kind]:
        """At most a flush and one other job, the first of the index's tasks that is ready."""
        tasks = read_tasks(connection, index, self._store)
        if not tasks:
            until = next_erasure(connection, index.id, self._store)
            self._settled[index.id] = _Settled(index.version, until)
        now, earlier = self._store.database.clock(connection), self._waiting_since.get(index.id, {})
        since = self._waiting_since[index.id] = {t.kind: earlier.get(t.kind, now) for t in tasks}
        busy = {job.kind == "flush" for job in active_jobs(connection, index_id=index.id)}

        def is_ready(task: Task) -> bool:
            has_paused = at_once or now - index.written_at >= task.debounce
            return has_paused or now - since[task.kind] >= task.max_wait

        due: list[Kind] = []
        for task in tasks:
            if (task.kind == "flush") not in busy and task.not_before <= now and is_ready(task):
                due.append(task.kind)
                busy.add(task.kind == "flush")
        return due
