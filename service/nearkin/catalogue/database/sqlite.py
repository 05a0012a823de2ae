"""A catalogue in a SQLite file, which the processes of one machine share."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

from sqlalchemy import URL, Connection, Double, create_engine, literal_column, text

from nearkin.catalogue.database import LOCK_SECONDS, Database, busy, damaged, translated_errors
from nearkin.catalogue.database.peeks import LocalPeeks, Peek, SharedPeeks
from nearkin.catalogue.database.sqlite_files import SqliteFiles
from nearkin.catalogue.database.sqlite_versions import allow_long_lists, require_supported
from nearkin.errors import DiskFull, Unavailable
from nearkin.host import temporary_folder

logger = logging.getLogger(__name__)

SQLITE_FILE = "catalogue.sqlite"
_PEEK = """SELECT i.id, i.version, (SELECT revocations FROM identity)
    FROM names n JOIN indexes i ON i.id = n.index_id WHERE n.name = ?"""
_WAL_BYTES = 2**24  # past which a commit is followed by a checkpoint
_READERS_MILLISECONDS = 200  # how long writers are kept waiting while a checkpoint waits for reads


class Sqlite(Database):
    now = literal_column("((julianday('now') - 2440587.5) * 86400.0)", Double)
    is_local = True

    def __init__(self, path: Path, has_files: Callable[[], bool] = lambda: True) -> None:
        require_supported()
        super().__init__(has_files)
        self._files, self._was_in_place = SqliteFiles(path), True
        self._write_lock, self._peek_lock = threading.Lock(), threading.Lock()
        with translated_errors(), self._exclusive(), closing(self._connect()) as connection:
            if not connection.execute("PRAGMA page_count").fetchone()[0]:
                # Small pages, since a commit of one row writes about six of them.
                connection.executescript("PRAGMA page_size = 4096; PRAGMA auto_vacuum = 2")
            connection.execute("PRAGMA journal_mode = WAL")
            if not temporary_folder():  # VACUUM needs one, and unlinks its file there at once
                folder = str(path.parent.absolute()).replace("'", "''")
                connection.execute(f"PRAGMA temp_store_directory = '{folder}'")
            self._peeker = self._connect()
            self._files.remember()
        self._is_open = True
        self.engine = create_engine(
            URL.create("sqlite", database=str(path)), creator=self._connect, max_overflow=64
        )
        allow_long_lists(self.engine)

    def _connect(self) -> sqlite3.Connection:
        """The pragmas read the database, so the connection has all its files open."""
        connection = sqlite3.connect(
            self._files.main, timeout=LOCK_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.executescript(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;"
            "PRAGMA secure_delete = FAST; PRAGMA wal_autocheckpoint = 0;"
            f"PRAGMA journal_size_limit = {_WAL_BYTES}"
        )
        return connection

    def is_in_place(self) -> bool:
        self._was_in_place = found = super().is_in_place() and self._files.are_in_place()
        return found

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        """SQLite before 3.51.3 can damage its WAL if two write or checkpoint at once."""
        if not self._write_lock.acquire(timeout=LOCK_SECONDS):
            raise busy()
        try:
            with self._files.locked(LOCK_SECONDS):
                yield
        finally:
            self._write_lock.release()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        self._require_in_place()  # first, since taking the lock needs the folder
        with translated_errors(), self._exclusive():
            self._require_in_place()
            yield

    @contextmanager
    def read(self) -> Iterator[Connection]:
        self._require_in_place()
        with translated_errors(), self.engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self._writing():
            with self.engine.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
            self._require_in_place()
            try:
                if self._files.wal.stat().st_size > _WAL_BYTES:
                    self._checkpoint("PASSIVE")
            except (sqlite3.OperationalError, OSError) as error:  # the commit stands
                logger.warning("the WAL will be checkpointed after a later write: %s", error)

    def peek(self, name: str) -> Peek:
        if not self._was_in_place:  # as the last transaction found; a server has two a second
            self._require_in_place()
        try:
            with self._peek_lock:
                found = self._peeker.execute(_PEEK, (name,)).fetchall()
        except sqlite3.DatabaseError:
            with translated_errors():  # entered only now, since it costs as much as the query
                raise
        return found[0] if found else None

    def shared_peeks(self) -> SharedPeeks:
        return LocalPeeks(self.peek)

    def lock_schema(self, connection: Connection) -> None:
        """A write transaction already excludes all others."""

    def reclaim_space(self) -> None:
        try:
            with self._writing(), closing(self._connect()) as connection:
                connection.executescript("PRAGMA incremental_vacuum")
                self._checkpoint("TRUNCATE")
        except (DiskFull, Unavailable) as error:  # what came before it has been committed
            logger.warning("the database will shrink after a later flush: %s", error)

    def erase_deleted(self, seconds: float = LOCK_SECONDS) -> None:
        """Runs VACUUM. Nothing else clears both the free pages and the unused parts of others."""
        deadline = time.monotonic() + seconds
        with self._writing(), closing(self._connect()) as connection:
            connection.execute("VACUUM")
        while True:
            with self._writing():
                if self._checkpoint("TRUNCATE"):
                    return
            if time.monotonic() >= deadline:
                raise Unavailable("a long read, such as a backup's, keeps deleted rows on disk")
            time.sleep(_READERS_MILLISECONDS / 1000)  # the writers' turn

    def _checkpoint(self, mode: Literal["PASSIVE", "TRUNCATE"]) -> bool:
        """Copies the WAL to the main file. False if readers are in the way. Requires the lock."""
        with closing(self._connect()) as connection, self._files.checkpointing():
            connection.execute(f"PRAGMA busy_timeout = {_READERS_MILLISECONDS}")
            return not connection.execute(f"PRAGMA wal_checkpoint({mode})").fetchone()[0]

    def verify(self) -> None:
        with self.read() as connection:
            if (found := connection.scalar(text("PRAGMA integrity_check(1)"))) != "ok":
                raise damaged(" ".join(str(found).split()))
            if orphan := connection.scalar(text("PRAGMA foreign_key_check")):
                raise damaged(f"a row of the table {orphan} belongs to no index")

    def close(self) -> None:
        try:
            if self._is_open and self._files.is_wal_orphaned():
                # Its commits follow the file that has gone, and do not damage the next.
                with translated_errors(), self._exclusive():
                    self._peeker.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            self._is_open = False
            self._peeker.close()
            super().close()
