"""Retries and errors, through a proxy that misbehaves on cue in front of a real server."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pytest

from nearkin import Client
from nearkin.client import (
    Invalid,
    NearkinError,
    Overloaded,
    Unauthorized,
    Unavailable,
    Unreachable,
)
from nearkin.client.http import connection
from tests.client.conftest import KEY
from tests.support.server import free_port


class Flaky(BaseHTTPRequestHandler):
    """Takes a fault for each request: "lose" the answer, "stall", or a status to give instead."""

    def relay(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.requests += 1
        proxy.authorization = self.headers.get("Authorization")
        fault = proxy.faults.pop(0) if proxy.faults else None
        if fault == "stall":
            self.rfile.read(1)  # until the client hangs up
            return
        status, content = fault, b"<html>Not from Nearkin</html>"
        if not isinstance(fault, int):
            answer = proxy.behind.request(
                self.command, self.path, content=body, headers=self.headers.items()
            )
            status, content = answer.status_code, answer.content
        if fault == "lose":
            proxy.meanwhile()
        else:
            self.send_response_only(status)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Retry-After", "3" if fault == 429 else "")
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_DELETE = do_PATCH = do_PUT = relay


@pytest.fixture(params=["blocking", "async"])
def kind(request):
    return request.param


@pytest.fixture
def proxy(server):
    with ThreadingHTTPServer(("127.0.0.1", 0), Flaky) as proxy:
        proxy.behind, proxy.faults, proxy.requests = server.http, [], 0
        proxy.meanwhile = lambda: None
        proxy.url = f"http://127.0.0.1:{proxy.server_port}"
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        yield proxy
        proxy.shutdown()


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """Noted, and not slept."""
    noted = []

    async def sleep(_, seconds):
        noted.append(seconds)

    for kind in (connection.BlockingConnection, connection.AsyncConnection):
        monkeypatch.setattr(kind, "sleep", sleep)
    return noted


@pytest.fixture
def index(connect, proxy, name):
    index = connect(proxy.url).create_index(name, 4)
    index.upsert(["a", "b"], np.ones((2, 4)), [{"n": 1}, {"n": 2}])
    proxy.requests = 0
    return index


def test_a_lost_answer_repeats_no_work(index, proxy, client, tmp_path):
    rows = np.random.default_rng(0).normal(size=(300, 4))
    np.save(tmp_path / "rows.npy", rows)
    for call, expected in [
        (lambda: index.add_samples(rows), 300),
        (lambda: index.import_samples(tmp_path / "rows.npy"), 600),
        (lambda: index.import_file(tmp_path / "rows.npy").result["rows"], 300),
        (lambda: index.upsert(["c"], rows[:1]), 1),
        (lambda: index.train(wait=False).kind, "train"),
        (lambda: index.count(), 303),
    ]:
        proxy.faults = ["lose", 503, "lose"]
        assert call() == expected
        assert not proxy.faults
    assert [len(client.jobs(index.name, kind=kind)) for kind in ("import", "train")] == [1, 1]


def test_a_retry_does_not_undo_what_another_client_did_in_between(index, proxy, server, connect):
    client, name, alias = connect(proxy.url), index.name, f"{index.name}.live"

    def interrupted(write, meanwhile):
        proxy.faults, proxy.meanwhile = ["lose"], meanwhile
        return write()

    with Client(server.url, KEY) as another:
        theirs, row = another.index(name), np.ones((1, 4))
        upsert, update = lambda: index.upsert(["a"], row), lambda: index.update(["b"], [{"n": 3}])
        assert interrupted(upsert, lambda: theirs.upsert(["a"], row, [{"n": 9}])) == 1
        assert interrupted(update, lambda: theirs.update(["b"], [{"n": 9}])) == 1
        assert theirs.count({"n": 9}) == 2
        assert interrupted(upsert, lambda: theirs.delete(["a"])) == 1
        assert theirs.fetch(["a"]) == []

        interrupted(
            lambda: index.configure(target_recall=0.8), lambda: theirs.configure(target_recall=0.9)
        )
        assert theirs.describe().target_recall == 0.9
        interrupted(lambda: client.set_alias(alias, name), lambda: another.delete_alias(alias))
        assert theirs.describe().aliases == []

        with pytest.raises(Unreachable):
            interrupted(index.delete_samples, lambda: theirs.add_samples(row))
        assert theirs.describe().samples == 1
        with pytest.raises(Unreachable):
            interrupted(
                lambda: client.create_index(name, 4, exist_ok=True),
                lambda: another.delete_index(name),
            )
        assert name not in [found.name for found in another.indexes()]


def test_a_write_that_fails_says_if_an_earlier_attempt_may_have_run(index, proxy):
    for first, may_have_run in {"lose": True, 504: True, 429: False}.items():
        proxy.faults = [first, 429, 429, 429, 429]
        with pytest.raises(Overloaded) as raised:
            index.upsert(["c"], np.ones((1, 4)))
        assert ("may have run" in str(raised.value)) == may_have_run


def test_a_delete_is_repeated_only_if_it_cannot_have_run(index, proxy):
    proxy.faults = [429]
    assert index.delete(["a"]) == 1
    proxy.faults, proxy.requests = ["lose"], 0
    with pytest.raises(Unreachable, match="may still have run"):
        index.delete(filter={"n": 2})
    proxy.faults = [504]
    with pytest.raises(Unavailable):
        index.delete(filter={"n": 2})
    assert proxy.requests == 2


def test_pauses_grow_heed_the_server_and_run_out(index, proxy, pauses):
    proxy.faults = [502, 502, 502, 429, 429]
    with pytest.raises(Overloaded, match="429 Too Many Requests") as raised:
        index.count()
    assert (raised.value.status, proxy.requests) == (429, 5)
    assert 0.125 <= pauses[0] <= pauses[1] <= pauses[2] <= 1
    assert pauses[3] >= 4


def test_a_refusal_and_a_timeout_are_not_repeated(connect, index, proxy, pauses, monkeypatch):
    with pytest.raises(Invalid, match="dimension 4") as raised:
        index.search([1, 2])
    assert (raised.value.status, raised.value.code) == (422, "invalid")
    proxy.faults, timeouts = ["stall"], httpx.Timeout
    # Only the answer has so short a limit, since a connection that is slow to open is retried.
    monkeypatch.setattr(httpx, "Timeout", lambda seconds, **_: timeouts(seconds, connect=60))
    with pytest.raises(Unreachable, match=r"silent for 0\.3 s"):
        connect(proxy.url, timeout=0.3).indexes()
    assert pauses == []


def test_another_kind_of_server_is_told_apart(connect, proxy):
    for status in (200, 301, 404):
        proxy.faults = [status]
        with pytest.raises(NearkinError, match="check the URL"):
            connect(proxy.url).indexes()


def test_no_server_is_an_error_that_shows_no_secret(connect, pauses):
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(Unreachable, match=f"could not connect to http://{address} ") as raised:
        connect(f"http://user:hunter2@{address}", retries=2).delete_index("any")
    assert len(pauses) == 2
    assert "hunter2" not in str(raised.value)


def test_the_address_and_key_come_from_the_environment(server, proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setenv("NO_PROXY", "")
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.setenv("NEARKIN_URL", f"{server.url}/")
    with Client() as client, pytest.raises(Unauthorized):
        client.indexes()
    monkeypatch.setenv("NEARKIN_API_KEY", f"{KEY}\n")
    with Client() as client:
        client.indexes()
    assert proxy.requests == 0

    monkeypatch.setenv("ALL_PROXY", proxy.url.replace("http", "gopher"))
    monkeypatch.delenv("all_proxy", raising=False)
    Client().close()
    with pytest.raises(NearkinError, match="_PROXY"):
        Client(server.url.replace("http", "https"))
    with pytest.raises(Invalid, match="must start with http://"):
        Client("localhost:8000")
    with pytest.raises(Invalid, match="ports end at 65535"):
        Client("http://localhost:80000")
    with pytest.raises(Invalid, match="line break") as raised:
        Client(api_key="hunter2\nmore")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("variables", "is_sent"),
    [
        ({"URL": "http://127.0.0.1:PORT/"}, True),
        ({"URL": "http://LOCALHOST:PORT"}, True),
        ({"PORT": "PORT"}, True),
        ({}, False),
        ({"URL": "http://127.0.0.1:1", "PORT": "PORT"}, False),
        ({"URL": "http://127.0.0.2:PORT"}, False),
        ({"URL": "https://127.0.0.1:PORT"}, False),
        ({"URL": "http://127.0.0.1:PORT/tenant"}, False),
        ({"URL": "not a URL"}, False),
    ],
)
def test_the_environments_key_goes_only_to_its_server(
    connect, proxy, monkeypatch, variables, is_sent
):
    monkeypatch.setenv("NEARKIN_API_KEY", KEY)
    for variable, value in variables.items():
        monkeypatch.setenv(f"NEARKIN_{variable}", value.replace("PORT", str(proxy.server_port)))
    proxy.faults = [401]
    with pytest.raises(Unauthorized) as raised:
        connect(proxy.url, api_key=None).indexes()
    assert proxy.authorization == (f"Bearer {KEY}" if is_sent else None)
    assert ("goes only to the server at NEARKIN_URL" in str(raised.value)) != is_sent
    connect(proxy.url, api_key=KEY).indexes()


def test_a_key_that_a_password_displaces_is_named(connect, server):
    with pytest.raises(Unauthorized, match="the URL's password"):
        connect(server.url.replace("//", "//user:password@")).indexes()


@pytest.mark.parametrize("wrong", ["", "..", "docs/samples", "docs?x", "docs\n"])
def test_a_name_cannot_become_another_route(proxy, wrong):
    with Client(proxy.url, KEY) as client, pytest.raises(Invalid, match="is not a name"):
        client.delete_index(wrong)
    assert proxy.requests == 0


def test_a_file_that_changes_while_it_is_sent_is_refused(client, name, tmp_path):
    index, file = client.create_index(name, 4), tmp_path / "rows.npy"
    np.save(file, np.ones((100_000, 4), "f4"))
    with pytest.raises(Invalid, match="changed while it was being sent"):
        index.import_file(file, progress=lambda _: file.write_bytes(b""))
    assert client.jobs(name) == []
