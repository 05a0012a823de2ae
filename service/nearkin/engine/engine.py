"""A store as one process works with it: its indexes, aliases, samples, jobs and keys."""

import logging
import threading

from nearkin.engine.grants import current_grant
from nearkin.engine.index import Index
from nearkin.engine.indexes import Indexes
from nearkin.engine.jobs import Jobs
from nearkin.engine.keys import Keys
from nearkin.engine.samples import Samples
from nearkin.errors import NearkinError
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
        self.indexes = Indexes(store, self.auditor)
        self.samples, self.jobs, self.keys = Samples(store), Jobs(store), Keys(store)
        self._closing = threading.Event()
        self._housekeeper = threading.Thread(target=self._keep_house, name="house", daemon=True)

    def index(self, name: str) -> Index:
        """The rows of an index or alias, with every write that has been acknowledged so far."""
        return self.index_at(self.store.snapshot(name))

    def index_at(self, snapshot: Snapshot) -> Index:
        if (grant := current_grant.get()).index_ids is not None:
            grant.check_index(snapshot.index.id)
        return Index(snapshot, grant, self.settings, self.store, self.writer, self.auditor)

    def start_housekeeping(self) -> None:
        """Starts the thread that audits recall, and lets go of idle indexes and old files."""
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
