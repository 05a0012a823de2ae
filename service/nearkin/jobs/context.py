"""The context of a job: what one attempt at it is given, and how it publishes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from nearkin.catalogue import Connection
from nearkin.catalogue.garbage import stage_files
from nearkin.catalogue.jobs import JobRecord
from nearkin.catalogue.queue import Queue
from nearkin.errors import Unavailable
from nearkin.indexes.store import Store
from nearkin.search.snapshot import Snapshot
from nearkin.storage.container import Contents

Progress = Callable[[float], None]


@dataclass
class JobContext:
    """A claimed job, with the store that it works on and a way to report its progress."""

    store: Store
    queue: Queue
    job: JobRecord
    progress: Progress
    _restarts: int = field(init=False)

    def __post_init__(self) -> None:
        self._restarts = self.store.database.restarts

    def snapshot(self) -> Snapshot:
        return self.store.load(self.job.index_id)

    def field(self) -> Snapshot:
        """The latest snapshot, as a view of the dense field that the job is for."""
        return self.snapshot().using(self.job.using)

    def stage(self, start: float, stop: float) -> Progress:
        return lambda done: self.progress(start + (stop - start) * done)

    def write_files(self, contents: Mapping[str, Contents]) -> None:
        stage_files(self.store.database, self.store.files, contents, self.job.id)

    @contextmanager
    def publishing(self) -> Iterator[tuple[Connection, Snapshot]]:
        """Locks the index and gives its latest state. Raises LeaseLost if the job has moved on."""
        self.snapshot()  # catches up before writers are made to wait
        with self.store.locked(self.job.index_id) as (connection, snapshot):
            self.queue.renew(connection, self.job)
            if self.store.database.restarts != self._restarts:  # what it has read may be lost
                raise Unavailable("the database restarted or failed over while the job ran")
            if not self.store.files.is_remote:  # this process may have opened a replaced folder
                self.store.check_pair(connection)
            yield connection, snapshot

    def succeed(self, result: dict[str, Any]) -> None:
        with self.store.database.write() as connection:
            self.queue.succeed(connection, self.job, result)
