"""The way in for every request: finds its route, admits it, runs it, then counts and logs it."""

import asyncio
import logging
import re
from contextlib import AsyncExitStack
from functools import partial
from time import perf_counter

from fastapi.middleware.asyncexitstack import AsyncExitStackMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nearkin.api.admission.access import Access, Authorizer, Headers
from nearkin.api.admission.arguments import check_no_body
from nearkin.api.admission.capacity import FREE_BYTES, Share, current_share
from nearkin.api.admission.keys import LATE_SECONDS
from nearkin.api.errors import as_refusal, error_response, without_cause
from nearkin.api.monitoring.counters import count_request
from nearkin.api.monitoring.request_log import SLOW_SECONDS, log_request, logger, new_request_id
from nearkin.api.routing import UNKNOWN, File, Options, Route, RouteTable, Rows
from nearkin.api.service import Service
from nearkin.api.shortcuts import Shortcut
from nearkin.api.snapshots import peeked_ahead
from nearkin.api.transport.compression import check_not_gzipped, decompressed
from nearkin.api.transport.protocol import send_at_once
from nearkin.api.transport.streams import bounded, check_size, read_rest, replayed, send_in_slices
from nearkin.engine.grants import UNBOUND, current_grant
from nearkin.logs import request_id
from nearkin.repeated_keys import refuse_repeated_keys
from nearkin.settings import Settings

_REQUEST_ID = re.compile(rb"[\w.:=+/-]{1,128}")
_OPTIONS_BYTES = 2**16


class Dispatcher:
    """The ASGI application that serves a route table, under the rules that each route declares."""

    def __init__(self, table: RouteTable, settings: Settings, lifespan: ASGIApp) -> None:
        self._table, self._settings, self._lifespan = table, settings, lifespan
        self._admit = Authorizer(settings).admit
        self._logs_all = logger.isEnabledFor(logging.DEBUG)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._lifespan(scope, receive, send)
        started, headers = perf_counter(), dict(scope["headers"])
        if self._table.key_header in headers:
            headers[b"authorization"] = b"Bearer " + headers[self._table.key_header]
        service: Service = scope["state"]["service"]
        given = headers.get(b"x-request-id")
        given = given if given and _REQUEST_ID.fullmatch(given) else None
        request_id.set(tag := given or new_request_id())
        current_share.set(share := Share(service.budget))
        if current_grant.get() is not UNBOUND or peeked_ahead.get():  # left by the last request
            current_grant.set(UNBOUND)
            peeked_ahead.set(None)
        target = scope["method"], scope["path"], scope["raw_path"]
        route, path_parameters = self._table.find(*target)
        after_head = scope.pop("after_head", None)  # the rest of what arrived with the head
        reply = None  # stays None if a direct route's answer is sent in one write
        try:
            if key := self._admit(headers, route.access):
                asked = key, route.access, route.scope, path_parameters.get("name")
                current_grant.set(await service.key_checker.admit(*asked))
            if route is UNKNOWN:
                raise self._table.explain(*target)
            # Probes and links to the console may bring parameters of their own.
            if scope["query_string"] and route.access >= Access.READ:
                self._table.check_parameters(route, scope["query_string"])
            if not route.direct:
                if key:
                    receive = partial(service.key_checker.receive, receive, started, asked)
                reply, scope["path_params"] = _Reply(send, tag), path_parameters
                return await self._call_through_fastapi(route, scope, headers, receive, reply)
            body = await self._read_body(route, headers, receive, share)
            if key and perf_counter() - started > LATE_SECONDS:
                await service.key_checker.admit(*asked)
            for header in route.headers.keys() & headers.keys() if route.headers else ():
                path_parameters[route.headers[header]] = headers[header].decode("latin-1")
            answer = await route.endpoint(service=service, body=body, **path_parameters)
            if share.counted or not send_at_once(send, tag, answer):  # a large one goes in slices
                reply = _Reply(send, tag)
                await Response(answer, media_type="application/json")(scope, receive, reply)
            elif route.at_once and body and body == after_head and not self._logs_all:
                found = route, scope["raw_path"], path_parameters["name"], len(body), given, key
                scope["state"]["shortcuts"].learn(scope["head"], Shortcut(*found))
        except (Exception, asyncio.CancelledError) as error:
            reply = reply or _Reply(send, tag)
            await reply.fail(error, self._table, is_body_held_back=b"expect" in headers)
        finally:
            if share.counted:
                share.give_back()
            seconds = perf_counter() - started
            count_request(route.name, status := reply.status if reply else 200, seconds)
            if reply or not route.is_routine or self._logs_all or seconds > SLOW_SECONDS:
                request = scope["method"], scope["raw_path"], scope["client"]
                log_request(route, *request, status, seconds, reply.error_body if reply else b"")

    async def _read_body(
        self, route: Route, headers: Headers, receive: Receive, share: Share
    ) -> bytes:
        """The whole of a body that is not a file. Its declared length is checked first."""
        limit = self._settings.max_body_bytes
        if not isinstance(route.body, Rows):
            limit = min(limit, _OPTIONS_BYTES)
        check_size(size := int(headers.get(b"content-length", 0)), limit)
        if size > FREE_BYTES:
            share.budget.check(0, size)
        if b"content-encoding" in headers:
            receive = self._decompressed(receive, headers, limit)
        message = await receive()
        if message.get("more_body") is False and len(message["body"]) == size <= FREE_BYTES:
            body: bytes = message["body"]
        else:
            body = await read_rest(message, receive, limit, share)
        check_not_gzipped(body)
        if route.body is None:
            check_no_body(body)
        elif isinstance(route.body, Options):  # rows are checked as they are decoded
            refuse_repeated_keys(body, "the body")
        return body

    def _decompressed(self, receive: Receive, headers: Headers, limit: int) -> Receive:
        encoding, expansion = headers[b"content-encoding"], self._settings.max_expansion
        return decompressed(bounded(receive, limit), encoding, expansion)

    async def _call_through_fastapi(
        self, route: Route, scope: Scope, headers: Headers, receive: Receive, reply: "_Reply"
    ) -> None:
        lane = route.lane
        if _brings_file(route, scope):
            limit = self._settings.max_upload_bytes
            check_size(int(headers.get(b"content-length", 0)), limit)
            if b"content-encoding" in headers:
                receive = self._decompressed(receive, headers, limit)
            receive, lane = bounded(receive, limit), "upload"
        else:  # read first, so that a slow sender keeps no slot in a lane
            body = await self._read_body(route, headers, receive, current_share.get())
            receive = replayed(body, receive)
        if isinstance(route.body, Options):  # always JSON, whatever type `curl -d` declares
            scope["headers"] = list((headers | {b"content-type": b"application/json"}).items())
        scope["lane_slot"] = reply.lane_slot  # for a route that goes on to wait
        async with reply.lane_slot:
            if lane:
                await reply.lane_slot.enter_async_context(scope["state"]["service"].lanes[lane])
            await AsyncExitStackMiddleware(route.operation.app)(scope, receive, reply)


def _brings_file(route: Route, scope: Scope) -> bool:
    if isinstance(route.body, Rows) and route.body.or_file:
        return route.body.or_file(Request(scope))
    return isinstance(route.body, File)


class _Reply:
    """The `send` of one request. It adds the request's id, and keeps the outcome for the log."""

    def __init__(self, send: Send, tag: bytes) -> None:
        self._send, self._has_started = send, False
        self._headers = [(b"x-request-id", tag)]
        self.lane_slot = AsyncExitStack()  # freed as the answer starts, so no slow reader keeps it
        self.status, self.error_body = 500, b""

    async def __call__(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            await self.lane_slot.aclose()
            self._has_started, self.status = True, message["status"]
            return await self._send({**message, "headers": [*message["headers"], *self._headers]})
        if self.status >= 400:
            self.error_body = message["body"]
        return await send_in_slices(message, self._send)

    async def fail(self, error: BaseException, table: RouteTable, is_body_held_back: bool) -> None:
        """Sends the error, unless an answer has begun. Under `Expect`, the body may never come."""
        refusal = as_refusal(error)
        is_hidden = refusal.status >= 500 and current_grant.get().is_bound
        response = table.error_response(without_cause(refusal) if is_hidden else refusal)
        if self._has_started:
            return
        if is_body_held_back:  # or the next request would be read as this one's body
            self._headers.append((b"connection", b"close"))
        start = {"status": response.status_code, "headers": response.raw_headers}
        await self({"type": "http.response.start", **start})
        await self({"type": "http.response.body", "body": response.body})
        self.error_body = bytes(error_response(refusal).body)  # as the log reads it
