"""The database and the files together, with this process's latest snapshot of each open index."""

import gc
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from weakref import WeakValueDictionary

from nearkin import _native
from nearkin.catalogue import Connection
from nearkin.catalogue.database.opening import open_database
from nearkin.catalogue.edits import Edit, apply_edit
from nearkin.catalogue.identity import check_pair, pair, read_serving_simd, set_serving_simd
from nearkin.catalogue.indexes import (
    NAME,
    no_such_index,
    read_index,
    read_named,
    read_versions,
    update_field,
)
from nearkin.errors import Damaged, DiskFull, Misconfigured, NotFound
from nearkin.index_record import IndexRecord
from nearkin.indexes.loading import catch_up
from nearkin.indexes.open_indexes import OpenIndexes
from nearkin.search.executor import Executor
from nearkin.search.snapshot import Snapshot
from nearkin.settings import Settings
from nearkin.storage.files.base import Files, MissingFile
from nearkin.storage.files.cache import CacheFull
from nearkin.storage.files.folder import Folder
from nearkin.storage.files.privacy import close_data_folder
from nearkin.storage.residency import EvictionWatch

# An index with a longer tail is about to be flushed again, and following it means reading that
# tail. So a process that gets no reads of it follows it only this often.
_BUSY_TAIL_BYTES, _BUSY_FOLLOW_SECONDS = 2**20, 10


def _open_executor(settings: Settings) -> Executor:
    """obstore and Ray are loaded only where they are used."""
    url = settings.database_url.get_secret_value() if settings.database_url else ""
    if not settings.storage_url:
        if settings.ray_address:
            raise Misconfigured("NEARKIN_RAY_ADDRESS needs NEARKIN_STORAGE_URL, to share the files")
        return Executor(Folder(settings.data_dir))
    if not url.startswith("postgres"):
        raise Misconfigured("NEARKIN_STORAGE_URL needs a Postgres database in NEARKIN_DATABASE_URL")
    from nearkin.storage.files.bucket import Bucket

    bucket = Bucket(settings.storage_url, settings.data_dir, settings.max_cache_bytes)
    if not settings.ray_address:
        return Executor(bucket)
    if not find_spec("ray"):
        raise Misconfigured("NEARKIN_RAY_ADDRESS needs Ray; install Nearkin with its extra, [ray]")
    from nearkin.shards.executor import RayExecutor

    return RayExecutor(bucket, settings.ray_address)


class Store:
    """A catalogue and its files, as one process has them open. Any thread may use it."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.executor = settings, _open_executor(settings)
        self._open, self._evictions = OpenIndexes(settings), EvictionWatch()
        # After a failover that lost writes, their versions are given to other writes.
        self.database = open_database(settings, self.files, on_restart=self._open.close_all)
        self._loading: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._follows_busy_at = 0.0

    @property
    def files(self) -> Files:
        return self.executor.files

    def pair(self, connection: Connection) -> None:
        """Takes the database and the files for one store, and closes it to other users."""
        self.database.lock_schema(connection)
        pair(connection, self.files, not self.settings.database_url)
        self.files.make_private()
        close_data_folder(self.settings.data_dir)

    def check_pair(self, connection: Connection) -> None:
        """Refuses a database and files that do not belong together."""
        check_pair(connection, self.files, not self.settings.database_url)

    def note_serving(self) -> None:
        """Tells the workers, whose CPUs may differ, which instruction set will scan their codes."""
        # A server must start on a full disk, since it is the way to delete something.
        with suppress(DiskFull), self.database.write() as connection:
            set_serving_simd(connection, _native.simd_level())

    def serving_simd(self) -> str | None:
        """The instruction set of the server that started last, if any has."""
        with self.database.read() as connection:
            return read_serving_simd(connection)

    def close(self) -> None:
        self._open.close_all()
        self.database.close()

    def record(self, name: str) -> IndexRecord:
        """An index's settings and counts, which can be read even if its files are damaged."""
        with self.database.read() as connection:
            return read_named(connection, name)

    def snapshot(self, name: str) -> Snapshot:
        """A snapshot with every write that any process acknowledged before this call."""
        found = self.database.peek(name) if NAME.fullmatch(name) else None
        if found is None:
            raise no_such_index(name)
        return self.known(*found[:2]) or self.load(found[0])

    def known(self, index_id: str, version: int) -> Snapshot | None:
        """The snapshot that this process holds, unless it is from before this version."""
        known = self._open.use(index_id)
        return known if known and known.index.version >= version else None

    def load(self, index_id: str) -> Snapshot:
        with self._loading.setdefault(index_id, threading.Lock()):
            with suppress(MissingFile):  # a job may have replaced it since the catalogue was read
                try:
                    return self._load(index_id)
                except CacheFull:  # the older snapshot may be what is in the way
                    if not self._open.close(index_id):
                        raise
            return self._load(index_id)

    def load_afresh(self, index_id: str) -> Snapshot:
        self._open.close(index_id)
        try:
            return self.load(index_id)
        finally:
            self._open.close(index_id)

    def _load(self, index_id: str) -> Snapshot:
        with self.database.read() as connection:
            index = read_index(connection, index_id)
            snapshot = self._catch_up(connection, index, self._open.get(index_id))
        self.remember(snapshot)
        return snapshot

    @contextmanager
    def locked(self, index_id: str) -> Iterator[tuple[Connection, Snapshot]]:
        """A write transaction in which nobody else can change the index, and its latest state."""
        with self.database.write() as connection:
            index = read_index(connection, index_id, lock=True)
            known = self._open.use(index_id)
            if known and known.index.version > index.version:  # the database was rolled back
                self._open.close(index_id)
                known = None
            yield connection, self._catch_up(connection, index, known)

    def apply(self, connection: Connection, locked: IndexRecord, edit: Edit) -> None:
        apply_edit(self.database, connection, self.files, locked, edit)

    def read_back(self, connection: Connection, index_id: str, known: Snapshot | None) -> Snapshot:
        """Loads the segments of an edit before it commits, and recounts each field's rows."""
        after = catch_up(connection, self.executor, read_index(connection, index_id), known)
        update_field(connection, after.index, unindexed=after.unindexed)
        for named in after.fields[1:]:
            update_field(connection, named.index, **named.recounted(named.index))
        return after

    def _catch_up(
        self, connection: Connection, index: IndexRecord, known: Snapshot | None
    ) -> Snapshot:
        snapshot = catch_up(connection, self.executor, index, known)
        if snapshot.count != snapshot.index.live_rows:
            raise Damaged(
                f"the catalogue's entry for {index.name} is damaged: it counts {index.live_rows} "
                f"rows, and the log and the segments hold {snapshot.count}; restore a backup"
            )
        return snapshot

    def remember(self, committed: Snapshot) -> None:
        self._open.keep(committed)

    def refresh(self) -> list[Snapshot]:
        """Closes the idle indexes and follows the others, so that replaced files are unmapped and
        their space freed. Returns the snapshots of those that stay open."""
        if self.files.must_let_go():
            self.close_indexes()
        self._open.close_idle()
        self._evictions.check()
        held = {known.index.id: known.index.version for known in self._open.snapshots()}
        if not held:
            return []
        with self.database.read() as connection:
            versions = read_versions(connection, held)
        if follows_busy := time.monotonic() >= self._follows_busy_at:
            self._follows_busy_at = time.monotonic() + _BUSY_FOLLOW_SECONDS
        for index_id, known in held.items():
            version, layout, tail_bytes = versions.get(index_id, (-1, -1, 0))
            is_wanted = follows_busy or tail_bytes < _BUSY_TAIL_BYTES
            if version < known:  # it was deleted, or the database rolled back
                self._open.close(index_id)
            elif layout > known and is_wanted:  # log entries alone free no file
                try:
                    self.load(index_id)
                except (NotFound, Damaged, CacheFull):  # the next request for it is told which
                    self._open.close(index_id)
        return self._open.snapshots()

    def close_indexes(self) -> None:
        self._open.close_all()
        gc.collect()  # a traceback may still refer to a snapshot
