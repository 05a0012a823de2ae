"""A server with very little room turns the excess away, and serves again once there is room."""

import json
import select
from contextlib import ExitStack

import filelock
import pytest

from nearkin.api.admission.capacity import Budget, Share
from nearkin.errors import Overloaded
from tests.api.helpers import log_lines, refusal, scrape
from tests.api.sockets import connect, head, paused, read_answer, send
from tests.support.server import Server, ok, wait_until

MIB = 2**20
ONE_ROW = b'{"items": [{"id": 1, "vector": [1, 0]}]}'
ROOM = {"max_running_requests": 2, "max_waiting_requests": 1, "queue_wait_seconds": 1}
ROOM |= {"max_connections": 12, "max_buffered_bytes": 4 * MIB, "background_worker": False}


@pytest.fixture(scope="module")
def cramped(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("cramped") / "data", **ROOM) as it:
        yield it
    assert "Traceback" not in it.log.read_text()


@pytest.fixture
def keep():
    with ExitStack() as connections:
        yield connections.enter_context


def turned_away(response, status=429):
    assert int(response.headers["retry-after"]) > 0
    return refusal(response, status)


def test_blocked_writes_fill_their_own_lane_and_no_other(cramped, keep):
    index = cramped.create(2)

    def write_twice():
        return [keep(send(cramped, "POST", f"{index.path}/vectors", ONE_ROW)) for _ in range(2)]

    with filelock.FileLock(cramped.data_dir / "catalogue.sqlite.lock"):
        running = write_twice()
        wait_until(lambda: scrape(cramped)["lane_requests", "write", "running"] == 2)
        with paused(cramped):  # so that one arrives while the other still waits
            more = write_twice()
        messages = [turned_away(read_answer(connection)) for connection in more]
        assert sorted("in time" in message for message in messages) == [False, True]
        assert index.search([1, 0]) == []
        assert index.call("vectors/count") == {"count": 0}
        ok(cramped.http.get("/readyz"))
    assert [ok(read_answer(connection)) for connection in running] == [{"upserted": 1}] * 2


def test_a_refused_request_makes_room_for_the_others_at_once():
    budget = Budget(4 * MIB)
    first, second = Share(budget), Share(budget)
    first.take(2 * MIB)
    second.take(2 * MIB)
    with pytest.raises(Overloaded):
        first.take(1)
    second.take(MIB)
    assert budget.used == 3 * MIB


def test_large_bodies_and_answers_share_one_budget(cramped):
    index, large = cramped.create(2), ONE_ROW + b" " * 3 * MIB
    index.add([[1, 0]] * 6, metadata=[{"text": "x" * 900_000}] * 6)  # over the budget, but alone
    wait_until(lambda: scrape(cramped)["buffered_bytes",] == 0)
    with send(cramped, "POST", f"{index.path}/vectors", b" " * 3 * MIB, 30 * MIB):
        wait_until(lambda: scrape(cramped)["buffered_bytes",] >= 3 * MIB)
        for content in (large, iter([large])):
            assert "buffers" in turned_away(index.post("vectors", content=content))
        assert "buffers" in turned_away(index.post("search", {"id": 0}))
        assert len(index.search([1, 0], include_metadata=False)) == 6
    wait_until(lambda: scrape(cramped)["buffered_bytes",] == 0)
    assert len(index.search([1, 0])) == 6


def test_slow_clients_keep_no_place_in_a_lane_and_are_dropped(start_server, keep):
    server = start_server(client_timeout_seconds=2, **ROOM)
    index = server.create(2)
    index.add([[1, 0]], metadata=[{"text": "x" * 10**6}])
    many = json.dumps({"ids": [0] * 40}).encode()
    reader = keep(send(server, "POST", f"{index.path}/search/batch", many))
    senders = [keep(send(server, "POST", f"{index.path}/vectors", b"{", 10**5)) for _ in range(3)]
    senders += [
        keep(send(server, "POST", f"{index.path}/search", b"", 10)),
        keep(connect(server)),
    ]
    senders[-1].sendall(b"GET /healthz HTTP/1.1\r\nSlow: ")
    ok(index.post("vectors", content=ONE_ROW))
    while not select.select(senders, [], [], 0.3)[0]:
        senders[0].sendall(b" ")  # a trickle is no progress
    for connection in senders:
        assert "2 seconds" in refusal(read_answer(connection), 408)
    wait_until(
        lambda: log_lines(server, message="dropped a client that had stopped reading its answer")
    )
    wait_until(lambda: scrape(server)["buffered_bytes",] == 0)
    assert reader.recv(12) == b"HTTP/1.1 200"
    server.stop()
    assert "Traceback" not in server.log.read_text()


def test_idle_connections_give_way_when_there_are_too_many(cramped, keep):
    idle = [keep(connect(cramped)) for _ in range(13)]
    idle[-1].sendall(head("GET", "/healthz"))
    assert "12 connections" in turned_away(read_answer(idle[-1]), 503)
    idle[-1] = keep(connect(cramped))
    closed = wait_until(
        lambda: select.select(idle, [], [], 0)[0], cramped.settings().keep_alive_seconds - 10
    )
    assert closed[0].recv(1) == b""
