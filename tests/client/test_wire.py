"""The client against servers of the test's own: every way to frame an answer, TLS and a proxy."""

import gzip
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest

from nearkin.client import Unauthorized, Unreachable
from tests.support.programs import require
from tests.support.server import wait_until

COUNT = b'{"count": 7}'
OK = b"HTTP/1.1 200 OK\r\n"
PAST_THE_BUFFERS = {"text": "x" * 2**24}


def sized(body, headers=b""):
    return OK + b"%sContent-Length: %d\r\n\r\n%s" % (headers, len(body), body)


class Canned(StreamRequestHandler):
    """Gives each request the server's `answer`, a few bytes at a time."""

    disable_nagle_algorithm = True

    def handle(self):
        server = self.server
        server.connections += 1
        with suppress(OSError):
            while head := list(iter(lambda: self.rfile.readline().strip(), b"")):
                server.heads.append(head)
                if server.reads_bodies:
                    self.rfile.read(int(dict(h.split(b": ") for h in head[1:])[b"Content-Length"]))
                for start in range(0, len(server.answer), 7):
                    self.wfile.write(server.answer[start : start + 7])
                if server.hangs_up:
                    self.connection.shutdown(socket.SHUT_RDWR)
                    server.hang_ups += 1
                    return


@contextmanager
def canned(answer, hangs_up=False, reads_bodies=True, tls=None):
    with ThreadingTCPServer(("127.0.0.1", 0), Canned) as server:
        server.answer, server.hangs_up, server.reads_bodies = answer, hangs_up, reads_bodies
        server.connections, server.hang_ups, server.heads = 0, 0, []
        server.daemon_threads = True
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"http{'s' * bool(tls)}://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture(params=["blocking", "async"])
def kind(request):
    return request.param


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.mark.parametrize(
    ("answer", "hangs_up"),
    [
        (sized(COUNT), False),
        (sized(COUNT), True),
        (sized(COUNT, b"Connection: close\r\n"), True),
        (sized(gzip.compress(COUNT), b"Content-Encoding: gzip\r\n"), False),
        (b"HTTP/1.1 103 Early Hints\r\nLink: </>\r\n\r\n" + sized(COUNT), False),
        (OK + b"Transfer-Encoding: chunked\r\n\r\nc\r\n" + COUNT + b"\r\n0\r\n\r\n", False),
        (b"HTTP/1.0 200 OK\r\n\r\n" + COUNT, True),
    ],
    ids=["sized", "closed when idle", "closing", "gzip", "hints", "chunked", "unsized"],
)
def test_an_answer_is_read_however_it_is_framed(connect, answer, hangs_up):
    with canned(answer, hangs_up) as server:
        index = connect(f"{server.url}/prefix/", retries=0).index("docs")
        for calls in (1, 2, 3):
            assert index.count() == 7
            wait_until(lambda calls=calls: server.hang_ups == calls * hangs_up, pause=0.001)
        assert server.connections == (3 if hangs_up else 1)
        assert server.heads[0][0] == b"POST /prefix/v1/indexes/docs/vectors/count HTTP/1.1"


@pytest.mark.parametrize("answer", [b"", OK, sized(COUNT + b" ")[:-1], b"SSH-2.0-OpenSSH\r\n"])
def test_an_answer_that_is_cut_short_or_not_http_is_no_answer(connect, answer):
    with canned(answer, hangs_up=True) as server, pytest.raises(Unreachable, match="no answer"):
        connect(server.url, retries=0).index("docs").count()


def test_a_refusal_is_heard_though_it_came_before_the_body_was_sent(connect):
    with pytest.raises(Unauthorized):
        connect(api_key="wrong", retries=0).index("docs").count(PAST_THE_BUFFERS)


@pytest.mark.parametrize("kind", ["blocking"])  # asyncio drops what is unread when a write fails
def test_a_refusal_is_heard_though_the_connection_was_then_reset(connect):
    refusal = b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n"
    with canned(refusal, reads_bodies=False, hangs_up=True) as server, pytest.raises(Unauthorized):
        connect(server.url, retries=0).index("docs").count(PAST_THE_BUFFERS)


def test_a_certificate_must_be_trusted_and_name_the_host(connect, tmp_path, monkeypatch):
    require(shutil.which("openssl"), "openssl")
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    files = "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with canned(sized(COUNT), tls=tls) as server:
        with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
            connect(server.url, retries=0).index("docs").count()
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with pytest.raises(Unreachable, match="mismatch"):
            connect(server.url.replace("127.0.0.1", "localhost"), retries=0).index("docs").count()
        assert not server.heads
        index = connect(server.url, retries=0).index("docs")
        assert (index.count(), index.count(), server.connections) == (7, 7, 1)


def test_the_environments_proxy_is_used(connect, monkeypatch):
    with canned(sized(COUNT)) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        url = proxy.url.replace("127.0.0.1", "127.0.0.2")  # which does not count as loopback
        assert connect(url, retries=0).index("docs").count() == 7
        assert proxy.heads[0][0].startswith(f"POST {url}/v1/".encode())
