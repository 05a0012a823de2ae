"""A database that is the wrong one, stalls, or goes back in time."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from nearkin.errors import Misconfigured, Unavailable
from tests.faults.recorder import Image
from tests.support.stepped import NAME, SteppedEngine


def test_a_folder_and_a_database_that_do_not_belong_together(postgres, tmp_path, vectors):
    url = postgres.new_database()
    with closing(SteppedEngine(tmp_path / "data", url)) as local:
        with pytest.raises(Misconfigured, match="not this database's data folder"):
            SteppedEngine(tmp_path / "other", url)
        local.create()
        local.upsert("a", vectors[:1])
        local.run("flush")
    for empty in (None, postgres.new_database()):
        with pytest.raises(Misconfigured, match="the database is empty"):
            SteppedEngine(tmp_path / "data", empty)
    with closing(SteppedEngine((tmp_path / "data").rename(tmp_path / "moved"), url)) as local:
        assert local.ids() == ["a"]


def test_a_process_that_stalls_with_the_lock_delays_only_writes(open_local, vectors, monkeypatch):
    for module in ("sqlite", "postgres"):
        monkeypatch.setattr(f"nearkin.catalogue.database.{module}.LOCK_SECONDS", 0.3)
    local, stalled = open_local(), open_local()
    local.create()
    local.upsert("a", vectors[:1])
    with ThreadPoolExecutor() as pool, stalled.store.locked(local.store.record(NAME).id):
        for write in [pool.submit(server.delete, "a") for server in (local, stalled)]:
            assert isinstance(write.exception(), Unavailable)
        assert local.ids() == ["a"]
    assert local.delete("a") == 1


def test_a_server_follows_a_database_that_was_rolled_back(open_local, vectors):
    """As after a failover to a standby that was behind."""
    writing, reading, operator = open_local(), open_local(), open_local()
    writing.create()
    writing.upsert("a", vectors[:1])
    earlier = Image.of(writing)
    for key in "bc":
        writing.upsert(key, vectors[:1])
    assert reading.ids() == ["a", "b", "c"]

    earlier.install(operator)
    writing.upsert("d", vectors[:1])
    reading.store.refresh()
    assert [server.ids() for server in (writing, reading, operator)] == [["a", "d"]] * 3
