"""The jobs that users ask for, watch and cancel. The scheduler queues the upkeep."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from nearkin.catalogue import Connection
from nearkin.catalogue.garbage import hand_to_job
from nearkin.catalogue.idempotency import KeyedRequest
from nearkin.catalogue.indexes import read_index
from nearkin.catalogue.jobs import JobRecord, Kind, active_jobs, options_using, read_job, read_jobs
from nearkin.catalogue.manifest import count_samples
from nearkin.catalogue.queue import Queue
from nearkin.engine.descriptions import Job, describe_jobs
from nearkin.engine.grants import current_grant, read_granted
from nearkin.engine.store_requests import Comparison, JobChoice
from nearkin.errors import Invalid, Overloaded
from nearkin.formats import FileOptions
from nearkin.index_record import IndexRecord
from nearkin.indexes import uploads
from nearkin.indexes.store import Store
from nearkin.jobs.kinds.compare import choose_candidates
from nearkin.jobs.kinds.importing import job_options
from nearkin.jobs.kinds.train import check_trainable
from nearkin.quantize.options import TrainingOptions


class Jobs:
    """A store's jobs. A method that starts one returns as soon as it is queued."""

    def __init__(self, store: Store) -> None:
        self._store, self._database = store, store.database
        self._queue = Queue(store.database, store.settings.lease_seconds)

    def train(
        self,
        name: str,
        options: TrainingOptions,
        retry: KeyedRequest | None = None,
        using: str | None = None,
    ) -> Job:
        def add(connection: Connection, index: IndexRecord) -> JobRecord:
            index = index.chosen(using)
            check_trainable(index, count_samples(connection, index), options)
            for job in active_jobs(connection, index_id=index.id, automatic=True):
                if job.kind != "flush":
                    self._queue.withdraw(connection, job)
            return self._add(connection, index, "train", options.model_dump(exclude_none=True))

        return self._start(self._store.record(name), add, retry)

    def compare(self, name: str, asked: Comparison) -> Job:
        def add(connection: Connection, index: IndexRecord) -> JobRecord:
            index = index.chosen(asked.using)
            chosen = choose_candidates(index, count_samples(connection, index), asked.candidates)
            candidates = [options.model_dump(exclude_none=True) for options in chosen]
            return self._add(connection, index, "compare", {"candidates": candidates})

        return self._start(self._store.record(name), add)

    def compact(self, name: str) -> Job:
        return self._start(self._store.record(name), partial(self._add, kind="compact", options={}))

    def import_file(
        self,
        index: IndexRecord,
        options: FileOptions,
        file: Iterable[bytes],
        key: str | None = None,
        namespace: str | None = None,
        using: str | None = None,
    ) -> Job:
        """Stores the file's chunks first. `key` is an idempotency key.

        `using` names the dense field that gets the file's vectors.
        """
        grant = current_grant.get()
        grant.check_index(index.id)
        name = index.chosen(using).field_name
        if name and index.dimension:
            raise Invalid(
                f"every row of {index.name!r} needs its unnamed vector, so a file cannot hold only "
                f"{name!r}; leave using out, and give the file a column called {name!r}"
            )
        into = grant.namespace_for(namespace, self._store.settings)
        if grant.namespace is not None:  # once it is named, the file can name no other
            namespace = into.decode()

        def add(connection: Connection, index: IndexRecord) -> JobRecord:
            saved = job_options(upload, namespace)
            job = self._add(connection, index.using(name), "import", saved)
            hand_to_job(connection, upload.key, job.id)
            return job

        with uploads.receive(self._store, index, options, file) as upload:
            retry = KeyedRequest.of(key, "imports", upload.fingerprint(name))
            return self._start(index, add, retry and retry.within(into))

    def get(self, job_id: str) -> Job:
        with self._database.read() as connection:
            return _describe(connection, read_job(connection, job_id, **_granted()))

    def find(self, asked: JobChoice) -> list[Job]:
        """The matching jobs, newest first."""
        wanted = asked.model_dump(include={"kind", "state", "automatic"}, exclude_none=True)
        with self._database.read() as connection:
            if asked.index is not None:
                wanted["index_id"] = read_granted(connection, asked.index).id
            found = read_jobs(connection, asked.limit, **wanted, **_granted())
            return describe_jobs(connection, found)

    def cancel(self, job_id: str) -> Job:
        with self._database.write() as connection:
            return _describe(connection, self._queue.cancel(connection, job_id))

    def _start(
        self,
        index: IndexRecord,
        add: Callable[[Connection, IndexRecord], JobRecord],
        retry: KeyedRequest | None = None,
    ) -> Job:
        """Calls `add` under the index's lock, unless this is a retry of a request that did."""
        with self._database.write() as connection:
            index = read_index(connection, index.id, lock=True)
            if retry and (earlier := retry.earlier_result(connection, index.id)):
                return _describe(connection, read_job(connection, earlier))
            job = add(connection, index)
            if retry:
                retry.record(self._database, connection, index.id, job.id)
            return _describe(connection, job)

    def _add(
        self, connection: Connection, index: IndexRecord, kind: Kind, options: dict[str, Any]
    ) -> JobRecord:
        limit = self._store.settings.max_queued_jobs
        if len(active_jobs(connection, index_id=index.id, automatic=False)) >= limit:
            raise Overloaded(f"this index already has {limit} jobs waiting; wait, or cancel some")
        options = options_using(index.field_name, options)
        return self._queue.add(connection, index, kind, options, automatic=False)


def _describe(connection: Connection, job: JobRecord) -> Job:
    return describe_jobs(connection, [job])[0]


def _granted() -> dict[str, Any]:
    """The jobs that the caller may see, as arguments for `read_jobs`."""
    grant = current_grant.get()
    namespace = None if grant.namespace is None else grant.namespace.decode()
    return {"index_ids": grant.index_ids, "namespace": namespace}
