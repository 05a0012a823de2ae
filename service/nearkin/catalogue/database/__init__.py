"""What Nearkin asks of a database, and the errors that it gives. See `sqlite` and `postgres`."""

import logging
import re
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from typing import ClassVar

from sqlalchemy import ColumnElement, Connection, Engine, exc, select

from nearkin.catalogue.database.peeks import Peek, SharedPeeks
from nearkin.errors import Damaged, DiskFull, Misconfigured, Unavailable

logger = logging.getLogger(__name__)

LOCK_SECONDS = 60
REPLACED = (
    "the data folder or its catalogue was moved, deleted or replaced while in use; put it back, or "
    "restart every server and worker"
)
OWN_SCHEMA = (
    "give Nearkin an empty database that its user owns, or run CREATE SCHEMA nearkin AUTHORIZATION "
    "<its user> and add ?options=-csearch_path%3Dnearkin to NEARKIN_DATABASE_URL"
)
NEEDS_UNICODE = "give Nearkin a database that was created with ENCODING 'UTF8'"
# What to do about an error of Postgres's that no retry will mend, by its SQLSTATE.
_REMEDIES = {
    "42501": f"connect as the owner of Nearkin's tables or, for a new store, {OWN_SCHEMA}",
    "3F000": OWN_SCHEMA,  # there is no schema that the user may use
    "42P07": OWN_SCHEMA,  # the name of a table is taken
    "42710": OWN_SCHEMA,  # so is the name of a type, which each table also needs
    "22P05": NEEDS_UNICODE,
}
# An error at login has no SQLSTATE. These are Postgres's words for it, and PgBouncer's.
_NO_CONNECTION_LEFT = re.compile(
    "too many (clients|connections)|slots are reserved|max_client_conn"
)
# An internal error is how Postgres reports a standby, or a transaction that it ended for stalling.
_OUTAGES = sqlite3.OperationalError, exc.OperationalError, exc.InterfaceError, exc.InternalError


# Every commit reads the clock, and building that statement takes longer than running it.
_select = lru_cache(select)


class Database(ABC):
    """The SQL database that holds a store's catalogue, and the source of its transactions."""

    engine: Engine
    now: ClassVar[ColumnElement[float]]
    is_local: ClassVar[bool]  # whether it is a file, and not a server
    # How often the database's server has been seen to change, perhaps for one that was behind.
    restarts = 0

    def __init__(self, has_files: Callable[[], bool]) -> None:
        """No write is acknowledged unless `has_files` says that the store's files are in place."""
        self._has_files = has_files

    @abstractmethod
    def read(self) -> AbstractContextManager[Connection]:
        """A transaction that sees one state of the database."""

    @abstractmethod
    def write(self) -> AbstractContextManager[Connection]:
        """A transaction that is durable once it has ended."""

    @abstractmethod
    def peek(self, name: str) -> Peek:
        """The id and version of the index with this name or alias. Every read begins with it."""

    @abstractmethod
    def shared_peeks(self) -> SharedPeeks:
        """`peek` for the event loop that is running."""

    @abstractmethod
    def lock_schema(self, connection: Connection) -> None:
        """Keeps other processes from migrating until this transaction ends."""

    @abstractmethod
    def reclaim_space(self) -> None:
        """Returns the space of deleted log entries to the file system."""

    @abstractmethod
    def erase_deleted(self, seconds: float = LOCK_SECONDS) -> None:
        """Removes every trace of what has been deleted from the files that Nearkin controls.

        Call it outside any transaction. Raises Unavailable if readers delay it for `seconds`.
        """

    @abstractmethod
    def verify(self) -> None:
        """Raises Damaged unless the database's own structure is sound."""

    def require_unicode(self, connection: Connection) -> None:  # noqa: B027
        """Refuses a database that cannot hold every character."""

    def try_to_erase_deleted(self) -> None:
        """Erases for a request whose work is committed, and which must neither fail nor hang."""
        try:
            self.erase_deleted(seconds=1)
        except (DiskFull, Unavailable) as error:
            logger.warning("the worker will erase what was deleted: %s", error)

    def is_in_place(self) -> bool:
        """Whether what this process has open on its own disk is what a restart would open."""
        return self._has_files()

    def _require_in_place(self) -> None:
        if not self.is_in_place():
            raise Unavailable(REPLACED)

    def clock(self, connection: Connection) -> float:
        return float(connection.execute(_select(self.now)).scalar_one())

    def close(self) -> None:
        self.engine.dispose()


def damaged(reason: str) -> Damaged:
    return Damaged(f"the database is damaged: {reason}; restore a backup")


def _translate(error: Exception) -> Exception:
    """An error that is the statement's own fault stays as it is."""
    cause = error.orig if isinstance(error, exc.DBAPIError) else error
    code, state = getattr(cause, "sqlite_errorcode", 0), getattr(cause, "sqlstate", None)
    reason = str(cause).partition("\n")[0]
    if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE) or state == "53100":
        return DiskFull("the database's disk is full, so nothing was stored; free some space")
    if code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or state == "XX001":
        return damaged(reason)
    if state in _REMEDIES:
        return Misconfigured(f"the database refused: {reason}; {_REMEDIES[state]}")
    if isinstance(error, _OUTAGES):
        if _NO_CONNECTION_LEFT.search(reason):
            reason += "; allow more, or lower NEARKIN_DATABASE_CONNECTIONS"
        return Unavailable(f"the database is unavailable: {reason}")
    return error


def busy() -> Unavailable:
    return Unavailable(
        "the database is too busy, or a stalled process holds its lock; retry shortly"
    )


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except (exc.DBAPIError, sqlite3.Error) as error:
        if (translated := _translate(error)) is error:
            raise
        raise translated from error
    except exc.TimeoutError as error:
        raise busy() from error
