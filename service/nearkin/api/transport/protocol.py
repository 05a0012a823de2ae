"""uvicorn's HTTP protocol, with limits on what a connection may hold, and for how long.

uvicorn has no limit on a head's size, on pipelining or on a slow client, and its limit on
connections has no `Retry-After`. Where a method is replaced for speed, its comment gives the saving
in a search that takes the server 60 microseconds.
"""

import asyncio
import logging
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import httptools
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from nearkin.api.errors import error_response
from nearkin.api.monitoring.counters import count_request
from nearkin.api.routing import UNKNOWN
from nearkin.api.service import Service
from nearkin.api.shortcuts import LONGEST_HEAD_BYTES, LONGEST_REQUEST_BYTES, Request, Shortcuts
from nearkin.errors import HeadTooLarge, Malformed, NearkinError, TooSlow, Unavailable

logger = logging.getLogger("nearkin.requests")

_HEAD_BYTES = 2**16
_MOST_PIPELINED = 256
_PROGRESS_BYTES = 2**14  # the least that a sender must manage before each timeout
_TICK_SECONDS = 1
_JSON_RESPONSE = (
    b"HTTP/1.1 200 OK\r\ndate: %s\r\ncontent-type: application/json\r\ncontent-length: %d\r\n"
    b"x-request-id: %s\r\n\r\n%s"
)


def send_at_once(send: Send, request_id: bytes, body: bytes) -> bool:
    """Sends JSON as a 200 in one write, where ASGI takes two, which saves a sixth.

    Returns False, having sent nothing, if a middleware wraps `send` or the connection needs care.
    """
    cycle = getattr(send, "__self__", None)
    if not isinstance(cycle, RequestResponseCycle) or cycle.scope["method"] == "HEAD":
        return False
    if cycle.disconnected or cycle.flow.write_paused or not cycle.keep_alive:
        return False
    [(_, date)] = cycle.default_headers
    cycle.transport.write(_JSON_RESPONSE % (date, len(body), request_id, body))
    cycle.response_started = cycle.response_complete = True
    cycle.on_response()
    return True


class _CycleTransport:
    """All that uvicorn's cycle uses of a transport, with the protocol's own way to close it."""

    __slots__ = ("close", "is_closing", "write")

    def __init__(self, transport: asyncio.Transport, close: Callable[[], None]) -> None:
        self.write, self.is_closing, self.close = transport.write, transport.is_closing, close


class HttpProtocol(HttpToolsProtocol):
    """One connection. It is also the `Caller` of the requests that take a shortcut."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._service: Service = self.app_state["service"]
        self._shortcuts: Shortcuts = self.app_state["shortcuts"]
        self._on_shortcut: Request | None = None
        self._running: RequestResponseCycle | None = None
        self._service.readiness.is_stopping |= self.server_state.lame_duck
        self._head_bytes = self._progress = self._stalled_seconds = 0
        self._watched = self.scope  # which is new at each request's first byte
        self._timer = self.loop.call_later(_TICK_SECONDS, self._watch)
        self._is_lingering = False
        self._for_cycles: Any = _CycleTransport(transport, self._close_after_answer)
        if self._is_crowded():
            self.app = self._turn_away

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._on_shortcut = None
        if self._running:  # uvicorn tells only the last of pipelined requests
            self._running.disconnected = True
            self._running.message_event.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._is_lingering:
            return None
        if self._on_shortcut:  # so this is pipelined behind it
            self._leave_shortcut()
        end = data.find(b"\r\n\r\n", 0, LONGEST_HEAD_BYTES) + 4
        if end < 4 or len(data) > LONGEST_REQUEST_BYTES or not self._is_between_requests():
            return self._parse(data)
        self._on_shortcut = self._shortcuts.take(self, head := data[:end], data)
        if not self._on_shortcut:
            last = self.cycle
            self._parse(data)
            if self.cycle is not last and not self.pipeline:  # for the dispatcher to learn from
                self.cycle.scope.update(head=head, after_head=data[end:])  # type: ignore[call-arg]
        return None

    def _is_between_requests(self) -> bool:
        """Whether the connection is idle, will be kept open, and has room for an answer."""
        cycle = self.cycle
        is_over = cycle and cycle.response_complete and not cycle.more_body
        is_idle = (is_over and self.scope is cycle.scope) or self.scope is None
        is_kept = self.deadline == math.inf and self.app != self._turn_away
        return is_idle and is_kept and not self.flow.write_paused

    def answer(self, request: Request, request_id: bytes, body: bytes) -> bool:
        if self._on_shortcut is not request or self.transport.is_closing():
            return False
        self._on_shortcut, self._stalled_seconds = None, 0
        [(_, date)] = self.server_state.default_headers
        self.transport.write(_JSON_RESPONSE % (date, len(body), request_id, body))
        return True

    def hand_back(self, request: Request) -> None:
        if self._on_shortcut is request:
            self._leave_shortcut()

    def _leave_shortcut(self) -> None:
        request, self._on_shortcut = self._on_shortcut, None
        if request and not self.transport.is_closing():
            self._parse(request.data)

    def _parse(self, data: bytes) -> None:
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

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running, cycle.transport = cycle, self._for_cycles
        super()._start_asgi_task(cycle, app)

    def _close_after_answer(self) -> None:
        """Closes the connection, but first reads and discards any body that is still arriving.

        Closing with bytes unread resets the connection, and the sender may then never see the
        answer. nginx reports that as a 502.
        """
        if self.transport.is_closing() or not (self._running and self._running.more_body):
            return self.transport.close()
        self._is_lingering = True
        self.transport.write_eof()
        self.flow.resume_reading()
        self._timer.cancel()
        seconds = self._service.settings.client_timeout_seconds
        self._timer = self.loop.call_later(seconds, self.transport.abort)
        return None

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        self._progress += len(body)
        super().on_body(body)

    def on_response_complete(self) -> None:
        """Sets no keep-alive timer, which saves a twentieth: `_watch` closes idle connections."""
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
        self._leave_shortcut()
        super().retire(within)

    def shutdown(self) -> None:
        self._service.readiness.is_stopping = True
        self._leave_shortcut()
        super().shutdown()

    def _decline_upgrade(self, rest: bytes) -> None:
        """Reads the body of a request that offers HTTP/2, as Java's client does by default.

        The parser takes that body for the start of another protocol, so a new one is fed it.
        """
        cycle, framing = self.cycle, (b"content-length", b"transfer-encoding")
        cycle.more_body, cycle.keep_alive = True, False

        def end() -> None:
            cycle.more_body = False
            cycle.message_event.set()

        self.parser = httptools.HttpRequestParser(
            SimpleNamespace(on_body=self.on_body, on_message_complete=end)
        )
        lines = b"".join(b"%s: %s\r\n" % header for header in self.headers if header[0] in framing)
        self._parse(b"POST / HTTP/1.1\r\nconnection: close\r\n" + lines + b"\r\n" + rest)

    def _is_crowded(self) -> bool:
        return len(self.connections) > self._service.settings.max_connections

    def _watch(self) -> None:
        """Ends a connection on which the server has waited too long for the client."""
        self._timer = self.loop.call_later(_TICK_SECONDS, self._watch)
        cycle, settings = self.cycle, self._service.settings
        limit = settings.client_timeout_seconds
        if (
            self._on_shortcut
            or self.scope is not self._watched
            or self._progress >= _PROGRESS_BYTES
        ):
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
            elif self._stalled_seconds >= (
                2 if self._is_crowded() else settings.keep_alive_seconds
            ):
                self.transport.close()
        elif not cycle.more_body or self.flow.read_paused or cycle.waiting_for_100_continue:
            self._stalled_seconds = 0  # it is the server's turn
        elif is_late:
            self._drop(TooSlow(f"the body stalled for {limit} seconds, so nothing was stored"))

    async def _turn_away(self, scope: Scope, receive: Receive, send: Send) -> None:
        limit = self._service.settings.max_connections
        response = error_response(self._record(Unavailable(f"over {limit} connections are open")))
        self.cycle.keep_alive = False
        await response(scope, receive, send)

    def _record(self, error: NearkinError) -> NearkinError:
        """Counts and logs the error for which the connection is being ended, and returns it."""
        is_dispatched = isinstance(error, TooSlow) and not self._head_bytes
        if not is_dispatched:  # the dispatcher counts its own
            count_request(UNKNOWN.name, error.status, 0)
        fields = {"request_id": None, "status": error.status, "code": error.code}
        fields["client"] = self.client and self.client[0]
        logger.info("ended a connection: %s", error, extra={"fields": fields})
        return error

    def _drop(self, error: NearkinError) -> None:
        """Closes the connection. Says why, unless that could pass for another request's answer."""
        cycle, response = self.cycle, error_response(self._record(error))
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
