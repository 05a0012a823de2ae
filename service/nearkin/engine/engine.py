"""A store as one process works with it: its indexes, aliases, samples and jobs."""

import logging
import threading
from collections.abc import Iterable

from nearkin.arrays import Floats
from nearkin.catalogue.idempotency import KeyedRequest
from nearkin.catalogue.indexes import read_aliases, read_index, read_indexes, resolve_name
from nearkin.engine import descriptions
from nearkin.engine.index import Index
from nearkin.engine.jobs import Jobs
from nearkin.engine.requests import IndexChanges, NewIndex
from nearkin.errors import NearkinError
from nearkin.formats import FileOptions
from nearkin.index_record import IndexRecord
from nearkin.indexes import checks, lifecycle, samples, uploads
from nearkin.indexes.audit import Auditor
from nearkin.indexes.store import Store
from nearkin.indexes.writing.writer import Writer
from nearkin.jobs.scheduler import Scheduler
from nearkin.search.snapshot import Snapshot

logger = logging.getLogger(__name__)


class Engine:
    """The way into a store, for any number of threads. Requires a store that has been migrated.

    It queues jobs, and a worker runs them. A write that is given a `retry` runs only once.
    """

    def __init__(self, store: Store) -> None:
        self.store, self.settings = store, store.settings
        self.writer, self.auditor, self.scheduler = Writer(store), Auditor(store), Scheduler(store)
        self.jobs = Jobs(store)
        self._closing = threading.Event()
        self._housekeeper = threading.Thread(target=self._keep_house, name="house", daemon=True)

    def index(self, name: str) -> Index:
        """The rows of an index or alias, with every write that has been acknowledged so far."""
        return self.index_at(self.store.snapshot(name))

    def index_at(self, snapshot: Snapshot) -> Index:
        return Index(snapshot, self.settings, self.writer, self.auditor)

    def create_index(self, asked: NewIndex) -> tuple[descriptions.Index, bool]:
        """Also returns whether the index is new."""
        index, is_new = lifecycle.create_index(self.store, **asked.model_dump())
        return self.describe(index.name), is_new

    def configure(
        self, name: str, asked: IndexChanges, retry: KeyedRequest | None = None
    ) -> descriptions.Index:
        changes = asked.model_dump(exclude_none=True)
        return self.describe(lifecycle.change_index(self.store, name, changes, retry).name)

    def delete_index(self, name: str) -> None:
        lifecycle.delete_index(self.store, name)

    def describe(self, name: str) -> descriptions.Index:
        with self.store.database.read() as connection:
            index = read_index(connection, resolve_name(connection, name))
            return descriptions.describe(connection, [index], self.scheduler, self.auditor)[0]

    def describe_all(self) -> list[descriptions.Index]:
        with self.store.database.read() as connection:
            indexes = sorted(read_indexes(connection), key=lambda index: index.name)
            return descriptions.describe(connection, indexes, self.scheduler, self.auditor)

    def aliases(self) -> dict[str, str]:
        """Each alias, with its index's name."""
        with self.store.database.read() as connection:
            return read_aliases(connection)

    def set_alias(self, alias: str, name: str, retry: KeyedRequest | None = None) -> str:
        """Returns the index's own name."""
        return lifecycle.set_alias(self.store, alias, name, retry).name

    def delete_alias(self, alias: str) -> None:
        lifecycle.delete_alias(self.store, alias)

    def add_samples(
        self, index: IndexRecord, vectors: Floats, retry: KeyedRequest | None = None
    ) -> int:
        """Returns how many samples the index now has."""
        checks.check_row_count(len(vectors), self.settings)
        stored = checks.stored_vectors(vectors, index, "vectors[{}]".format)
        return samples.add_samples(self.store, index, [stored], retry)

    def import_samples(
        self,
        index: IndexRecord,
        options: FileOptions,
        file: Iterable[bytes],
        key: str | None = None,
    ) -> int:
        """The same, from a file's chunks. `key` is an idempotency key."""
        with (
            uploads.receive(self.store, index, options, file) as upload,
            upload.read(self.store, index) as rows,
        ):
            retry = KeyedRequest.of(key, "samples", upload.fingerprint())
            return samples.add_samples(self.store, index, (b.vectors for b in rows.batches), retry)

    def delete_samples(self, name: str) -> None:
        samples.delete_samples(self.store, name)

    def start_housekeeping(self) -> None:
        """Starts the thread that audits recall, and lets go of files that jobs have replaced."""
        self._housekeeper.start()

    def _keep_house(self) -> None:
        while not self._closing.wait(0.5):
            try:
                self.auditor.run_due(self.store.refresh())
                self.store.files.tidy()
            except NearkinError as error:
                logger.warning("housekeeping will try again: %s", error)
            except Exception:
                if threading.main_thread().is_alive():  # at exit, the thread pool refuses work
                    logger.exception("housekeeping failed, and will try again")

    def close(self) -> None:
        self._closing.set()
        if self._housekeeper.is_alive():
            self._housekeeper.join()
        self.store.close()
