"""Deleted text leaves SQLite's files, even while they are being written and read."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from sqlalchemy import select

from nearkin.catalogue import tables
from nearkin.errors import Unavailable
from nearkin.jobs import worker
from tests.store.test_disk_space import holders
from tests.support.server import ok, wait_until
from tests.support.stepped import NAME


def delete_secrets(local, vectors):
    """Leaves the log trimmed, but never empty. Entries of many sizes leave pages part used."""
    local.create()
    for row in range(40):
        local.upsert([f"secret-{row}"], vectors[:1], [{"text": "secret " * 7 * row**2}])
    local.delete([f"secret-{row}" for row in range(40)])
    local.upsert(["kept"], vectors[:1], [{"text": "kept-text"}])
    local.run("flush", lambda key: local.upsert([key], vectors[:1], [{"text": "x" * 20_000}]))
    assert holders(local, b"secret")


@contextmanager
def reading(local):
    with local.store.database.read() as connection:
        connection.execute(select(tables.indexes)).all()
        yield


@pytest.mark.parametrize("ending", ["compaction", "deletion of the index"])
def test_an_index_that_is_being_written_to(on_sqlite, vectors, ending):
    delete_secrets(on_sqlite, vectors)
    if ending == "compaction":
        on_sqlite.run("compact", lambda key: on_sqlite.upsert([key], vectors[:1]))
        assert on_sqlite.store.record(NAME).tail_bytes
    else:
        on_sqlite.indexes.delete(NAME)
    on_sqlite.sweep()
    assert holders(on_sqlite, b"secret") == []
    assert bool(holders(on_sqlite, b"kept-text")) == (ending == "compaction")


def test_a_real_server_with_a_client_that_never_stops(start_server):
    server, stopping = start_server(), threading.Event()
    index = server.create(2)

    def write():
        while not stopping.is_set():
            index.add([[1, 0]], ids=["kept"], metadata=[{"text": "x" * 3000}])

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        try:
            index.add([[0, 1]] * 200, metadata=[{"text": "secret " * 2000}] * 200)
            index.call("vectors/delete", ids=list(range(200)))
            assert server.finish(ok(index.post("compact"), 202))["state"] == "succeeded"
            held = [
                path.name
                for path in server.data_dir.glob("catalogue.sqlite*")
                if b"secret" in path.read_bytes()
            ]
        finally:
            stopping.set()
    writing.result()
    server.stop()
    assert held == []


def test_erasure_waits_for_readers_and_lets_writes_through(on_sqlite, vectors):
    delete_secrets(on_sqlite, vectors)
    with ThreadPoolExecutor() as pool:
        with reading(on_sqlite):
            erasing = pool.submit(on_sqlite.store.database.erase_deleted)
            for row in range(20):
                on_sqlite.upsert([row], vectors[:1])
            assert not erasing.done()
        erasing.result()
    assert holders(on_sqlite, b"secret") == []
    on_sqlite.restart()
    assert {"kept", "19"} <= set(on_sqlite.ids())


def test_erasure_that_cannot_finish_says_so(on_sqlite, vectors):
    delete_secrets(on_sqlite, vectors)
    with reading(on_sqlite), pytest.raises(Unavailable, match="long read"):
        on_sqlite.store.database.erase_deleted(seconds=0.3)


@pytest.mark.parametrize("deleted", ["rows", "one index of many"])
def test_the_worker_erases_unasked(on_sqlite, vectors, monkeypatch, deleted):
    delete_secrets(on_sqlite, vectors)
    if deleted != "rows":
        monkeypatch.setattr("nearkin.engine.indexes._MOST_TO_ERASE_AMONG", 1)
        for name in "ab":
            on_sqlite.create(name)
        on_sqlite.indexes.delete(NAME)
        assert holders(on_sqlite, b"secret")
    monkeypatch.setattr(worker, "LANES", ())  # an empty log would be erased in any case
    monkeypatch.setattr(worker, "_TIDY_SECONDS", 1)  # before it retries, after a slow read
    stopping = threading.Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(worker.Worker(on_sqlite.store).run, stopping)
        try:
            wait_until(lambda: not holders(on_sqlite, b"secret"), 30, "the erasure")
        finally:
            stopping.set()
    running.result()
