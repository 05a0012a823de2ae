"""Connections to Postgres: each leads to the primary, and none is waited on without limit."""

import time
from contextlib import ExitStack
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from sqlalchemy import URL, Engine, create_engine, event, exc

from nearkin.errors import Misconfigured, Unavailable

T = TypeVar("T")

# How long a server may be silent after a question that takes no lock.
SILENCE_SECONDS: float = 10
_IDLE_CONNECTIONS = 5
# The URL may override these. A host that has vanished is given up after about 30 seconds.
_DEFAULTS = {
    "fallback_application_name": "nearkin",
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
}


class NotPrimary(Unavailable):
    def __init__(self) -> None:
        super().__init__(
            "the database is unavailable: its server is a standby, or is read-only; "
            "NEARKIN_DATABASE_URL must lead to the primary"
        )


def silent_for(seconds: float) -> psycopg.OperationalError:
    return psycopg.OperationalError(f"it has not answered in {seconds:g} seconds")


class TimedConnection(psycopg.Connection[Any]):
    """A connection that closes itself if its server stays silent.

    Keepalives do not notice a frozen server or a stuck proxy, since its kernel still answers them.
    """

    lock_seconds: float = 0  # how long its statements may now wait for a lock, in silence

    def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        return super().wait(self._until_silent(gen), *arguments, **options)

    def _until_silent(self, steps: PQGen[T]) -> PQGen[T]:
        """psycopg resumes `steps` with what the socket is ready for, or with nothing at a tick."""
        heard_at, limit = time.monotonic(), self.lock_seconds + SILENCE_SECONDS
        try:
            awaited = next(steps)
            while True:
                if ready := (yield awaited):
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > limit:
                    self.pgconn.finish()
                    raise silent_for(limit)
                awaited = steps.send(ready)
        except StopIteration as ended:
            result: T = ended.value
            return result


def create_pool(url: URL, size: int, **options: Any) -> Engine:
    query = {**_DEFAULTS, **url.query, "client_encoding": "utf8"}
    query.pop("pgbouncer", None)  # providers add it for other drivers; we find a pooler ourselves
    kept = min(size, _IDLE_CONNECTIONS)
    try:
        # Last in, first out: a connection that has just been invalidated is the next to be opened.
        engine = create_engine(
            url.set(drivername="postgresql+psycopg", query=query),
            pool_size=kept,
            max_overflow=size - kept,
            pool_use_lifo=True,
            **options,
        )
    except exc.ArgumentError as error:
        raise _bad_url(error) from None
    event.listen(engine, "do_connect", _connect_to_primary)
    event.listen(engine, "connect", _prepare_only_if_direct, insert=True)
    return engine


def _bad_url(error: Exception) -> Misconfigured:
    return Misconfigured(
        f"NEARKIN_DATABASE_URL cannot be used: {str(error).strip()}; it takes only libpq's options"
    )


def _connect(arguments: list[Any], options: dict[str, Any]) -> TimedConnection:
    try:
        return TimedConnection.connect(*arguments, **options)
    except psycopg.ProgrammingError as error:
        raise _bad_url(error) from None


def _connect_to_primary(
    _dialect: object, _record: object, arguments: list[Any], options: dict[str, Any]
) -> TimedConnection:
    """Has libpq choose among the URL's hosts, but only if the first to answer is not the primary.

    libpq goes by what it is told at login, which PgBouncer may remember from before a promotion.
    """
    with ExitStack() as unless_primary:
        connection = _connect(arguments, options)
        unless_primary.callback(connection.close)
        if connection.execute("SHOW transaction_read_only").fetchone() == ("off",):
            connection.rollback()
            unless_primary.pop_all()
            return connection
    try:
        return _connect(arguments, options | {"target_session_attrs": "read-write"})
    except psycopg.OperationalError as error:
        raise NotPrimary from error


def _prepare_only_if_direct(connection: TimedConnection, _record: object) -> None:
    """Prepared statements make a peek twice as fast, but need a session that is ours alone.

    A pooler cannot know at login which process will serve, so it names one that it has made up.
    """
    if connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,):
        connection.prepare_threshold = None
    connection.rollback()
