"""Requests that repeat a head, and so may skip the dispatcher, are answered as if they had not."""

import json
import time
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

from tests.api.helpers import ADMIN_KEY, expiring_key, new_key, refusal, scrape
from tests.api.sockets import connect, head, paused, read_answer
from tests.support.server import Index, Server, ok

REPEATS = 12  # more than a shortcut rests for


@pytest.fixture(scope="module")
def servers(new_database, tmp_path_factory):
    folder, url = tmp_path_factory.mktemp("shortcuts") / "data", new_database()
    settings = {"api_key": ADMIN_KEY, "background_worker": False}
    with Server(folder, url, **settings) as first, Server(folder, url, **settings) as second:
        yield first, second
    assert "Traceback" not in first.log.read_text()


class Repeater:
    """A connection whose requests are sent in one piece, with bodies padded to one length."""

    def __init__(self, index, connection):
        self.index, self.connection = index, connection

    def request(self, route, body, key=ADMIN_KEY, **headers):
        text = json.dumps(body).encode().ljust(100)
        headers |= {"authorization": f"Bearer {key}", "content_length": len(text)}
        return head("POST", f"{self.index.path}/{route}", **headers) + text

    def ask(self, route="search", key=ADMIN_KEY, **body):
        self.connection.sendall(self.request(route, body, key))
        return read_answer(self.connection)

    def found(self, **options):
        """What the same search gives each time."""
        answers = (ok(self.ask(vector=[1, 0], **options))["hits"] for _ in range(REPEATS))
        [ids] = {"".join(hit["id"] for hit in hits) for hits in answers}
        return ids


@pytest.fixture
def repeater(servers):
    index = servers[0].create(2)
    index.add([[1, 0], [1, 1]], ids="ab")
    with connect(servers[0]) as connection:
        repeater = Repeater(index, connection)
        assert repeater.found() == "ab"
        yield repeater


def test_each_has_its_own_answer_id_and_count(repeater, servers):
    before = scrape(servers[0])["requests_total", "search", "200"]
    answers = [repeater.ask(vector=[1, n % 2], k=1) for n in range(REPEATS)]
    assert [ok(answer)["hits"][0]["id"] for answer in answers] == [*"ab"] * (REPEATS // 2)
    assert len({answer.headers["x-request-id"] for answer in answers}) == REPEATS
    assert scrape(servers[0])["requests_total", "search", "200"] == before + REPEATS
    for row_id in "abab":
        assert ok(repeater.ask("vectors/fetch", ids=[row_id]))["items"][0]["id"] == row_id
    for _ in range(3):
        repeater.connection.sendall(repeater.request("search", {"id": "a"}, x_request_id="mine"))
        assert read_answer(repeater.connection).headers["x-request-id"] == "mine"


def test_what_needs_a_thread_or_is_refused_goes_the_usual_way(repeater):
    assert "dimension 2" in refusal(repeater.ask(vector=[1, 0, 0]), 422)
    assert repeater.found() == "ab"
    assert ok(repeater.ask(id="b", k=1, include_vector=True))["hits"][0]["vector"] == [1, 1]
    assert repeater.found() == "ab"
    repeater.index.add([[1, 2]], ids="c", metadata=[{"text": "x" * 500_000}])
    assert repeater.found() == "abc"
    repeater.index.drop()
    refusal(repeater.ask(vector=[1, 0]), 404)


def test_searches_that_wait_together_are_answered_as_each_would_be_alone(repeater, servers):
    index = repeater.index
    rows = [[1, n / 4] for n in range(-9, 10)]
    metadata = [{"odd": n % 2, "text": "red " * (n % 3) + "blue" * (n % 2)} for n in range(19)]
    ok(servers[0].http.patch(index.path, json={"text_fields": ["text"]}))
    index.add(rows, range(len(rows)), metadata)
    index.settle()
    index.call("vectors", items=[{"id": "t", "vector": [1, 0]}], namespace="tenant")
    bound = new_key(servers[0], "read", indexes=[index.name], namespace="tenant")["key"]
    options = [{}, {"k": 2}, {"filter": {"odd": 1}}, {"filter": {"odd": True}}, {"group_by": "odd"}]
    sound = [({"vector": row, **each}, ADMIN_KEY) for each in options for row in rows[:4]]
    sound += [({"vector": rows[0]}, key) for key in (ADMIN_KEY, bound, bound, ADMIN_KEY)]
    sound += [({"id": row}, ADMIN_KEY) for row in (3, 3, 4)]
    texts = "red", "", "red blue", "green", "blue"
    sound += [({"text": text}, ADMIN_KEY) for text in texts]
    sound += [({"text": t, "vector": row}, ADMIN_KEY) for t, row in zip(texts, rows, strict=False)]
    sound += [({"vector": rows[1]}, ADMIN_KEY)]
    faulty = [({"vector": row}, ADMIN_KEY) for row in (rows[0], [0, 0], rows[1], None, rows[2])]
    for asked in (sound, faulty):
        alone = [repeater.ask(key=key, **body).json() for body, key in asked]
        repeater.found(), repeater.found(key=bound)  # until their shortcuts have rested
        with ExitStack() as stack:
            connections = [stack.enter_context(connect(servers[0])) for _ in asked]
            ok(servers[0].http.get("/healthz"))  # by when they have been accepted
            with paused(servers[0]):
                for connection, (body, key) in zip(connections, asked, strict=True):
                    connection.sendall(repeater.request("search", body, key))
            assert [read_answer(connection).json() for connection in connections] == alone


def test_a_count_is_the_same_on_the_event_loop_and_off_it(repeater):
    repeater.index.add([[1, 2], [1, 3]], ids="cd", metadata=[{"tags": ["x"]}, {"tags": ["y", "x"]}])
    # A position in a list is settled by reading the rows, which needs a thread.
    for condition, count in (({}, 4), ({"tags": "x"}, 2), ({"tags.0": "x"}, 1)):
        for _ in range(REPEATS):
            assert ok(repeater.ask("vectors/count", filter=condition)) == {"count": count}


def test_another_servers_writes_are_seen_at_once(repeater, servers):
    Index(servers[1], repeater.index.name).call("vectors/delete", ids=["a"])
    assert repeater.found() == "b"


def test_pipelined_requests_keep_their_order(repeater):
    search = repeater.request("search", {"vector": [1, 0]})
    for row in range(REPEATS):
        write = repeater.request("vectors", {"items": [{"id": row, "vector": [0, 1]}]})
        count = repeater.request("vectors/count", {})
        for request in (search, write[:20], write[20:], search, count):
            repeater.connection.sendall(request)
        with repeater.connection.makefile("rb") as stream:
            answers = []
            for _ in range(4):
                headers = dict(
                    line.split(b":", 1) for line in iter(stream.readline, b"\r\n") if b":" in line
                )
                answers.append(json.loads(stream.read(int(headers[b"content-length"]))))
        before, written, after, counted = answers
        assert [len(before["hits"]), len(after["hits"])] == [min(10, row + n) for n in (2, 3)]
        assert (written, counted) == ({"upserted": 1}, {"count": row + 3})


def test_a_body_that_looks_like_a_known_request_is_still_a_body(repeater):
    inner = repeater.request("search", {"vector": [1, 0]})
    outer = {"authorization": f"Bearer {ADMIN_KEY}", "content_length": len(inner)}
    repeater.connection.sendall(head("POST", f"{repeater.index.path}/search", **outer))
    time.sleep(0.1)
    repeater.connection.sendall(inner)
    assert "not valid JSON" in refusal(read_answer(repeater.connection), 422)


def test_a_key_keeps_its_bounds_and_ends_on_time(repeater, servers):
    repeater.index.call("vectors", items=[{"id": "t", "vector": [1, 0]}], namespace="tenant")
    bounds = {"indexes": [repeater.index.name], "namespace": "tenant"}
    bound = new_key(servers[0], "read", **bounds)
    assert (repeater.found(key=bound["key"]), repeater.found()) == ("t", "ab")
    refusal(repeater.ask(key=bound["key"], vector=[1, 0], namespace=""), 403)
    assert repeater.found(key=bound["key"]) == "t"
    ok(servers[1].http.delete(f"/v1/keys/{bound['id']}"), 204)
    refusal(repeater.ask(key=bound["key"], vector=[1, 0]), 401)

    def search(key):
        return repeater.ask(key=key["key"], vector=[1, 0])

    brief, ends = expiring_key(servers[0], lambda key: [search(key) for _ in range(REPEATS)][-1])
    while datetime.now(UTC) < ends:
        search(brief)
        time.sleep(0.01)
    assert "expired" in refusal(search(brief), 401)
