"""Queues jobs: those that users ask for, and the upkeep that has come due."""

from contextlib import suppress
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from nearkin.errors import NotFound, Overloaded
from nearkin.indexes.idempotency import KeyedRequest
from nearkin.indexes.samples import count_samples
from nearkin.indexes.store import Store
from nearkin.indexes.uploads import Upload
from nearkin.jobs.compare import choose_candidates
from nearkin.jobs.importing import job_options
from nearkin.jobs.merging import next_erasure
from nearkin.jobs.queue import Job, Kind, Queue, active_jobs, read_job
from nearkin.jobs.train import check_trainable
from nearkin.jobs.upkeep import Need, Setback, read_needs
from nearkin.quantize.options import TrainingOptions
from nearkin.storage.catalogue import IndexRecord, read_index, resolve_name
from nearkin.storage.tables import indexes


class Pending(NamedTuple):
    """The work that stands between an index and being settled."""

    jobs: int  # that are queued, running, due or waiting to be retried
    setback: Setback | None  # the latest, of the upkeep that is still needed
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

    def request_training(
        self, name: str, options: TrainingOptions, retry: KeyedRequest | None
    ) -> Job:
        database = self._store.database
        with database.write() as connection:
            index = read_index(connection, resolve_name(connection, name), lock=True)
            if retry and (earlier := retry.earlier_result(connection, index.id)):
                return read_job(connection, earlier)
            check_trainable(index, count_samples(connection, index.id), options)
            for job in active_jobs(connection, index_id=index.id, automatic=True):
                if job.kind != "flush":
                    self.queue.withdraw(connection, job)
            job = self._add(connection, index, "train", options.model_dump(exclude_none=True))
            if retry:
                retry.record(database, connection, index.id, job.id)
            return job

    def request_import(self, index_id: str, upload: Upload, retry: KeyedRequest | None) -> Job:
        database = self._store.database
        with database.write() as connection:
            index = read_index(connection, index_id, lock=True)
            if retry and (earlier := retry.earlier_result(connection, index.id)):
                return read_job(connection, earlier)
            job = self._add(connection, index, "import", job_options(upload))
            upload.hand_to(connection, job.id)
            if retry:
                retry.record(database, connection, index.id, job.id)
            return job

    def request_compaction(self, name: str) -> Job:
        return self.request(name, "compact", {})

    def request(self, name: str, kind: Kind, options: dict[str, Any]) -> Job:
        with self._store.database.write() as connection:
            index = read_index(connection, resolve_name(connection, name), lock=True)
            return self._add(connection, index, kind, options)

    def request_comparison(self, name: str, asked: list[TrainingOptions] | None) -> Job:
        with self._store.database.write() as connection:
            index = read_index(connection, resolve_name(connection, name), lock=True)
            chosen = choose_candidates(index, count_samples(connection, index.id), asked)
            candidates = [options.model_dump(exclude_none=True) for options in chosen]
            return self._add(connection, index, "compare", {"candidates": candidates})

    def _add(
        self, connection: Connection, index: IndexRecord, kind: Kind, options: dict[str, Any]
    ) -> Job:
        limit = self._store.settings.max_queued_jobs
        if len(active_jobs(connection, index_id=index.id, automatic=False)) >= limit:
            raise Overloaded(f"this index already has {limit} jobs waiting; wait, or cancel some")
        return self.queue.add(connection, index, kind, options, automatic=False)

    def pending(self, connection: Connection, index: IndexRecord) -> Pending:
        active = [job.kind for job in active_jobs(connection, index_id=index.id)]
        needs = read_needs(connection, index, self._store)
        count = len(active) + sum(need.kind not in active for need in needs)
        now = self._store.database.clock(connection)
        setbacks = [need.setback for need in needs if need.setback]
        waiting = [s for s in setbacks if s.retry_at > now and s.job.kind not in active]
        latest = max(waiting or setbacks, key=lambda s: s.job.finished_at or 0, default=None)
        return Pending(count, latest, bool(waiting))

    def queue_upkeep(self, at_once: bool = False) -> None:
        """`at_once` does not wait for a lull in the writes."""
        database = self._store.database
        with database.read() as connection:
            listed = connection.execute(select(indexes.c.id, indexes.c.version))
            versions = {row.id: row.version for row in listed}
            now = database.clock(connection)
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
        """At most a flush and one other job, the first of the index's needs that is ripe."""
        needs = read_needs(connection, index, self._store)
        if not needs:
            until = next_erasure(connection, index.id, self._store)
            self._settled[index.id] = _Settled(index.version, until)
        now, earlier = self._store.database.clock(connection), self._waiting_since.get(index.id, {})
        since = self._waiting_since[index.id] = {n.kind: earlier.get(n.kind, now) for n in needs}
        busy = {job.kind == "flush" for job in active_jobs(connection, index_id=index.id)}

        def is_ripe(need: Need) -> bool:
            has_lull = at_once or now - index.written_at >= need.lull
            return has_lull or now - since[need.kind] >= need.patience

        due: list[Kind] = []
        for need in needs:
            if (need.kind == "flush") not in busy and need.not_before <= now and is_ripe(need):
                due.append(need.kind)
                busy.add(need.kind == "flush")
        return due
