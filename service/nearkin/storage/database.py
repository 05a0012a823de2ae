"""Connections and transactions, with everything that differs between SQLite and Postgres."""

import logging
import sqlite3
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any, ClassVar

import filelock
from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Double,
    Engine,
    create_engine,
    event,
    exc,
    literal_column,
    make_url,
    select,
    text,
)

from nearkin.errors import Damaged, DiskFull, Misconfigured, Unavailable

logger = logging.getLogger(__name__)

SQLITE_FILE = "catalogue.sqlite"
_PEEK = "SELECT i.id, i.version FROM names n JOIN indexes i ON i.id = n.index_id WHERE n.name = "
_LOCK_SECONDS = 60
_STALL_SECONDS = 300
# An internal error is how Postgres reports a standby, or a transaction that it ended for stalling.
_OUTAGES = sqlite3.OperationalError, exc.OperationalError, exc.InterfaceError, exc.InternalError


class Database(ABC):
    engine: Engine
    now: ClassVar[ColumnElement[float]]
    # Whether `peek` is a matter of microseconds, with no network and no lock to wait for.
    is_local: ClassVar[bool]

    @abstractmethod
    def read(self) -> AbstractContextManager[Connection]:
        """A transaction that sees one state of the database."""

    @abstractmethod
    def write(self) -> AbstractContextManager[Connection]:
        """A transaction that is durable once it has ended."""

    @abstractmethod
    def peek(self, name: str) -> tuple[str, int] | None:
        """The id and version of the index with this name or alias. Every read begins with it."""

    @abstractmethod
    def lock_schema(self, connection: Connection) -> None:
        """Keeps other processes from migrating until this transaction ends."""

    @abstractmethod
    def reclaim_space(self) -> None:
        """Returns the space of deleted log entries to the file system."""

    @abstractmethod
    def verify(self) -> None:
        """Raises Damaged unless the database's own structure is sound."""

    def clock(self, connection: Connection) -> float:
        return float(connection.execute(select(self.now)).scalar_one())

    def close(self) -> None:
        self.engine.dispose()


def _damaged(reason: str) -> Damaged:
    return Damaged(f"the database is damaged: {reason}; restore a backup")


def _translate(error: Exception) -> Exception:
    """An error that is the statement's own fault stays as it is."""
    cause = error.orig if isinstance(error, exc.DBAPIError) else error
    code, state = getattr(cause, "sqlite_errorcode", 0), getattr(cause, "sqlstate", None)
    reason = str(cause).partition("\n")[0]
    if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE) or state == "53100":
        return DiskFull("the database's disk is full, so nothing was stored; free some space")
    if code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or state == "XX001":
        return _damaged(reason)
    if isinstance(error, _OUTAGES):
        return Unavailable(f"the database is unavailable: {reason}")
    return error


def _busy() -> Unavailable:
    return Unavailable(
        "the database is too busy, or a stalled process holds its lock; retry shortly"
    )


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (exc.DBAPIError, sqlite3.Error) as error:
        if (translated := _translate(error)) is error:
            raise
        raise translated from error
    except (exc.TimeoutError, filelock.Timeout) as error:
        raise _busy() from error


class Sqlite(Database):
    now = literal_column("((julianday('now') - 2440587.5) * 86400.0)", Double)
    is_local = True

    def __init__(self, path: Path) -> None:
        self._path = path
        # SQLite before 3.51.3 can damage its WAL when two connections write or checkpoint at once.
        self._file_lock = filelock.FileLock(f"{path}.lock", _LOCK_SECONDS, poll_interval=0.002)
        self._write_lock, self._peek_lock = threading.Lock(), threading.Lock()
        with _translated(), self._exclusive(), closing(self._connect()) as connection:
            if not connection.execute("PRAGMA page_count").fetchone()[0]:
                connection.executescript("PRAGMA page_size = 16384; PRAGMA auto_vacuum = 2")
            connection.execute("PRAGMA journal_mode = WAL")
        self._peeker = self._connect()
        self.engine = create_engine(
            URL.create("sqlite", database=str(path)), creator=self._connect, max_overflow=64
        )

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path, _LOCK_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.executescript(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;"
            "PRAGMA secure_delete = FAST; PRAGMA journal_size_limit = 8388608"
        )
        return connection

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        if not self._write_lock.acquire(timeout=_LOCK_SECONDS):
            raise _busy()
        try:
            with self._file_lock:
                yield
        finally:
            self._write_lock.release()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with _translated(), self.engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with _translated(), self._exclusive(), self.engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def peek(self, name: str) -> tuple[str, int] | None:
        try:
            with self._peek_lock:
                found = self._peeker.execute(_PEEK + "?", (name,)).fetchall()
        except sqlite3.DatabaseError:
            with _translated():  # entered only now, since it costs as much as the query
                raise
        return found[0] if found else None

    def lock_schema(self, connection: Connection) -> None:
        """A write transaction already excludes all others."""

    def reclaim_space(self) -> None:
        try:
            with _translated(), self._exclusive(), closing(self._connect()) as connection:
                connection.executescript(
                    "PRAGMA incremental_vacuum; PRAGMA busy_timeout = 200;"
                    "PRAGMA wal_checkpoint(TRUNCATE)"
                )
        except (DiskFull, Unavailable) as error:  # what came before it has been committed
            logger.warning("the database will shrink after a later flush: %s", error.__cause__)

    def verify(self) -> None:
        with self.read() as connection:
            if (found := connection.scalar(text("PRAGMA integrity_check(1)"))) != "ok":
                raise _damaged(" ".join(str(found).split()))
            if orphan := connection.scalar(text("PRAGMA foreign_key_check")):
                raise _damaged(f"a row of the table {orphan} belongs to no index")

    def close(self) -> None:
        self._peeker.close()
        super().close()


class Postgres(Database):
    now = literal_column("CAST(extract(epoch FROM clock_timestamp()) AS float8)", Double)
    is_local = False

    def __init__(self, url: URL) -> None:
        url = url.set(drivername="postgresql+psycopg")
        url = url.set(query={"connect_timeout": "10", **url.query})
        self.engine = create_engine(url, pool_pre_ping=True, max_overflow=10)
        self._peeks = create_engine(url, isolation_level="AUTOCOMMIT", pool_size=4, max_overflow=0)
        event.listen(self.engine, "connect", self._configure)

    @staticmethod
    def _configure(connection: Any, _record: Any) -> None:
        # A process that stalls inside a transaction must not hold an index's lock for ever.
        connection.execute(f"SET idle_in_transaction_session_timeout = '{_STALL_SECONDS}s'")
        connection.execute(f"SET lock_timeout = '{_LOCK_SECONDS}s'")
        # Off, which is a common tuning, would acknowledge a write that a crash can still lose.
        connection.execute(
            "SELECT set_config('synchronous_commit', 'on', false)"
            " WHERE current_setting('synchronous_commit') = 'off'"
        )
        connection.commit()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with _translated(), self.engine.connect() as connection:
            yield connection.execution_options(isolation_level="REPEATABLE READ")

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with _translated(), self.engine.begin() as connection:
            yield connection

    def peek(self, name: str) -> tuple[str, int] | None:
        def ask() -> tuple[str, int] | None:
            with self._peeks.connect() as connection:
                found = connection.exec_driver_sql(_PEEK + "%s", (name,)).first()
            return (found[0], found[1]) if found else None

        with _translated():
            try:
                return ask()
            except exc.DBAPIError as error:  # cheaper than a ping before every read
                if not error.connection_invalidated:
                    raise
                return ask()

    def lock_schema(self, connection: Connection) -> None:
        connection.execute(text("SELECT pg_advisory_xact_lock(hashtext('nearkin.schema'))"))

    def reclaim_space(self) -> None:
        """Autovacuum does it."""

    def verify(self) -> None:
        """That is for Postgres's own tools, which need more rights than Nearkin has."""

    def close(self) -> None:
        self._peeks.dispose()
        super().close()


def open_database(address: str | None, data_dir: Path) -> Database:
    if address is None:
        return Sqlite(data_dir / SQLITE_FILE)
    try:
        url = make_url(address)
    except (exc.ArgumentError, ValueError):
        url = URL.create("unknown")
    if url.get_backend_name() in ("postgresql", "postgres"):
        return Postgres(url)
    if url.get_backend_name() == "sqlite" and url.database and url.database != ":memory:":
        return Sqlite(Path(url.database))
    raise Misconfigured(
        "NEARKIN_DATABASE_URL must look like postgresql://user:password@host/database or "
        "sqlite:///path/to/file"
    )
