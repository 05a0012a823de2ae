"""For requests that an HTTP client would not send, or would not leave half done."""

import http.client
import signal
import socket
from contextlib import contextmanager

import httpx


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), 60)


def head(method, path, **headers):
    lines = [f"{method} {path} HTTP/1.1", "Host: localhost"]
    lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode()


def send(server, method, path, body=b"", declared=None):
    """Returns the connection, without waiting for the answer."""
    connection = connect(server)
    connection.sendall(head(method, path, content_length=declared or len(body)))
    connection.sendall(body)
    return connection


def send_head(server, method, path, **headers):
    """Returns the connection once the server has admitted the request, and waits for its body."""
    connection, go_on = connect(server), b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.sendall(head(method, path, expect="100-continue", **headers))
    assert connection.recv(len(go_on)) == go_on
    return connection


@contextmanager
def paused(server):
    """All that is sent meanwhile reaches the server at once.

    Requires a server of one process, and no more bytes than fit the kernel's buffers.
    """
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def read_answer(connection):
    with http.client.HTTPResponse(connection) as answer:
        answer.begin()
        return httpx.Response(answer.status, headers=answer.getheaders(), content=answer.read())
