"""Requests sent straight to a server, over httpcore's sockets, with answers parsed by llhttp.

httpx spends several times as long on a search as the server does. So it carries only what this
cannot: requests through a proxy, with a password or with URL parameters, and files. Failures are
raised as httpx's own, so that one policy of retries serves both.
"""

import socket
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote

import anyio
import httpcore
import httptools
import httpx

from nearkin.client.modes import finish

# As in httpx.
_MOST_CONNECTIONS = 100
_IDLE_SECONDS = 5
_READ_BYTES = 2**16
_FRAMING = b"content-length", b"transfer-encoding"
_FAULTS: dict[type[Exception], type[httpx.TransportError]] = {
    httpcore.ConnectError: httpx.ConnectError,
    httpcore.ConnectTimeout: httpx.ConnectTimeout,
    httpcore.ReadError: httpx.ReadError,
    httpcore.ReadTimeout: httpx.ReadTimeout,
    httpcore.WriteTimeout: httpx.WriteTimeout,
}
_FAULT_KINDS = tuple(_FAULTS)
_quoted = lru_cache(256)(quote)


class Origin(NamedTuple):
    """A server, and what every request to it has in common."""

    address: httpx.URL
    headers: Mapping[bytes, bytes]
    timeout: httpx.Timeout
    tls: ssl.SSLContext


class _Link:
    """One connection, and the answer that is arriving on it. llhttp calls the `on_` methods."""

    def __init__(self, stream: httpcore.AsyncNetworkStream) -> None:
        self.stream, self._parser = stream, httptools.HttpResponseParser(self)
        self.status, self.reusable_until = 0, 0.0
        self.headers: list[tuple[bytes, bytes]] = []
        self._pieces: list[bytes] = []
        self._is_complete = False

    def is_reusable(self) -> bool:
        """Whether this idle connection can take another request.

        It has something to read only if the server has closed it.
        """
        is_fresh = time.monotonic() < self.reusable_until
        return is_fresh and not self.stream.get_extra_info("is_readable")

    async def exchange(self, request: bytes, timeout: float | None) -> bytes:
        self.status, self.reusable_until, self.headers, self._is_complete = 0, 0, [], False
        with suppress(httpcore.WriteError):  # a refusal may have come before the body was read
            await self.stream.write(request, timeout)
        while not self._is_complete:
            if not (data := await self.stream.read(_READ_BYTES, timeout)):
                if not self.status or any(name in _FRAMING for name, _ in self.headers):
                    raise httpx.RemoteProtocolError("the connection closed before the answer's end")
                break  # which is how an answer of no declared length ends
            try:
                self._parser.feed_data(data)
            except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
                raise httpx.RemoteProtocolError(f"this is not valid HTTP: {error}") from error
        content, self._pieces = b"".join(self._pieces), []
        return content

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name.lower(), value))

    def on_headers_complete(self) -> None:
        self.status = self._parser.get_status_code()

    def on_body(self, piece: bytes) -> None:
        self._pieces.append(piece)

    def on_message_complete(self) -> None:
        if self.status < 200:  # the real answer follows
            self.status, self.headers = 0, []
            return
        self._is_complete = True
        if self._parser.should_keep_alive():
            self.reusable_until = time.monotonic() + _IDLE_SECONDS


class DirectPool:
    """The idle connections to one server. Any number of threads or tasks may send through it."""

    def __init__(self, origin: Origin, network: httpcore.AsyncNetworkBackend) -> None:
        self._origin, self._network = origin, network
        self._idle: list[_Link] = []
        self._is_closed = False
        self._prefix = origin.address.raw_path.rstrip(b"/").decode()
        headers = {b"Host": origin.address.netloc, b"Accept-Encoding": b"gzip", **origin.headers}
        self._head = b"".join(b"%s: %s\r\n" % header for header in headers.items())

    async def send(self, method: str, path: str, headers: Mapping[str, str], body: bytes) -> bytes:
        """The body of a successful answer. Requires headers that are safe as they are."""
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        start = f"{method} {self._prefix}{_quoted(path)} HTTP/1.1\r\n{lines}".encode()
        request = b"%s%sContent-Length: %d\r\n\r\n%s" % (start, self._head, len(body), body)
        try:
            link = await self._link()
            try:
                content = await link.exchange(request, self._origin.timeout.read)
            except BaseException:
                await link.stream.aclose()
                raise
        except _FAULT_KINDS as fault:
            raise _FAULTS[type(fault)](str(fault)) from fault
        status, answered = link.status, link.headers
        if link.reusable_until and len(self._idle) < _MOST_CONNECTIONS and not self._is_closed:
            self._idle.append(link)
        else:
            await link.stream.aclose()
        if status == 200 and b"content-encoding" not in dict(answered):
            return content
        sent = httpx.Request(method, self._origin.address)
        response = httpx.Response(status, headers=answered, content=content, request=sent)
        return response.raise_for_status().content

    async def _link(self) -> _Link:
        with suppress(IndexError):
            while not (link := self._idle.pop()).is_reusable():
                await link.stream.aclose()
            return link
        address, _, timeout, tls = self._origin
        host, is_secure = address.raw_host.decode(), address.scheme == "https"
        port = address.port if address.port is not None else 443 if is_secure else 80
        stream = await self._network.connect_tcp(host, port, timeout.connect)
        return _Link(await stream.start_tls(tls, host, timeout.connect) if is_secure else stream)

    async def aclose(self) -> None:
        self._is_closed = True
        with suppress(IndexError):
            while True:
                await self._idle.pop().stream.aclose()


class AsyncPool(DirectPool):
    """A pool for one event loop.

    Tasks take turns past a number of connections, since thousands may be gathered at once.
    """

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin, httpcore.AnyIOBackend())
        self._turns = anyio.Semaphore(_MOST_CONNECTIONS, fast_acquire=True)

    async def send(self, method: str, path: str, headers: Mapping[str, str], body: bytes) -> bytes:
        async with self._turns:
            return await super().send(method, path, headers, body)


class BlockingPool(DirectPool):
    """A pool for threads. Its coroutines never suspend; see `nearkin.client.modes`."""

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin, _BlockingNetwork())

    def close(self) -> None:
        finish(self.aclose())


class _BlockingNetwork(httpcore.AsyncNetworkBackend):
    async def connect_tcp(
        self, host: str, port: int, timeout: float | None = None, *_: Any, **__: Any
    ) -> "_BlockingStream":
        return _BlockingStream(httpcore.SyncBackend().connect_tcp(host, port, timeout))


class _BlockingStream(httpcore.AsyncNetworkStream):
    """A blocking socket, read and written directly: that takes half as long as by httpcore."""

    def __init__(self, stream: httpcore.NetworkStream) -> None:
        self._stream = stream
        self._socket: socket.socket = stream.get_extra_info("socket")

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        try:
            return self._timed(timeout).recv(max_bytes)
        except OSError as error:
            is_late = isinstance(error, TimeoutError)
            raise (httpcore.ReadTimeout if is_late else httpcore.ReadError)(error) from error

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        left = memoryview(buffer)
        try:
            while left:  # not `sendall`, whose timeout is for the whole
                left = left[self._timed(timeout).send(left) :]
        except OSError as error:
            is_late = isinstance(error, TimeoutError)
            raise (httpcore.WriteTimeout if is_late else httpcore.WriteError)(error) from error

    def _timed(self, timeout: float | None) -> socket.socket:
        if self._socket.timeout != timeout:  # setting it is a system call
            self._socket.settimeout(timeout)
        return self._socket

    async def aclose(self) -> None:
        self._stream.close()

    async def start_tls(self, *arguments: Any, **options: Any) -> "_BlockingStream":
        return _BlockingStream(self._stream.start_tls(*arguments, **options))

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)
