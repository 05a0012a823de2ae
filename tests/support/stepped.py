"""The engine with no worker: a test runs each job itself, and can step in between its writes."""

import msgspec
import numpy as np
from sqlalchemy import select

from nearkin.catalogue import tables
from nearkin.catalogue.garbage import sweep
from nearkin.catalogue.indexes import read_index
from nearkin.catalogue.jobs import active_jobs, read_job
from nearkin.catalogue.manifest import sample_keys
from nearkin.engine import Batch, Engine
from nearkin.engine.opening import open_store
from nearkin.engine.requests import Delete, Listing
from nearkin.engine.store_requests import NewIndex
from nearkin.formats import FileOptions
from nearkin.indexes.listing import list_rows
from nearkin.indexes.ordering import ById
from nearkin.indexes.store import Store
from nearkin.jobs.attempt import attempt
from nearkin.quantize.options import TrainingOptions
from nearkin.settings import Settings
from nearkin.storage.model_file import model_key
from nearkin.storage.segments.descriptor import SegmentDescriptor, dense_layouts

NAME = "rows"
DIMENSION = 8
CHEAP_TRAINING = {"quantizer": "pq", "subquantizers": DIMENSION, "bits": 4, "lists": 4}


def watch_writes(files, after_write):
    """Calls `after_write` with each key: the gap between a job's build and its publish."""
    write = files.write

    def watched(key, chunks, **options):
        size = write(key, chunks, **options)
        after_write(key)
        return size

    files.write = watched


def every_row(snapshot, namespace=b""):
    """In the order of their ids."""
    return [row for _, row in list_rows(snapshot, namespace, None, ById(), None, 10**6)]


class SteppedEngine(Engine):
    """Stands for one server. Each job gets snapshots of its own, as its child process would."""

    def __init__(self, data_dir, database_url, **settings):
        settings = {"data_dir": data_dir, "database_url": database_url} | settings
        super().__init__(open_store(Settings(**{"lease_seconds": 3600} | settings)))
        self.folder = data_dir / "files"

    def restart(self):
        self.close()
        super().__init__(Store(self.settings))

    def forget(self):
        """As good as a restart, but for keeping the connections."""
        self.store._open.close_all()

    def create(self, name=NAME, **options):
        self.indexes.create(
            NewIndex(name=name, dimension=DIMENSION, metric="l2", auto_train=False, **options)
        )

    def snapshot(self, name=NAME):
        return self.store.snapshot(name)

    def upsert(self, ids, vectors, metadata=None, name=NAME, namespace=None):
        documents = list(map(msgspec.json.encode, metadata)) if metadata else [b""] * len(ids)
        return self.index(name).write(
            Batch(ids, np.asarray(vectors, np.float32), documents, namespace)
        )

    def update(self, ids, patches, name=NAME, namespace=None):
        return self.index(name).update(
            ids, list(map(msgspec.json.encode, patches)), namespace=namespace
        )

    def delete(self, ids, name=NAME, namespace=None):
        return self.index(name).delete(Delete(ids=ids, namespace=namespace))

    def ids(self, name=NAME):
        page = self.index(name).page(Listing(limit=self.settings.max_batch_rows))
        assert page.cursor is None
        return page.rows.ids

    def request(self, kind, name=NAME, using=None, **options):
        """Queues a job as a user would or, for a flush, as upkeep would."""
        if kind == "train":
            options = TrainingOptions(**CHEAP_TRAINING | options)
            return self.job(self.jobs.train(name, options, using=using))
        if kind == "compact":
            return self.job(self.jobs.compact(name))
        index_id = self.store.record(name).id
        with self.store.database.write() as connection:
            index = read_index(connection, index_id, lock=True)
            return self.scheduler.queue.add(connection, index, kind, {}, automatic=True)

    def request_import(self, ids, vectors, metadata, name=NAME, namespace=None):
        rows = zip(ids, np.asarray(vectors, np.float32).tolist(), metadata, strict=True)
        lines = [msgspec.json.encode({"id": str(i), "vector": v, **m}) + b"\n" for i, v, m in rows]
        index, options = self.store.record(name), FileOptions("jsonl")
        return self.job(self.jobs.import_file(index, options, lines, namespace=namespace))

    def attempt(self, claimed, after_write=lambda key: None, progress=lambda done: None):
        """Returns the job as it ended."""
        store = Store(self.settings)
        store.database.close()  # sharing connections saves most of a small job's time
        store.database = self.store.database
        watch_writes(store.files, after_write)
        attempt(store, claimed, progress)
        return self.job(claimed)

    def claim(self, job):
        claimed = self.scheduler.queue.claim(job)
        assert claimed, f"{job} could not be claimed"
        return claimed

    def run(self, kind, after_write=lambda key: None, name=NAME, **options):
        job = self.attempt(self.claim(self.request(kind, name, **options)), after_write)
        assert job.state == "succeeded", job
        return job

    def job(self, job):
        """The job's row in the queue, which a claim needs."""
        with self.store.database.read() as connection:
            return read_job(connection, job.id)

    def cancel(self, job):
        return self.jobs.cancel(job.id)

    def due(self):
        self.scheduler.queue_upkeep(at_once=True)
        with self.store.database.read() as connection:
            return active_jobs(connection)

    def settle(self, after_write=lambda key: None, most_jobs=12):
        """Runs upkeep until there is none, and returns the jobs."""
        ended = []
        while due := self.due():
            assert len(ended) < most_jobs, f"upkeep loops: {[job.kind for job in ended]}"
            ended.append(self.attempt(self.claim(due[0]), after_write))
        return ended

    def sweep(self):
        sweep(self.store.database, self.store.files)

    def files(self):
        return self.store.files.names()

    def catalogued_files(self):
        with self.store.database.read() as connection:
            keys = []
            for index_id in connection.scalars(select(tables.indexes.c.id)).all():
                keys += sample_keys(connection, index_id)
            for row in connection.execute(select(tables.models)):
                keys.append(model_key(row.index_id, row.id))
            for row in connection.execute(select(tables.segments)):
                dense = dense_layouts({"": row.model_id} | row.named_models, row.has_vectors)
                others = row.text_signature is not None, row.has_sparse
                keys += SegmentDescriptor(row.index_id, row.id, dense, *others).keys
        return set(keys)
