"""Peeks at Postgres from an event loop, through libpq's asynchronous calls."""

import asyncio
import os
from collections.abc import Callable, Set
from contextlib import suppress

import psycopg
from psycopg import pq

from nearkin.catalogue.database import postgres_connections
from nearkin.catalogue.database.peeks import Peek, SharedPeeks
from nearkin.catalogue.database.postgres_connections import NotPrimary, TimedConnection, silent_for
from nearkin.errors import Unavailable

SERVER = """
    SELECT current_setting('transaction_read_only') = 'on' AS is_read_only,
    date_part('epoch', pg_postmaster_start_time()) AS started_at"""
# A row for each name that is asked for.
PEEK = f"""{SERVER}, asked.name, id, version, (SELECT revocations FROM identity)
    FROM {{}} AS asked (name)
    LEFT JOIN indexes ON id = (SELECT index_id FROM names WHERE names.name = asked.name)"""
# The subquery hides the number of names from the planner, which would else plan each peek anew.
_PEEK_MANY = PEEK.format("unnest(string_to_array((SELECT CAST($1 AS text)), ' '))").encode()
_STATEMENT = b"nearkin_peek"


class PostgresPeeks(SharedPeeks):
    """One query is under way at a time, and the next asks for all the names that came meanwhile."""

    def __init__(
        self, connect: Callable[[], TimedConnection], note_server: Callable[[float], None]
    ) -> None:
        super().__init__()
        self._connect, self._note_server = connect, note_server
        self._session: _Session | None = None
        self._waiting: list[tuple[Set[str], asyncio.Future[dict[str, Peek]]]] = []
        self._serving: asyncio.Task[None] | None = None

    async def peek_all(self, names: Set[str]) -> dict[str, Peek]:
        answer: asyncio.Future[dict[str, Peek]] = self._loop.create_future()
        self._waiting.append((names, answer))
        if self._serving is None:
            self._serving = self._loop.create_task(self._serve())
        return await answer

    async def _serve(self) -> None:
        while self._waiting:
            asking, self._waiting = self._waiting, []
            names = {name for some, _ in asking for name in some}
            try:
                found = await self._ask_primary(" ".join(names).encode())
            except Exception as error:
                for _, answer in asking:
                    if not answer.done():
                        answer.set_exception(error)
            else:
                for _, answer in asking:
                    if not answer.done():
                        answer.set_result(found)
        self._serving = None

    async def _ask_primary(self, names: bytes) -> dict[str, Peek]:
        """A session that is broken, is silent or leads elsewhere is replaced once."""
        if self._session:
            with suppress(Unavailable):
                return await self._ask(self._session, names)
        self._session = _Session(await asyncio.to_thread(self._connect), self._loop)
        return await self._ask(self._session, names)

    async def _ask(self, session: "_Session", names: bytes) -> dict[str, Peek]:
        try:
            rows = await session.peek(names)
            if rows.get_value(0, 0) == b"t":
                raise NotPrimary
        except (psycopg.Error, NotPrimary) as error:
            self._session = None
            session.close()
            if isinstance(error, NotPrimary):
                raise
            reason = str(error).partition("\n")[0]
            raise Unavailable(f"the database is unavailable: {reason}") from error
        self._note_server(float(rows.get_value(0, 1) or b""))
        found: dict[str, Peek] = {}
        revocations = int(rows.get_value(0, 5) or 0)
        for row in range(rows.ntuples):
            name, index_id, version = (rows.get_value(row, column) for column in (2, 3, 4))
            if name and index_id and version:
                found[name.decode()] = index_id.decode(), int(version), revocations
        return found

    def close(self) -> None:
        if self._serving:
            self._serving.cancel()
        if self._session:
            self._session.close()


class _Session:
    """A connection that an event loop reads. After an error, it can only be closed."""

    def __init__(self, connection: TimedConnection, loop: asyncio.AbstractEventLoop) -> None:
        self._connection, self._libpq, self._loop = connection, connection.pgconn, loop
        self._may_prepare, self._is_prepared = connection.prepare_threshold is not None, False
        self._results: list[pq.abc.PGresult] = []
        self._answered: asyncio.Future[None] | None = None
        # A copy, since libpq closes its own when the server hangs up, with the loop still on it.
        self._socket = os.dup(self._libpq.socket)
        loop.add_reader(self._socket, self._read)

    async def peek(self, names: bytes) -> pq.abc.PGresult:
        if self._may_prepare and not self._is_prepared:
            self._libpq.send_prepare(_STATEMENT, _PEEK_MANY)
            await self._result()
            self._is_prepared = True
        if self._is_prepared:
            self._libpq.send_query_prepared(_STATEMENT, [names])
        else:
            self._libpq.send_query_params(_PEEK_MANY, [names])
        return await self._result()

    async def _result(self) -> pq.abc.PGresult:
        limit = postgres_connections.SILENCE_SECONDS
        self._answered = answered = self._loop.create_future()
        timer = self._loop.call_later(limit, lambda: self._fail(silent_for(limit)))
        try:
            while self._libpq.flush() and not answered.done():  # only for thousands of names
                await asyncio.sleep(0.001)
            await answered
        finally:
            timer.cancel()
        result, self._results = self._results[-1], []
        if result.status == pq.ExecStatus.FATAL_ERROR:
            raise psycopg.errors.error_from_result(result)
        return result

    def _read(self) -> None:
        try:
            self._libpq.consume_input()
            while self._answered and not self._answered.done() and not self._libpq.is_busy():
                if result := self._libpq.get_result():
                    self._results.append(result)
                else:
                    self._answered.set_result(None)
        except psycopg.Error as error:
            self._loop.remove_reader(self._socket)
            self._fail(error)

    def _fail(self, error: psycopg.Error) -> None:
        if self._answered and not self._answered.done():
            self._answered.set_exception(error)

    def close(self) -> None:
        self._loop.remove_reader(self._socket)
        os.close(self._socket)
        self._connection.close()
