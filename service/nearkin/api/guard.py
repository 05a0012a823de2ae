"""The way in for every request: admits it, bounds it, passes it on, then counts and logs it.

A single search goes straight to the function behind its route, since FastAPI's routing, dependency
solving and response objects take longer than the search itself.
"""

import asyncio
import json
import logging
import re
import secrets
from contextlib import AsyncExitStack
from itertools import count
from time import perf_counter_ns

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nearkin.api.access import Doorkeeper, Headers
from nearkin.api.admission import FREE_BYTES, Share, current_share
from nearkin.api.arguments import check_body, check_parameters
from nearkin.api.bodies import bounded, check_size, read_rest, replayed, send_in_slices
from nearkin.api.errors import as_refusal, error_response
from nearkin.api.routing import UNKNOWN, Route, RouteTable
from nearkin.api.searching import answer_search
from nearkin.api.service import Service
from nearkin.errors import NearkinError
from nearkin.logs import request_id
from nearkin.settings import Settings

logger = logging.getLogger("nearkin.requests")

_SEARCH = re.compile(rb"/v1/indexes/([^/%]+)/search")
_REQUEST_ID = re.compile(rb"[\w.:=+/-]{1,128}")
_JSON = (b"content-type", b"application/json")
_SMALL_BODY_BYTES = 2**16
_SLOW_NANOSECONDS = 10**9


class Guard:
    def __init__(self, app: ASGIApp, routes: RouteTable, settings: Settings) -> None:
        self._app, self._routes, self._search = app, routes, routes.named["search"]
        self._admit = Doorkeeper(settings).admit
        self._body_bytes, self._file_bytes = settings.max_body_bytes, settings.max_upload_bytes
        # Twenty hex digits: a random start for each process, then counting.
        self._request_numbers = count(secrets.randbits(47) << 32 | 1 << 79)
        self._logs_all = logger.isEnabledFor(logging.DEBUG)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, headers = perf_counter_ns(), dict(scope["headers"])
        service: Service = scope["state"]["service"]
        tag = headers.get(b"x-request-id")
        if not (tag and _REQUEST_ID.fullmatch(tag)):
            tag = b"%x" % next(self._request_numbers)
        request_id.set(tag)
        current_share.set(share := Share(service.budget))
        found = scope["method"] == "POST" and _SEARCH.fullmatch(scope["raw_path"])
        route = self._search if found else self._routes.find(*_target(scope))
        reply = None
        try:
            self._admit(headers, route.access)
            if scope["query_string"] and route.parameters is not None:
                check_parameters(scope["query_string"], route.parameters)
            if not found:
                reply = _Reply(send, tag)
                return await self._forward(scope, headers, route, receive, reply)
            if len(headers.get(b"content-length", b"")) > 4:  # under 10 kB, `read_rest` will do
                self._check_head(headers, self._body_bytes, service)
            body = await read_rest(await receive(), receive, self._body_bytes, share)
            answer = await answer_search(service, found[1].decode(), body)
            if share.counted:  # a large answer
                reply = _Reply(send, tag)
                return await Response(answer, media_type="application/json")(scope, receive, reply)
            head = [_JSON, (b"content-length", b"%d" % len(answer)), (b"x-request-id", tag)]
            await send({"type": "http.response.start", "status": 200, "headers": head})
            await send({"type": "http.response.body", "body": answer})
        except (Exception, asyncio.CancelledError) as error:
            reply = reply or _Reply(send, tag)
            await reply.fail(error, is_body_held_back=b"expect" in headers)
        finally:
            if share.counted:
                share.give_back()
            elapsed = perf_counter_ns() - started
            service.tallies.add(route.number, reply.status if reply else 200, elapsed)
            if reply or self._logs_all or elapsed > _SLOW_NANOSECONDS:
                _log(scope, route, reply, elapsed)

    def _check_head(self, headers: Headers, limit: int, service: Service) -> None:
        check_size(size := int(headers.get(b"content-length", 0)), limit)
        if size > FREE_BYTES:
            service.budget.check(0, size)

    async def _forward(
        self, scope: Scope, headers: Headers, route: Route, receive: Receive, reply: "_Reply"
    ) -> None:
        if route is UNKNOWN:
            raise self._routes.explain(*_target(scope))
        service, lane = scope["state"]["service"], route.lane
        is_npy = headers.get(b"content-type", b"").lower().startswith(b"application/x-npy")
        if route.takes_files and (scope["query_string"] or is_npy or not route.carries_rows):
            check_size(int(headers.get(b"content-length", 0)), self._file_bytes)
            receive, lane = bounded(receive, self._file_bytes), "upload"
        else:
            limit = self._body_bytes
            if not route.carries_rows:
                limit = min(limit, _SMALL_BODY_BYTES)
                # These bodies are always JSON, whatever `curl -d` calls them.
                scope["headers"] = list((headers | dict([_JSON])).items())
            self._check_head(headers, limit, service)
            # Read first, so that a slow sender keeps no place in a lane.
            body = await read_rest(await receive(), receive, limit, current_share.get())
            check_body(body, route)
            receive = replayed(body, receive)
        async with reply.place:
            if lane and route is not self._search:  # which enters its lane only if it has to
                await reply.place.enter_async_context(service.lanes[lane])
            await self._app(scope, receive, reply)


class _Reply:
    """Sends a response on, and remembers how it went."""

    def __init__(self, send: Send, tag: bytes) -> None:
        self._send, self._has_started = send, False
        self._headers = [(b"x-request-id", tag)]
        self.place = AsyncExitStack()  # in a lane, which a slow reader must not keep either
        self.status, self.problem = 500, b""

    async def __call__(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            await self.place.aclose()
            self._has_started, self.status = True, message["status"]
            return await self._send({**message, "headers": [*message["headers"], *self._headers]})
        if self.status >= 400:
            self.problem = message["body"]
        return await send_in_slices(message, self._send)

    async def fail(self, error: BaseException, is_body_held_back: bool) -> None:
        if not isinstance(error, NearkinError | ClientDisconnect | asyncio.CancelledError):
            logger.error("a request failed unexpectedly", exc_info=error)
        if self._has_started:
            return
        if is_body_held_back:  # or the next request would be taken for it
            self._headers.append((b"connection", b"close"))
        response = error_response(as_refusal(error))
        start = {"status": response.status_code, "headers": response.raw_headers}
        await self({"type": "http.response.start", **start})
        await self({"type": "http.response.body", "body": response.body})


def _target(scope: Scope) -> tuple[str, str, bytes]:
    return scope["method"], scope["path"], scope["raw_path"]


def _log(scope: Scope, route: Route, reply: _Reply | None, elapsed: int) -> None:
    """With no header, parameter or body, nor a refusal's message: any might hold a key or data."""
    status = reply.status if reply else 200
    is_routine = route.is_routine and status < 400 and elapsed <= _SLOW_NANOSECONDS
    level = logging.ERROR if status >= 500 else logging.DEBUG if is_routine else logging.INFO
    if not logger.isEnabledFor(level):
        return
    error = json.loads(reply.problem)["error"] if reply and reply.problem[:1] == b"{" else {}
    fields = {
        "route": route.name,
        "status": status,
        "milliseconds": round(elapsed / 1e6, 2),
        "client": scope["client"] and scope["client"][0],
        "code": error.get("code"),
        "cause": error.get("message") if status >= 500 else None,
    }
    path = scope["raw_path"][:300].decode("latin-1")
    logger.log(level, "%s %s", scope["method"], path, extra={"fields": fields})
