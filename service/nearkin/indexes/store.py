"""The database and the files together, with this process's latest snapshot of each index."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, select

from nearkin.errors import Damaged, NotFound
from nearkin.indexes.loading import catch_up
from nearkin.search.snapshot import Snapshot
from nearkin.settings import Settings
from nearkin.storage import tables
from nearkin.storage.catalogue import NAME, IndexRecord, no_such_index, read_index, resolve_name
from nearkin.storage.database import open_database
from nearkin.storage.files import Files, MissingFile
from nearkin.storage.identity import pair
from nearkin.storage.tampering import TamperGuard


class Store:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.files = Files(settings.data_dir / "files")
        url = settings.database_url
        self.database = open_database(url.get_secret_value() if url else None, settings.data_dir)
        self._snapshots: dict[str, Snapshot] = {}
        self._loading: dict[str, threading.Lock] = {}
        self._remembering = threading.Lock()

    def pair(self, connection: Connection) -> None:
        """Refuses a database and a data folder that do not belong together."""
        self.database.lock_schema(connection)
        pair(connection, self.settings.data_dir, self.files, not self.settings.database_url)

    def guard_files(self) -> None:
        """For the main thread of a process that calls `refresh` often, and must not crash."""
        self.files.guard = TamperGuard()

    def close(self) -> None:
        self._snapshots.clear()
        self.database.close()

    def record(self, name: str) -> IndexRecord:
        """An index's settings and counts, which can be read even if its files are damaged."""
        with self.database.read() as connection:
            return read_index(connection, resolve_name(connection, name))

    def snapshot(self, name: str) -> Snapshot:
        """Holds every write that any process acknowledged before this call."""
        index_id, snapshot = self.snapshot_if_current(name)
        return snapshot or self.load(index_id)

    def snapshot_if_current(self, name: str) -> tuple[str, Snapshot | None]:
        """The index's id, and its snapshot unless that has to be brought up to date first."""
        found = self.database.peek(name) if NAME.fullmatch(name) else None
        if found is None:
            raise no_such_index(name)
        index_id, version = found
        known = self._snapshots.get(index_id)
        return index_id, known if known and known.index.version >= version else None

    def load(self, index_id: str) -> Snapshot:
        with self._loading.setdefault(index_id, threading.Lock()):
            try:
                return self._load(index_id)
            except MissingFile:  # a job may have replaced it since the catalogue was read
                return self._load(index_id)

    def load_afresh(self, index_id: str) -> Snapshot:
        self._forget(index_id)
        try:
            return self.load(index_id)
        finally:
            self._forget(index_id)

    def _load(self, index_id: str) -> Snapshot:
        with self.database.read() as connection:
            index = read_index(connection, index_id)
            snapshot = self._catch_up(connection, index, self._snapshots.get(index_id))
        self.remember(snapshot)
        return snapshot

    @contextmanager
    def locked(self, index_id: str) -> Iterator[tuple[Connection, Snapshot]]:
        """A write transaction in which nobody else can change the index, and its latest state."""
        with self.database.write() as connection:
            index = read_index(connection, index_id, lock=True)
            known = self._snapshots.get(index_id)
            if known and known.index.version > index.version:  # the database was rolled back
                self._forget(index_id)
                known = None
            yield connection, self._catch_up(connection, index, known)

    def _catch_up(
        self, connection: Connection, index: IndexRecord, known: Snapshot | None
    ) -> Snapshot:
        snapshot = catch_up(connection, self.files, index, known)
        if snapshot.count != snapshot.index.live_rows:
            raise Damaged(
                f"the catalogue's entry for {index.name} is damaged: it counts {index.live_rows} "
                f"rows, and the log and the segments hold {snapshot.count}; restore a backup"
            )
        return snapshot

    def remember(self, committed: Snapshot) -> None:
        with self._remembering:
            known = self._snapshots.get(committed.index.id)
            if known is None or known.index.version < committed.index.version:
                self._snapshots[committed.index.id] = committed

    def refresh(self) -> list[Snapshot]:
        """Follows the open indexes, so that replaced files are unmapped and their space freed."""
        if self.files.guard and self.files.guard.keeps_a_writer_waiting():
            self._snapshots.clear()
            gc.collect()  # a traceback may still refer to a snapshot
        held = dict(self._snapshots)
        if not held:
            return []
        with self.database.read() as connection:
            listed = connection.execute(select(tables.indexes.c.id, tables.indexes.c.version))
            versions = {row.id: row.version for row in listed}
        current = []
        for index_id, known in held.items():
            version = versions.get(index_id, -1)
            if version < known.index.version:  # it was deleted, or the database rolled back
                self._forget(index_id)
                continue
            try:
                current.append(known if version == known.index.version else self.load(index_id))
            except (NotFound, Damaged):  # the next request for it is told which
                self._forget(index_id)
        return current

    def _forget(self, index_id: str) -> None:
        self._snapshots.pop(index_id, None)
        self._loading.pop(index_id, None)
