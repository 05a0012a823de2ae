"""The check of an index's version that requests on an event loop share."""

import asyncio
import signal
import time
from contextlib import closing, contextmanager

import psycopg
import pytest

from nearkin.errors import Unavailable
from tests.faults.killing import send_signal
from tests.support.silence import lose_patience
from tests.support.stepped import NAME, SteppedEngine

_OTHERS = """SELECT pid FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()
    AND backend_type = 'client backend'"""


@pytest.mark.parametrize("turns", range(5))
async def test_a_request_never_shares_a_peek_that_began_before_it(local, vectors, turns):
    local.create()
    with closing(local.store.database.shared_peeks()) as peeks:
        await peeks.peek(NAME)
        earlier = asyncio.create_task(peeks.peek(NAME))
        for _ in range(turns):  # so that it is met at each of its stages
            await asyncio.sleep(0)
        time.sleep(0.02)
        local.upsert("a", vectors[:1])
        index = local.store.record(NAME)
        assert await asyncio.create_task(peeks.peek(NAME)) == (index.id, index.version, 0)
        await earlier


async def test_requests_for_many_names_each_get_their_own(local, vectors):
    local.create()
    local.upsert("a", vectors[:1])
    names = [NAME, "NULL", NAME, *(f"{number:0128}" for number in range(3000))]
    with closing(local.store.database.shared_peeks()) as peeks:
        found = await asyncio.gather(*map(peeks.peek, names))
    there = local.store.database.peek(NAME)
    assert found == [there, None, there, *[None] * 3000]


@contextmanager
def frozen_sessions(url):
    with psycopg.connect(url) as connection:
        backends = [pid for (pid,) in connection.execute(_OTHERS)]
    send_signal(backends, signal.SIGSTOP)  # some that were given up may have ended since
    try:
        yield
    finally:
        send_signal(backends, signal.SIGCONT)


async def test_a_silent_connection_is_replaced(postgres, tmp_path, vectors, monkeypatch):
    url = postgres.new_database()
    with closing(SteppedEngine(tmp_path / "data", url)) as local:
        local.create()
        database = local.store.database
        with closing(database.shared_peeks()) as peeks:
            found = await peeks.peek(NAME)
            assert database.peek(NAME) == found
            with frozen_sessions(url):
                lose_patience(monkeypatch)
                assert await peeks.peek(NAME) == found
                lose_patience(monkeypatch)
                assert database.peek(NAME) == found
                lose_patience(monkeypatch)
                local.upsert("a", vectors[:1])

        monkeypatch.setattr("nearkin.catalogue.database.postgres.LOCK_SECONDS", 0.2)
        silence = pytest.raises(Unavailable, match=r"has not answered in 1\.2 seconds")
        with silence, database.read() as connection, frozen_sessions(url):
            lose_patience(monkeypatch)
            database.clock(connection)
        assert local.ids() == ["a"]
