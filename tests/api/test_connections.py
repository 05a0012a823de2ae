"""What shares a connection, or a turn of the event loop, must not share a stale answer."""

import json
import socket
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


def test_pipelined_answers_arrive_whole_and_in_order(server):
    index = server.create(2, metric="l2")
    index.add([[0, 0], [9, 9]], ["near", "far"])

    def request(vector, connection):
        body = json.dumps({"vector": vector, "k": 1})
        head = f"POST {index.path}/search HTTP/1.1\r\nHost: localhost\r\nConnection: {connection}"
        return f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()

    with socket.create_connection(("127.0.0.1", server.port), 30) as connection:
        connection.sendall(request([0, 0], "keep-alive") + request([9, 9], "close"))
        received = b"".join(iter(lambda: connection.recv(4096), b""))
    bodies = [answer.split(b"\r\n\r\n")[1] for answer in received.split(b"HTTP/1.1 200 OK")[1:]]
    assert [json.loads(body)["hits"][0]["id"] for body in bodies] == ["near", "far"]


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
