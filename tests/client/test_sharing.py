"""One client in several processes and event loops."""

import asyncio
import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from nearkin import AsyncClient, Client
from tests.client.conftest import KEY

# Run apart from pytest, whose process has threads.
_FORKING = """
import asyncio, gc, os, sys
from nearkin import AsyncClient, Client

mode, url, key, name = sys.argv[1:]
client = (AsyncClient if mode == "async" else Client)(url, key, timeout=20, retries=0)
index, connections = client.index(name), []
sys.addaudithook(lambda event, _: event == "socket.connect" and connections.append(os.getpid()))


async def done(result):
    return await result if mode == "async" else result


async def search(rows):
    for row in rows:
        assert (await done(index.search([row, 0], k=1))).ids == [str(row)]


async def child(number):
    await search([number] * 20)
    assert connections.count(os.getpid()) == 1
    await done(client.close())
    gc.collect()


with asyncio.Runner() as parent:
    parent.run(search([0]))
    children = []
    for number in (1, 2, 3):
        if not (pid := os.fork()):
            status = 1
            try:
                asyncio.run(child(number))
                status = 0
            finally:
                os._exit(status)
        children.append(pid)
    statuses = {}
    while len(statuses) < len(children):
        parent.run(search([4]))
        pid, status = os.waitpid(-1, os.WNOHANG)
        statuses |= {pid: status} if pid else {}
    parent.run(search([0]))
print(list(statuses.values()), "with", len(connections), "connection")
"""


@pytest.fixture
def filled(server, name):
    with Client(server.url, KEY) as client:
        client.create_index(name, 2, "l2").upsert(range(5), [[n, 0] for n in range(5)])
    return name


@pytest.mark.parametrize("mode", ["blocking", "async"])
def test_a_forked_child_has_its_own_connections_and_leaves_its_parents(server, filled, mode):
    command = [sys.executable, "-c", _FORKING, mode, server.url, KEY, filled]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert ended.stdout == "[0, 0, 0] with 1 connection\n", ended.stderr


def test_an_async_client_serves_many_loops_and_lets_go_of_each(server, filled):
    index, loops = AsyncClient(server.url, KEY).index(filled), weakref.WeakSet()

    async def nearest(row):
        loops.add(asyncio.get_running_loop())
        return (await index.search([row, 0], k=1)).ids[0]

    with ThreadPoolExecutor(3) as pool:
        found = pool.map(lambda row: asyncio.run(nearest(row)), [*range(5)] * 3)
        assert list(found) == [*"01234"] * 3
    assert asyncio.run(nearest(2)) == "2"
    gc.collect()  # a socket that was left open would warn, and so fail the test
    assert len(loops) <= 1
