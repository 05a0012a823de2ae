"""What shares a connection, or a turn of the event loop, must not share a stale answer."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.api.helpers import refusal
from tests.api.sockets import connect, head, read_answer
from tests.support.server import ok


def test_a_search_sees_its_own_write_among_concurrent_searches(server):
    index = server.create(2, metric="l2")

    def write_then_search(client):
        for turn in range(40):
            vector, row_id = [client, turn], f"{client}-{turn}"
            index.add([vector], [row_id])
            assert [index.search(vector, k=1)[0]["id"] for _ in range(3)] == [row_id] * 3

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_then_search, range(4)))


def pipelined(index, *requests):
    """The answers to (route, body) pairs that were sent in one write."""
    sent = b""
    for number, (route, body) in enumerate(requests, 1):
        text, ending = json.dumps(body), "close" if number == len(requests) else "keep-alive"
        sent += head("POST", f"{index.path}/{route}", content_length=len(text), connection=ending)
        sent += text.encode()
    with connect(index.server) as connection:
        connection.sendall(sent)
        received = b"".join(iter(lambda: connection.recv(4096), b""))
    answers = received.split(b"HTTP/1.1 200 OK")[1:]
    return [json.loads(answer.split(b"\r\n\r\n")[1]) for answer in answers]


def test_pipelined_answers_arrive_whole_and_in_order(server):
    index = server.create(2, metric="l2")
    index.add([[0, 0], [9, 9]], ["near", "far"])
    answers = pipelined(index, *[("search", {"vector": [at, at], "k": 1}) for at in (0, 9)])
    assert [answer["hits"][0]["id"] for answer in answers] == ["near", "far"]


def test_a_pipelined_search_sees_the_writes_ahead_of_it(server):
    index = server.create(2, metric="l2")
    index.add([[0, 0], [9, 9]], ["near", "far"])
    search = "search", {"vector": [0, 0], "k": 1}
    delete = "vectors/delete", {"ids": ["near"]}
    upsert = "vectors", {"items": [{"id": "near", "vector": [0, 0]}]}
    for _ in range(3):
        answers = pipelined(index, search, delete, search, upsert, search)
        assert [answer["hits"][0]["id"] for answer in answers[::2]] == ["near", "far", "near"]


def test_pipelined_searches_see_their_writes_among_other_connections(server):
    index = server.create(2, metric="l2")
    index.add([[0, -1]], ["other"])

    def write_and_search(client):
        search = "search", {"vector": [client, 0], "k": 1}
        upsert = "vectors", {"items": [{"id": client, "vector": [client, 0]}]}
        delete = "vectors/delete", {"ids": [client]}
        answers = pipelined(index, *[upsert, search, search, delete, search, search] * 10)
        nearest = [answer["hits"][0]["id"] for answer in answers if "hits" in answer]
        assert [row == str(client) for row in nearest] == [True, True, False, False] * 10

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_and_search, range(4)))


def test_a_search_gets_the_same_answer_whether_or_not_its_connection_ends(exact_index):
    kept, closed = (
        exact_index.post("search", {"id": 0}, headers={"Connection": way, "X-Request-Id": "same"})
        for way in ("keep-alive", "close")
    )
    assert closed.headers.pop("connection") == "close"
    assert kept.headers.pop("date")[-3:] == closed.headers.pop("date")[-3:] == "GMT"
    assert (kept.headers, ok(kept)) == (closed.headers, ok(closed))


def test_a_client_may_leave_with_requests_in_its_pipeline(start_server):
    server = start_server(background_worker=False)
    index, body = server.create(2), b'{"id": 0}'
    index.add([[1, 0]])
    search = head("POST", f"{index.path}/search", content_length=len(body)) + body
    for request in (search, head("GET", index.path)):
        for count in (200, 300):  # the second is over the limit, so the server hangs up first
            with connect(server) as connection:
                connection.sendall(request * count)
    assert len(index.search([1, 0])) == 1
    server.stop()
    assert "Traceback" not in server.log.read_text()


def test_a_success_with_no_body_is_not_held_back(server):
    assert server.http.head("/openapi.json", timeout=10).status_code == 200


@pytest.mark.parametrize("is_chunked", [False, True])
def test_an_offer_of_http2_does_not_lose_the_body(exact_index, is_chunked):
    body, offer = b'{"filter": {"n": 7}}', {"connection": "Upgrade", "upgrade": "h2c"}
    framing = {"transfer_encoding": "chunked"} if is_chunked else {"content_length": len(body)}
    body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body) if is_chunked else body
    with connect(exact_index.server) as connection:
        path = f"{exact_index.path}/vectors/count"
        connection.sendall(head("POST", path, **offer, **framing) + body[:9])
        exact_index.describe()  # so that the rest arrives apart
        connection.sendall(body[9:])
        assert ok(read_answer(connection)) == {"count": 1}


def test_what_is_not_http_gets_the_usual_error(server):
    with connect(server) as connection:
        connection.sendall(b"\x16\x03\x01 hello\r\n\r\n")
        assert "TLS" in refusal(read_answer(connection), 400)


def test_headers_without_end_are_refused(server):
    with connect(server) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nCookie: " + b"x" * 2**16)
        assert "65536 bytes" in refusal(read_answer(connection), 431)


def test_pipelining_is_bounded(server):
    with connect(server) as connection:
        connection.sendall(head("GET", "/healthz") * 500)
        assert connection.recv(1) == b""


def test_a_refused_body_that_was_never_sent_is_not_waited_for(server):
    with connect(server) as connection:
        connection.sendall(head("POST", "/v1/indexes", expect="100-continue", content_length=10**6))
        refusal(read_answer(connection), 413)
        assert connection.recv(1) == b""
