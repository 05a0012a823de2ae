"""A connection to a server: it sends each call as a request, and retries where that is safe."""

import random
import uuid
from abc import abstractmethod
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
)
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, TypeVar, cast
from urllib.request import getproxies

import anyio
import httpx

from nearkin.client.answers import ExportedRow, decode
from nearkin.client.errors import Unreachable, error_of
from nearkin.client.http.credentials import credentials_for, server_address
from nearkin.client.http.direct import AsyncPool, BlockingPool, DirectPool, Origin
from nearkin.client.http.exports import ExportReader
from nearkin.client.http.pools import LoopPools, ProcessPools
from nearkin.client.http.routes import ROUTES, Idempotency
from nearkin.client.transport import Columns, Transport, Upload
from nearkin.errors import Invalid, Misconfigured, NearkinError, Unauthorized

T = TypeVar("T")

_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_CUT_OFF = (httpx.NetworkError, httpx.RemoteProtocolError)
_JSON = {"Content-Type": "application/json"}
_NEVER_RUN = (408, 429)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30.0


def _with_caveat(error: NearkinError, may_have_run: bool) -> NearkinError:
    """The error, with a warning if an earlier attempt may have run.

    The last attempt's error may say that nothing was stored, which is true of that one only.
    """
    if may_have_run:
        error.args = (f"{error}; an earlier attempt got no clear answer, and may have run",)
    return error


class Connection(Transport):
    """The transport to a server, over HTTP."""

    def __init__(
        self, url: str | None, api_key: str | None, timeout: float, retries: int, batch_bytes: int
    ) -> None:
        address = server_address(url)
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self.timeout, self.retries, self.batch_bytes = timeout, retries, batch_bytes
        self._credentials = credentials_for(address, api_key)
        # A proxy's loopback is not ours, and it has no business seeing the key.
        is_local = address.scheme == "http" and address.host in ("localhost", "127.0.0.1", "::1")
        has_proxy = not is_local and not {address.scheme, "all"}.isdisjoint(getproxies())
        self._is_direct = not (has_proxy or address.userinfo or address.query)
        headers = {b"User-Agent": b"nearkin-python", **self._credentials.headers}
        timeouts = httpx.Timeout(timeout, connect=min(timeout, 10))
        try:
            tls = httpx.create_ssl_context(trust_env=not is_local)  # slow, so made once
            self._open(
                Origin(address, headers, timeouts, tls),
                base_url=address,
                headers=headers,
                timeout=timeouts,
                trust_env=not is_local,
                verify=tls,
            )
        except (ImportError, OSError, ValueError, httpx.InvalidURL) as error:
            raise Misconfigured(f"check the *_PROXY and SSL_CERT_* variables: {error}") from error

    @abstractmethod
    def _open(self, origin: Origin, **settings: Any) -> None:
        """Prepares to make direct pools and httpx's, and raises now if the settings are wrong."""

    @abstractmethod
    async def _direct_pool(self) -> DirectPool: ...

    @abstractmethod
    async def _send_with_httpx(
        self, method: str, path: str, content: bytes | Iterable[bytes], **request: Any
    ) -> httpx.Response: ...

    @abstractmethod
    def _stream(self, method: str, path: str, **request: Any) -> AsyncGenerator[bytes, None]:
        """The pieces of a successful answer, as they arrive."""

    async def export(
        self, target: str, options: Mapping[str, Any]
    ) -> AsyncGenerator[ExportedRow, None]:
        """Streams an export's rows.

        It is not tried again once its answer has begun, since that would mix two moments.
        """
        route, reader = ROUTES["export"], ExportReader()
        request = {"content": route.body(options, None), "headers": _JSON}

        async def begin() -> tuple[bytes, AsyncGenerator[bytes, None]]:
            pieces = self._stream(route.method, route.path.format(target), **request)
            return await anext(pieces, b""), pieces

        piece, pieces = await self._retrying(begin, route.idempotency)
        async with aclosing(pieces):
            with suppress(httpx.TransportError):  # the reader finds that rows are missing
                while piece:
                    for row in reader.rows(piece):
                        yield row
                    piece = await anext(pieces, b"")
        reader.require_whole()

    async def call(
        self,
        operation: str,
        target: str,
        answer: type[T],
        options: Mapping[str, Any] | None = None,
        data: Columns | Upload | None = None,
    ) -> T:
        route = ROUTES[operation]
        body: bytes | Upload
        if isinstance(data, Upload):
            body, query = data, options or {}
        elif route.method in ("GET", "DELETE"):
            body, query = b"", options or {}
        else:
            body, query = route.body(options, data), {}
        path = route.path.format(target)
        content = await self._request(route.method, path, body, query, route.idempotency)
        return cast(T, content) if answer is bytes else decode(content, answer, route.answer_field)

    async def _request(
        self,
        method: str,
        path: str,
        body: bytes | Upload,
        query: Mapping[str, Any],
        idempotency: Idempotency,
    ) -> bytes:
        headers = dict(_JSON)
        if isinstance(body, Upload):
            size = body.size()
            headers = {"Content-Type": "application/octet-stream", "Content-Length": str(size)}
        if idempotency == "keyed":
            headers["Idempotency-Key"] = uuid.uuid4().hex
        params = {name: value for name, value in query.items() if value is not None}

        async def send() -> bytes:
            content = body.chunks(size) if isinstance(body, Upload) else body
            if self._is_direct and isinstance(content, bytes) and not params:
                return await (await self._direct_pool()).send(method, path, headers, content)
            response = await self._send_with_httpx(
                method, path, content, params=params, headers=headers
            )
            return response.raise_for_status().content

        return await self._retrying(send, idempotency)

    async def _retrying(self, send: Callable[[], Awaitable[T]], idempotency: Idempotency) -> T:
        """Calls `send` until it succeeds, the retries run out, or another attempt is not safe.

        An unsafe request is tried again only if the server cannot have acted on it. No request is
        tried again after a timeout, when the server is likely still at work on it.
        """
        statuses = _NEVER_RUN if idempotency == "unsafe" else (*_NEVER_RUN, 502, 503, 504)
        faults = _NEVER_SENT if idempotency == "unsafe" else _NEVER_SENT + _CUT_OFF

        attempt, may_have_run = 0, False
        while True:
            asked = ""  # the seconds that the server asks us to wait
            try:
                return await send()
            except UnicodeEncodeError as error:
                raise Invalid(f"{error.object!r} is not text that UTF-8 can hold") from None
            except httpx.HTTPStatusError as refused:
                response = refused.response
                if attempt >= self.retries or response.status_code not in statuses:
                    raise _with_caveat(self._refusal(response), may_have_run) from None
                may_have_run |= idempotency == "keyed" and response.status_code not in _NEVER_RUN
                asked = response.headers.get("Retry-After", "")
            except httpx.HTTPError as fault:
                if attempt >= self.retries or not isinstance(fault, faults):
                    raise _with_caveat(self._unreachable(fault), may_have_run) from fault
                may_have_run |= idempotency == "keyed" and not isinstance(fault, _NEVER_SENT)
            pause = _FIRST_PAUSE * 2**attempt * random.uniform(0.5, 1)
            await self.sleep(min(pause + (int(asked) if asked.isdecimal() else 0), _LONGEST_PAUSE))
            attempt += 1

    def _refusal(self, response: httpx.Response) -> NearkinError:
        error = error_of(response)
        if isinstance(error, Unauthorized) and self._credentials.advice:
            error.args = (f"{error}; {self._credentials.advice}",)
        return error

    def _unreachable(self, fault: httpx.HTTPError) -> Unreachable:
        cause = str(fault) or type(fault).__name__
        if isinstance(fault, _NEVER_SENT):
            return Unreachable(
                f"could not connect to {self.url} ({cause}); start `nearkin serve`, or set "
                "NEARKIN_URL to a server's address"
            )
        if isinstance(fault, httpx.TimeoutException):
            cause = f"silent for {self.timeout:g} s"
        return Unreachable(f"{self.url} gave no answer ({cause}); the request may still have run")


class BlockingConnection(Connection):
    def _open(self, origin: Origin, **settings: Any) -> None:
        self._direct = ProcessPools(partial(BlockingPool, origin))
        self._httpx = ProcessPools(partial(httpx.Client, **settings))
        self._httpx.current()

    async def _direct_pool(self) -> DirectPool:
        return self._direct.current()

    async def _send_with_httpx(
        self, method: str, path: str, content: bytes | Iterable[bytes], **request: Any
    ) -> httpx.Response:
        return self._httpx.current().request(method, path, content=content, **request)

    async def _stream(self, method: str, path: str, **request: Any) -> AsyncGenerator[bytes, None]:
        with self._httpx.current().stream(method, path, **request) as response:
            if not response.is_success:
                response.read()
            for piece in response.raise_for_status().iter_bytes():
                yield piece

    async def close(self) -> None:
        self._direct.close()
        self._httpx.close()


class AsyncConnection(Connection):
    def _open(self, origin: Origin, **settings: Any) -> None:
        httpx.AsyncClient(**settings)  # only as a check: there may be no event loop yet
        self._direct = LoopPools(partial(AsyncPool, origin))
        self._httpx = LoopPools(partial(httpx.AsyncClient, **settings))

    async def _direct_pool(self) -> DirectPool:
        return await self._direct.current()

    async def _send_with_httpx(
        self, method: str, path: str, content: bytes | Iterable[bytes], **request: Any
    ) -> httpx.Response:
        body = content if isinstance(content, bytes) else _read_in_thread(iter(content))
        pool = await self._httpx.current()
        return await pool.request(method, path, content=body, **request)

    async def _stream(self, method: str, path: str, **request: Any) -> AsyncGenerator[bytes, None]:
        async with (await self._httpx.current()).stream(method, path, **request) as response:
            if not response.is_success:
                await response.aread()
            async for piece in response.raise_for_status().aiter_bytes():
                yield piece

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)

    async def close(self) -> None:
        await self._direct.close()
        await self._httpx.close()


async def _read_in_thread(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    while chunk := await anyio.to_thread.run_sync(next, chunks, b""):
        yield chunk
