"""A catalogue in a SQLite file, which the processes of one machine share."""

import logging
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import filelock
from sqlalchemy import URL, Connection, Double, create_engine, literal_column, text

from nearkin.errors import DiskFull, Unavailable
from nearkin.storage.database import LOCK_SECONDS, PEEK, Database, busy, damaged, translated_errors

logger = logging.getLogger(__name__)

SQLITE_FILE = "catalogue.sqlite"


class Sqlite(Database):
    now = literal_column("((julianday('now') - 2440587.5) * 86400.0)", Double)
    is_local = True

    def __init__(self, path: Path) -> None:
        self._path = path
        # SQLite before 3.51.3 can damage its WAL when two connections write or checkpoint at once.
        self._file_lock = filelock.FileLock(f"{path}.lock", LOCK_SECONDS, poll_interval=0.002)
        self._write_lock, self._peek_lock = threading.Lock(), threading.Lock()
        with translated_errors(), self._exclusive(), closing(self._connect()) as connection:
            if not connection.execute("PRAGMA page_count").fetchone()[0]:
                connection.executescript("PRAGMA page_size = 16384; PRAGMA auto_vacuum = 2")
            connection.execute("PRAGMA journal_mode = WAL")
        self._peeker = self._connect()
        self.engine = create_engine(
            URL.create("sqlite", database=str(path)), creator=self._connect, max_overflow=64
        )

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path, LOCK_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.executescript(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;"
            "PRAGMA secure_delete = FAST; PRAGMA journal_size_limit = 8388608"
        )
        return connection

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        if not self._write_lock.acquire(timeout=LOCK_SECONDS):
            raise busy()
        try:
            with self._file_lock:
                yield
        finally:
            self._write_lock.release()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with translated_errors(), self.engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with translated_errors(), self._exclusive(), self.engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def peek(self, name: str) -> tuple[str, int] | None:
        try:
            with self._peek_lock:
                found = self._peeker.execute(PEEK + "?", (name,)).fetchall()
        except sqlite3.DatabaseError:
            with translated_errors():  # entered only now, since it costs as much as the query
                raise
        return found[0] if found else None

    def lock_schema(self, connection: Connection) -> None:
        """A write transaction already excludes all others."""

    def reclaim_space(self) -> None:
        try:
            with translated_errors(), self._exclusive(), closing(self._connect()) as connection:
                connection.executescript(
                    "PRAGMA incremental_vacuum; PRAGMA busy_timeout = 200;"
                    "PRAGMA wal_checkpoint(TRUNCATE)"
                )
        except (DiskFull, Unavailable) as error:  # what came before it has been committed
            logger.warning("the database will shrink after a later flush: %s", error.__cause__)

    def verify(self) -> None:
        with self.read() as connection:
            if (found := connection.scalar(text("PRAGMA integrity_check(1)"))) != "ok":
                raise damaged(" ".join(str(found).split()))
            if orphan := connection.scalar(text("PRAGMA foreign_key_check")):
                raise damaged(f"a row of the table {orphan} belongs to no index")

    def close(self) -> None:
        self._peeker.close()
        super().close()
