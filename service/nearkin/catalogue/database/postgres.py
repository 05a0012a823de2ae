"""A catalogue on Postgres, reached directly or through a pooler such as PgBouncer.

A pooler gives each transaction a different session, and a failover a different server. So the first
statement of every transaction makes its settings, for that transaction alone, and asks whether its
server is the primary.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, cast

from sqlalchemy import URL, Connection, Double, Engine, Row, exc, literal_column, text

from nearkin.catalogue.database import LOCK_SECONDS, NEEDS_UNICODE, Database, translated_errors
from nearkin.catalogue.database.peeks import Peek, SharedPeeks
from nearkin.catalogue.database.postgres_connections import NotPrimary, TimedConnection, create_pool
from nearkin.catalogue.database.postgres_peeks import PEEK, SERVER, PostgresPeeks
from nearkin.errors import Misconfigured

_ENCODINGS = "UTF8", "SQL_ASCII"
_STALL_SECONDS = 300
# A process that stalls inside a transaction must not hold an index's lock for ever. And with
# synchronous_commit off, a common tuning, a crash could lose a write that was acknowledged.
_BEGIN = f"""{SERVER},
    set_config('lock_timeout', %s, true),
    set_config('idle_in_transaction_session_timeout', %s, true),
    CASE current_setting('synchronous_commit')
        WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"""
_PEEK = PEEK.format("(SELECT CAST(%s AS text))")


class Postgres(Database):
    now = literal_column("CAST(extract(epoch FROM clock_timestamp()) AS float8)", Double)
    is_local = False

    def __init__(
        self,
        url: URL,
        connections: int,
        has_files: Callable[[], bool],
        on_restart: Callable[[], None],
    ) -> None:
        """`on_restart` is called before anything is read from a server that is not the last one."""
        super().__init__(has_files)
        # Peeks have their own, so that writers who wait for a lock cannot hold up searches. One
        # more is the event loop's.
        for_peeks = max(1, connections // 5)
        self.engine = create_pool(url, connections - for_peeks - 1)
        self._peeks = create_pool(url, for_peeks, isolation_level="AUTOCOMMIT")
        self._on_restart, self._restart_lock = on_restart, threading.Lock()
        self._started_at: float | None = None

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._transaction("REPEATABLE READ") as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Writers queue for row locks, and must then see what the last holder committed."""
        self._require_in_place()
        with self._transaction("READ COMMITTED") as connection:
            yield connection
            self._require_in_place()
            connection.commit()

    def peek(self, name: str) -> Peek:
        with translated_errors():
            connection, found = self._ask_primary(self._peeks, _PEEK, (name,))
            connection.close()
        return (found.id, found.version, found.revocations) if found.id else None

    def shared_peeks(self) -> SharedPeeks:
        return PostgresPeeks(self._connect_for_peeks, self._note_server)

    def _connect_for_peeks(self) -> TimedConnection:
        """A connection to the primary that leaves the pool, for its caller to close."""
        with translated_errors():
            connection, _ = self._ask_primary(self._peeks, _PEEK, ("",))
        driver = _driver(connection)
        connection.detach()
        return driver

    @contextmanager
    def _transaction(self, isolation: str) -> Iterator[Connection]:
        timeouts = f"{LOCK_SECONDS}s", f"{_STALL_SECONDS}s"
        with translated_errors():
            connection, _ = self._ask_primary(
                self.engine, _BEGIN, timeouts, isolation_level=isolation
            )
            with connection:
                _driver(connection).lock_seconds = LOCK_SECONDS
                yield connection

    def _ask_primary(
        self, engine: Engine, query: str, values: tuple[str, ...], **options: Any
    ) -> tuple[Connection, Row[Any]]:
        """An open connection to the primary, and its answer to a query that extends `SERVER`.

        A pooled connection that is broken, is silent or leads elsewhere is replaced once. That is
        cheaper than a ping before every use.
        """

        def ask(connection: Connection) -> tuple[Connection, Row[Any]]:
            with ExitStack() as on_failure:
                on_failure.enter_context(connection)
                _driver(connection).lock_seconds = 0
                row = connection.execution_options(**options).exec_driver_sql(query, values).one()
                if row.is_read_only:
                    connection.invalidate()
                    raise NotPrimary
                self._note_server(row.started_at)
                on_failure.pop_all()
            return connection, row

        pooled = engine.connect()
        try:
            return ask(pooled)
        except (exc.DBAPIError, NotPrimary) as error:
            if isinstance(error, exc.DBAPIError) and not error.connection_invalidated:
                raise
        return ask(engine.connect())

    def _note_server(self, started_at: float) -> None:
        with self._restart_lock:
            if self._started_at not in (None, started_at):
                self.restarts += 1
                self._on_restart()
            self._started_at = started_at

    def lock_schema(self, connection: Connection) -> None:
        connection.execute(text("SELECT pg_advisory_xact_lock(hashtext('nearkin.schema'))"))

    def require_unicode(self, connection: Connection) -> None:
        """SQL_ASCII passes, since it stores the bytes that it is given."""
        if (encoding := connection.scalar(text("SHOW server_encoding"))) not in _ENCODINGS:
            raise Misconfigured(f"the database's encoding is {encoding}; {NEEDS_UNICODE}")

    def reclaim_space(self) -> None:
        """Autovacuum does it."""

    def erase_deleted(self, seconds: float = LOCK_SECONDS) -> None:
        """Postgres's files, its WAL and its archives are its operator's."""

    def verify(self) -> None:
        """Does nothing. Postgres's own checking tools need more rights than Nearkin has."""

    def close(self) -> None:
        self._peeks.dispose()
        super().close()


def _driver(connection: Connection) -> TimedConnection:
    return cast(TimedConnection, connection.connection.driver_connection)
