"""uvicorn's HTTP protocol, with limits on what a connection may hold, and for how long.

It also makes savings that matter beside a search of 30 microseconds. A response's head and body go
out in one write, and one timer per connection stands for one per request.
"""

import asyncio
import logging
from types import SimpleNamespace
from typing import Any, cast

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from nearkin.api.errors import error_response
from nearkin.api.monitoring.counters import count_request
from nearkin.api.routing import UNKNOWN
from nearkin.api.service import Service
from nearkin.errors import HeadTooLarge, Malformed, NearkinError, TooSlow, Unavailable

logger = logging.getLogger("nearkin.requests")

KEEP_ALIVE_SECONDS = 75  # longer than proxies keep a connection, so that they close it first
_HEAD_BYTES = 2**16
_MOST_PIPELINED = 256
_PROGRESS_BYTES = 2**14  # the least that a sender must manage before each timeout
_TICK_SECONDS = 1


class _JoinedWrites:
    """Holds the head of a 200 back until the next write, or the response's end."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self.head = transport, b""

    def write(self, data: bytes) -> None:
        if self._transport.is_closing():  # uvicorn tells only the last of pipelined requests
            return
        if self.head:
            head, self.head = self.head, b""
            self._transport.write(head + data)
        elif data[:13] == b"HTTP/1.1 200 ":
            self.head = data
        else:
            self._transport.write(data)

    def close(self) -> None:
        if self.head:
            self.write(b"")
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._transport, name)
        setattr(self, name, found)  # all are methods, so each is looked up once
        return found


class HttpProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._service: Service = self.app_state["service"]
        self._writes = _JoinedWrites(transport)
        super().connection_made(cast(asyncio.Transport, self._writes))
        self._service.readiness.is_stopping |= self.server_state.lame_duck
        self._head_bytes = self._progress = self._stalled_seconds = 0
        self._watched = self.scope  # which is new at each request's first byte
        self._timer = self.loop.call_later(_TICK_SECONDS, self._watch)
        if self._is_crowded():
            self.app = self._turn_away

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)  # unless it turns out to end a head, or to be a body
        cycle = self.cycle
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            return self._drop(Malformed("this is not valid HTTP/1.1; Nearkin speaks no TLS"))
        except httptools.HttpParserUpgrade as upgrade:
            return self._decline_upgrade(data[upgrade.args[0] :])
        if self.cycle is not cycle:
            self._head_bytes = 0
            if len(self.pipeline) > _MOST_PIPELINED:
                self._drop(Unavailable(f"over {_MOST_PIPELINED} requests were pipelined"))
        elif self._head_bytes > _HEAD_BYTES:
            self._drop(HeadTooLarge(f"the headers are over the limit of {_HEAD_BYTES} bytes"))
        return None

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        if not (cycle := self.cycle).response_complete:
            self._progress += len(body)
            cycle.body += body
            if len(cycle.body) > _HEAD_BYTES:
                self.flow.pause_reading()
            cycle.message_event.set()

    def on_response_complete(self) -> None:
        if self._writes.head:
            self._writes.write(b"")
        self._stalled_seconds = 0
        if self.pipeline:
            super().on_response_complete()
        elif self.flow.read_paused and not self.transport.is_closing():
            self.flow.resume_reading()

    def resume_writing(self) -> None:
        self._stalled_seconds = 0
        super().resume_writing()

    def retire(self, within: float) -> None:
        self._service.readiness.is_stopping = True
        super().retire(within)

    def shutdown(self) -> None:
        self._service.readiness.is_stopping = True
        super().shutdown()

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2 by default. The parser then takes the body for the start of
        another protocol, and the request would be served as if it had none."""
        cycle, framing = self.cycle, (b"content-length", b"transfer-encoding")
        cycle.more_body, cycle.keep_alive = True, False

        def end() -> None:
            cycle.more_body = False
            cycle.message_event.set()

        self.parser = httptools.HttpRequestParser(
            SimpleNamespace(on_body=self.on_body, on_message_complete=end)
        )
        lines = b"".join(b"%s: %s\r\n" % header for header in self.headers if header[0] in framing)
        self.data_received(b"POST / HTTP/1.1\r\nconnection: close\r\n" + lines + b"\r\n" + rest)

    def _is_crowded(self) -> bool:
        return len(self.connections) > self._service.settings.max_connections

    def _watch(self) -> None:
        """Ends a connection on which the server has waited too long for the client."""
        self._timer = self.loop.call_later(_TICK_SECONDS, self._watch)
        cycle, limit = self.cycle, self._service.settings.client_timeout_seconds
        if self.scope is not self._watched or self._progress >= _PROGRESS_BYTES:
            self._watched, self._progress, self._stalled_seconds = self.scope, 0, 0
            return
        self._stalled_seconds += _TICK_SECONDS
        is_late = self._stalled_seconds >= limit
        if self.transport.get_write_buffer_size():
            if is_late:
                logger.info("dropped a client that had stopped reading its answer")
                self.transport.abort()
        elif cycle is None or cycle.response_complete:
            if is_late and self._head_bytes:
                self._drop(TooSlow(f"the request's headers took over {limit} seconds to arrive"))
            elif self._stalled_seconds >= (2 if self._is_crowded() else KEEP_ALIVE_SECONDS):
                self.transport.close()
        elif not cycle.more_body or self.flow.read_paused or cycle.waiting_for_100_continue:
            self._stalled_seconds = 0  # it is the server's turn
        elif is_late:
            self._drop(TooSlow(f"the body stalled for {limit} seconds, so nothing was stored"))

    async def _turn_away(self, *_: Any) -> None:
        limit = self._service.settings.max_connections
        response = error_response(self._note(Unavailable(f"over {limit} connections are open")))
        self.cycle.keep_alive = False
        await response(*_)

    def _note(self, error: NearkinError) -> NearkinError:
        if (
            not isinstance(error, TooSlow) or self._head_bytes
        ):  # or the dispatcher counts the request
            count_request(UNKNOWN.name, error.status, 0)
        fields = {"request_id": None, "status": error.status, "code": error.code}
        fields["client"] = self.client and self.client[0]
        logger.info("ended a connection: %s", error, extra={"fields": fields})
        return error

    def _drop(self, error: NearkinError) -> None:
        """Says why, unless that could be taken for the answer to another request."""
        cycle, response = self.cycle, error_response(self._note(error))
        is_next = cycle is None or (
            not cycle.response_started if cycle.more_body else cycle.response_complete
        )
        if is_next and not self.pipeline:
            lines = [b"%s: %s\r\n" % header for header in response.raw_headers]
            head = [STATUS_LINE[error.status], *lines, b"connection: close\r\n\r\n"]
            self.transport.write(b"".join([*head, response.body]))
        if cycle:
            cycle.disconnected = True
        self.transport.close()
