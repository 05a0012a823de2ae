"""Behind a real nginx: with its defaults, and with the manual's block."""

import re
import subprocess
from contextlib import ExitStack, suppress

import httpx
import numpy as np
import pytest

from nearkin import AsyncClient, Client
from nearkin.client import Invalid, TooLarge
from tests.api.helpers import new_name, refusal
from tests.api.sockets import connect, head, paused, read_answer
from tests.docs.pages import ROOT
from tests.hosting.conftest import KEY, MOST_BODY_BYTES
from tests.support.nginx import running_nginx
from tests.support.server import free_port, ok, wait_until

VECTORS = np.random.default_rng(0).standard_normal((2500, 256), np.float32)  # 3.4 MB as base64
IDS = [str(row) for row in range(len(VECTORS))]


@pytest.fixture
def proxy(server, tmp_path):
    """Starts nginx with its defaults, but for the directives given, and gives its URL."""

    def start(directives=""):
        port = free_port()
        location = f"location / {{ proxy_pass {server.url}; {directives} }}"
        block = f"server {{ listen 127.0.0.1:{port}; {location} }}"
        stack.enter_context(running_nginx(tmp_path, port, block))
        return f"http://127.0.0.1:{port}"

    with ExitStack() as stack:
        yield start


@pytest.fixture
def documented(server, tmp_path, monkeypatch):
    """The URL of the manual's block, which differs only in its addresses and its certificate."""
    block = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/proxies.md").read_text(), re.DOTALL)[1]
    port, certificate, key = free_port(), tmp_path / "nearkin.crt", tmp_path / "nearkin.key"
    signing = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*signing.split(), *files], check=True, capture_output=True)
    block = re.sub(r"/etc/ssl(/private)?", str(tmp_path), block)
    block = block.replace(":8000", f":{server.port}").replace(" 443 ", f" 127.0.0.1:{port} ")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.setenv("no_proxy", "*")
    with running_nginx(tmp_path, port, block):
        yield f"https://127.0.0.1:{port}"


def check_early_refusals(url, server):
    body, path = bytes(4 * MOST_BODY_BYTES), f"{url}/v1/indexes/any/vectors"
    for _ in range(5):
        refusal(httpx.post(path, content=body, timeout=20), 401)
        too_large = httpx.post(path, content=body, headers=server.headers, timeout=20)
        assert "limit" in refusal(too_large, 413)


def test_an_early_refusal_reaches_the_client(server, proxy, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    check_early_refusals(proxy("client_max_body_size 0;"), server)


def test_the_manuals_block_passes_refusals_large_writes_and_files(server, documented, tmp_path):
    check_early_refusals(documented, server)
    np.save(tmp_path / "rows.npy", VECTORS)
    with Client(documented, KEY) as client:
        index = client.create_index(new_name(), 256)
        index.import_file(tmp_path / "rows.npy")
        assert index.upsert(IDS[1:], VECTORS[:-1], delete={"ids": ["0"]}) == len(IDS) - 1
        assert index.search(VECTORS[0], k=1).ids == ["1"]


def test_a_sender_that_reads_only_after_its_whole_body_gets_its_refusal(server):
    with connect(server) as connection:
        connection.sendall(head("POST", "/v1/indexes", connection="close", content_length=2**25))
        connection.sendall(bytes(2**25))
        refusal(read_answer(connection), 401)
        assert connection.recv(1) == b""


def test_refused_senders_and_idle_connections_are_kept_only_as_long_as_is_set(start_server):
    server = start_server(background_worker=False, client_timeout_seconds=1, keep_alive_seconds=1)
    with paused(server):  # so that `refused` has sent its head before it can count as idle
        idle, refused = connect(server), connect(server)
        refused.sendall(head("POST", "/v1/indexes", connection="close", content_length=2**40))
    with idle, refused:
        refusal(read_answer(refused), 413)

        def is_cut_off():
            with suppress(ConnectionError):
                return not refused.send(bytes(2**16))
            return True

        wait_until(is_cut_off, 60)
        assert idle.recv(1) == b""  # within the socket's 60 seconds, which the default is not


def test_the_client_halves_batches_until_they_pass(server, proxy):
    with Client(proxy(), KEY) as client:
        index = client.create_index(new_name(), 256, auto_train=False)
        assert index.upsert(IDS, VECTORS, [{"row": row} for row in IDS]) == len(IDS)
        fetched = index.fetch(IDS)
        assert [row.metadata["row"] for row in fetched] == IDS
        assert np.array_equal(fetched.vectors, VECTORS)
        assert [hits.ids[0] for hits in index.search_many(VECTORS[:900], k=1)] == IDS[:900]
        assert index.add_samples(VECTORS) == len(IDS)
        with pytest.raises(Invalid, match=r"items\[2499\].*the first \d+ were done"):
            index.upsert([*IDS[:-1], ""], VECTORS)


async def test_the_async_client_halves_batches_under_the_servers_own_limit(server):
    async with AsyncClient(server.url, KEY) as client:
        index = await client.create_index(new_name(), 256, auto_train=False)
        assert await index.upsert(range(5000), np.tile(VECTORS, (2, 1))) == 5000
        assert await index.count() == 5000


def test_halves_go_to_one_index_though_its_alias_moves(server, proxy):
    first, second, alias = server.create(256), server.create(256), new_name()
    with Client(proxy(), KEY) as client:
        client.set_alias(alias, first.name)
        call = client._transport.call

        async def call_then_move(operation, *arguments):
            answer = await call(operation, *arguments)
            if operation == "upsert":
                ok(server.http.put(f"/v1/aliases/{alias}", json={"index": second.name}))
            return answer

        client._transport.call = call_then_move
        client.index(alias).upsert(IDS, VECTORS)
    assert (first.describe()["count"], second.describe()["count"]) == (len(IDS), 0)


def test_what_cannot_be_divided_is_refused_whole_and_the_proxy_is_named(server, proxy):
    with Client(proxy("client_max_body_size 100k;"), KEY) as client:
        index = client.create_index(new_name(), 256)
        index.upsert(["old"], VECTORS[:1])
        with pytest.raises(TooLarge, match="client_max_body_size"):
            index.upsert(IDS, VECTORS, delete={"ids": ["old"]})
        with pytest.raises(TooLarge, match="client_max_body_size"):
            index.upsert(["long", "short"], VECTORS[:2], [{"text": "x" * 200_000}, {}])
        assert [row.id for page in index.pages() for row in page] == ["old"]
