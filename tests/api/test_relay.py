"""A server of several processes, which pass each index's small writes to one of them."""

import asyncio
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from nearkin.api.writing.groups import Groups
from nearkin.api.writing.relay import Relay
from nearkin.catalogue.database.postgres_connections import NotPrimary
from nearkin.errors import NotFound, Unavailable
from nearkin.indexes.writing.by_id import Delete, Upsert
from nearkin.indexes.writing.writer import Write, Writer
from tests.support.server import ok
from tests.support.stepped import DIMENSION, NAME, SteppedEngine


class Watched(Writer):
    """Counts its writes, which wait while it is shut, and fail if it has a failure."""

    def __init__(self, store):
        super().__init__(store)
        self.taken, self.is_open, self.failure = 0, threading.Event(), None
        self.is_open.set()

    def write_all(self, index_id, writes):
        self.taken += len(writes)
        self.is_open.wait(60)
        return [self.failure] * len(writes) if self.failure else super().write_all(index_id, writes)


class Process:
    def __init__(self, local, folder):
        self.writer, self.index_id = Watched(local.store), local.store.record(NAME).id
        self.groups = Groups(self.writer, 2)
        self.relay = Relay(self.groups, folder, slots=1)

    def add(self, row_id, embeddings):
        upsert = Upsert(b"", [row_id], embeddings.rows[:1, :DIMENSION], [b""])
        return asyncio.ensure_future(self.relay.commit(self.index_id, Write(upsert)))


@pytest.fixture
async def pair(tmp_path_factory):
    """The store, the process that holds the only slot, and another."""
    folder = tmp_path_factory.mktemp("relay")
    with closing(SteppedEngine(tmp_path_factory.mktemp("store") / "data", None)) as local:
        local.create()
        processes = [Process(local, folder) for _ in range(2)]
        for process in processes:
            await process.relay.start()
        yield local, *processes
        for process in reversed(processes):
            await process.relay.close()
            process.groups.close()


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.001)


async def test_one_process_commits_for_all_and_its_errors_come_back(pair, embeddings):
    local, holder, other = pair
    writes = [process.add(b"%d" % n, embeddings) for n, process in enumerate([holder, other] * 5)]
    assert await asyncio.gather(*writes) == [(1, 0)] * 10
    assert (holder.writer.taken, other.writer.taken, len(local.ids())) == (10, 0, 10)
    with pytest.raises(NotFound, match="deleted"):
        await other.relay.commit("no such id", Write(Delete(b"", [])))
    holder.writer.failure = NotPrimary()
    with pytest.raises(Unavailable, match="standby"):
        await other.add(b"refused", embeddings)


async def test_a_holder_that_stops_answers_first_and_another_takes_over(pair, embeddings):
    local, holder, other = pair
    holder.writer.is_open.clear()
    sent = other.add(b"before", embeddings)
    await until(lambda: holder.writer.taken)
    stopping = asyncio.create_task(holder.relay.close())
    await until(lambda: not other.relay._links[0].takes_writes)
    assert await other.add(b"meanwhile", embeddings) == (1, 0)
    holder.writer.is_open.set()
    assert await sent == (1, 0)
    await stopping
    await other.add(b"after", embeddings)
    assert (local.ids(), list(other.relay._held)) == (["after", "before", "meanwhile"], [0])


async def test_a_write_whose_holder_dies_is_neither_acknowledged_nor_repeated(pair, embeddings):
    _, holder, other = pair
    holder.writer.is_open.clear()
    sent = other.add(b"in doubt", embeddings)
    await until(lambda: holder.writer.taken)
    for outbox in holder.relay._served:
        outbox.stream.transport.abort()
    with pytest.raises(Unavailable, match="may have stored it"):
        await sent
    holder.writer.is_open.set()
    assert await other.add(b"next", embeddings) == (1, 0)
    assert (holder.writer.taken, other.writer.taken) == (2, 0)


@pytest.mark.parametrize("is_made_again", [False, True])
async def test_no_write_is_passed_once_the_private_folder_is_gone(pair, embeddings, is_made_again):
    """As when a cleaner of temporary files removes it. Anyone may then take its name."""
    local, holder, other = pair
    shutil.rmtree(folder := holder.relay._folder)
    if is_made_again:
        folder.mkdir()
        folder.chmod(0o777)
    assert await other.add(b"a", embeddings) == (1, 0)
    assert (other.writer.taken, local.ids()) == (1, ["a"])
    assert (folder.exists(), list(folder.glob("*"))) == (is_made_again, [])


def test_every_process_reads_what_any_has_acknowledged(start_server):
    server = start_server(workers=3, background_worker=False)
    index = server.create(2)

    def call(route, **body):  # on a new connection, which any process may accept
        return ok(anew.post(f"{index.path}/{route}", json=body))

    def write_and_read(row):
        assert call("vectors", items=[{"id": row, "vector": [1, row]}]) == {"upserted": 1}
        assert call("vectors/update", items=[{"id": row, "metadata": {"n": row}}])["updated"] == 1
        assert [hit["id"] for hit in call("search", id=row, filter={"n": row})["hits"]] == [
            str(row)
        ]
        assert row % 2 or call("vectors/delete", ids=[row]) == {"deleted": 1}

    options = {"headers": {"Connection": "close"}, "timeout": 120, "trust_env": False}
    with httpx.Client(base_url=server.url, **options) as anew, ThreadPoolExecutor(8) as pool:
        list(pool.map(write_and_read, range(60)))
    assert index.call("vectors/count") == {"count": 30}
    server.stop()
    assert "Traceback" not in server.log.read_text()
