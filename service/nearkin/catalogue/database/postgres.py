"""A catalogue on Postgres, reached directly or through a pooler such as PgBouncer.

A pooler gives each transaction a different session, and a failover a different server. So the first
statement of every transaction makes its settings, for that transaction alone, and asks whether its
server is the primary.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from sqlalchemy import (
    URL,
    Connection,
    Dialect,
    Double,
    Engine,
    Row,
    create_engine,
    event,
    exc,
    literal_column,
    text,
)

from nearkin.catalogue.database import LOCK_SECONDS, Database, translated_errors
from nearkin.errors import Unavailable

_STALL_SECONDS = 300
# The URL may override these. A host that has vanished is given up after about 30 seconds.
_TIMEOUTS = {
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
}
_SERVER = """
    SELECT current_setting('transaction_read_only') = 'on' AS is_read_only,
    CAST(extract(epoch FROM pg_postmaster_start_time()) AS float8) AS started_at"""
# A process that stalls inside a transaction must not hold an index's lock for ever. And with
# synchronous_commit off, a common tuning, a crash could lose a write that was acknowledged.
_BEGIN = f"""{_SERVER},
    set_config('lock_timeout', %s, true),
    set_config('idle_in_transaction_session_timeout', %s, true),
    CASE current_setting('synchronous_commit')
        WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"""
_PEEK = f"""{_SERVER}, id, version FROM (SELECT) AS one
    LEFT JOIN indexes ON id = (SELECT index_id FROM names WHERE name = %s)"""


class _NotPrimary(Unavailable):
    def __init__(self) -> None:
        super().__init__(
            "the database is unavailable: its server is a standby, or is read-only; "
            "NEARKIN_DATABASE_URL must lead to the primary"
        )


class Postgres(Database):
    now = literal_column("CAST(extract(epoch FROM clock_timestamp()) AS float8)", Double)
    is_local = False

    def __init__(
        self, url: URL, has_files: Callable[[], bool], on_restart: Callable[[], None]
    ) -> None:
        """`on_restart` is called before anything is read from a server that is not the last one."""
        super().__init__(has_files)
        url = url.set(drivername="postgresql+psycopg", query={**_TIMEOUTS, **url.query})
        self.engine = _create_engine(url, max_overflow=10)
        self._peeks = _create_engine(url, isolation_level="AUTOCOMMIT", pool_size=4, max_overflow=0)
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

    def peek(self, name: str) -> tuple[str, int] | None:
        with translated_errors():
            connection, found = self._ask_primary(self._peeks, _PEEK, (name,))
            connection.close()
        return (found.id, found.version) if found.id else None

    @contextmanager
    def _transaction(self, isolation: str) -> Iterator[Connection]:
        timeouts = f"{LOCK_SECONDS}s", f"{_STALL_SECONDS}s"
        with translated_errors():
            connection, _ = self._ask_primary(
                self.engine, _BEGIN, timeouts, isolation_level=isolation
            )
            with connection:
                yield connection

    def _ask_primary(
        self, engine: Engine, query: str, values: tuple[str, ...], **options: Any
    ) -> tuple[Connection, Row[Any]]:
        """An open connection to the primary, and its answer to a query that extends `_SERVER`.

        A pooled connection that is broken, or leads elsewhere, is replaced once. That is cheaper
        than a ping before every use.
        """

        def ask(connection: Connection) -> tuple[Connection, Row[Any]]:
            with ExitStack() as on_failure:
                on_failure.enter_context(connection)
                row = connection.execution_options(**options).exec_driver_sql(query, values).one()
                if row.is_read_only:
                    connection.invalidate()
                    raise _NotPrimary
                self._note_server(row.started_at)
                on_failure.pop_all()
            return connection, row

        pooled = engine.connect()
        try:
            return ask(pooled)
        except (exc.DBAPIError, _NotPrimary) as error:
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

    def reclaim_space(self) -> None:
        """Autovacuum does it."""

    def erase_deleted(self, seconds: float = LOCK_SECONDS) -> None:
        """Postgres's files, its WAL and its archives are its operator's."""

    def verify(self) -> None:
        """That is for Postgres's own tools, which need more rights than Nearkin has."""

    def close(self) -> None:
        self._peeks.dispose()
        super().close()


def _create_engine(url: URL, **options: Any) -> Engine:
    # Last in, first out: a connection that has just been invalidated is the next to be opened.
    engine = create_engine(url, pool_use_lifo=True, **options)
    event.listen(engine, "do_connect", _connect_to_primary)
    event.listen(engine, "connect", _prepare_only_if_direct, insert=True)
    return engine


def _connect_to_primary(
    dialect: Dialect, _record: object, arguments: list[Any], options: dict[str, Any]
) -> Any:
    """Has libpq choose among the URL's hosts, but only if the first to answer is not the primary.

    libpq goes by what it is told at login, which PgBouncer may remember from before a promotion.
    """
    with ExitStack() as unless_primary:
        connection: Any = dialect.connect(*arguments, **options)
        unless_primary.callback(connection.close)
        if connection.execute("SHOW transaction_read_only").fetchone() == ("off",):
            connection.rollback()
            unless_primary.pop_all()
            return connection
    try:
        return dialect.connect(*arguments, **options | {"target_session_attrs": "read-write"})
    except dialect.loaded_dbapi.OperationalError as error:
        raise _NotPrimary from error


def _prepare_only_if_direct(connection: Any, _record: object) -> None:
    """Prepared statements make `peek` twice as fast, but need a session that is ours alone.

    A pooler cannot know at login which process will serve, so it names one that it has made up.
    """
    if connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,):
        connection.prepare_threshold = None
    connection.rollback()
