"""A short way to an answer, for a small read whose head the server has seen before.

Parsing, ASGI and dispatch cost more than a search does, yet all that they conclude follows from the
request's head, and a client sends the same few heads again and again. So the dispatcher notes its
conclusions for each head, as a shortcut. The requests that arrive whole with such a head are
answered together, after one peek, a few in each call of their route's `at_once`.

A shortcut only ever gives a success. Any other request is handed back to its connection, to be
dispatched as usual, which is safe because it is a read.
"""

import asyncio
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from time import perf_counter
from typing import Protocol

from nearkin.api.admission.capacity import FREE_BYTES, Share, current_share
from nearkin.api.monitoring.counters import count_request
from nearkin.api.monitoring.request_log import SLOW_SECONDS, log_request, new_request_id
from nearkin.api.routing import Route
from nearkin.api.service import Service
from nearkin.catalogue.database.peeks import Peek
from nearkin.engine.grants import UNBOUND, current_grant
from nearkin.logs import request_id as current_request_id

LONGEST_REQUEST_BYTES = 2**16
LONGEST_HEAD_BYTES = 2**11
_MOST_HEADS = 4096
# After a request that needed a thread, or was refused, this many with its head go the usual way.
_PAUSE_REQUESTS = 8
# More would gain little, and the first of them would wait longer for its answer.
_MOST_IN_A_CALL = 8


@dataclass(slots=True)
class Shortcut:
    """What the dispatcher concluded from the head of a request that it admitted."""

    route: Route
    path: bytes
    name: str  # of the index
    body_bytes: int
    request_id: bytes | None  # if the head has one
    key: bytes | None  # if it is a created one, which may since have expired or been revoked
    paused_for: int = 0  # how many more requests must go the usual way


class Caller(Protocol):
    """A connection with a request that waits for its shortcut. It is answered or handed back."""

    client: tuple[str, int] | None

    def answer(self, request: "Request", request_id: bytes, body: bytes) -> bool:
        """Sends the answer. Returns False if the connection has taken the request back."""

    def hand_back(self, request: "Request") -> None: ...


@dataclass(slots=True)
class Request:
    """A request that has taken a shortcut, and waits for the next peek."""

    caller: Caller
    shortcut: Shortcut
    data: bytes  # its head and its body
    arrived_at: float


class Shortcuts:
    """The heads that one process knows, and the requests that wait for its next peek."""

    def __init__(self, service: Service) -> None:
        self._service, self._loop = service, asyncio.get_running_loop()
        self._known: dict[bytes, Shortcut] = {}
        self._waiting: list[Request] = []
        self._tasks: set[asyncio.Task[None]] = set()

    def learn(self, head: bytes, shortcut: Shortcut) -> None:
        if len(self._known) >= _MOST_HEADS:
            self._known.clear()
        self._known.setdefault(head, shortcut)

    def take(self, caller: Caller, head: bytes, data: bytes) -> Request | None:
        """Takes on a request, if `data` is exactly one, and begins with a head that is known."""
        shortcut = self._known.get(head)
        if shortcut is None or len(data) != len(head) + shortcut.body_bytes:
            return None
        if shortcut.paused_for:
            shortcut.paused_for -= 1
            return None
        if not self._waiting:
            self._tasks.add(self._loop.create_task(self._answer_waiting()))
        self._waiting.append(request := Request(caller, shortcut, data, perf_counter()))
        return request

    async def _answer_waiting(self) -> None:
        requests, self._waiting = self._waiting, []
        peeks: dict[str, Peek] = {}
        with suppress(Exception):  # each request then meets the error on the usual way
            peeks = await self._service.snapshots.peek_all({r.shortcut.name for r in requests})
        # Here and not in a callback, which would cost the loop another turn.
        self._tasks.discard(asyncio.current_task(self._loop))
        groups: defaultdict[tuple[str, str, bytes | None], list[Request]] = defaultdict(list)
        for request in requests:
            shortcut = request.shortcut
            groups[shortcut.route.name, shortcut.name, shortcut.key].append(request)
        for (_, name, _), group in groups.items():
            for first in range(0, len(group), _MOST_IN_A_CALL):
                self._answer(group[first : first + _MOST_IN_A_CALL], peeks.get(name))

    def _answer(self, group: list[Request], peek: Peek) -> None:
        """Answers or hands back each request. Requires that they share a route, index and key."""
        try:
            answers = self._attempt(group, peek) if peek else [None] * len(group)
        except Exception:
            answers = [None] * len(group)
        for request, answer in zip_longest(group, answers):
            if answer is not None and len(answer) <= FREE_BYTES:  # a large one is sent in slices
                self._send(request, answer)
                continue
            if answers:
                request.shortcut.paused_for = _PAUSE_REQUESTS
            request.caller.hand_back(request)

    def _attempt(self, group: list[Request], peek: tuple[str, int, int]) -> list[bytes | None]:
        """The answers of `at_once`, or an empty list if the snapshot or key must first be read."""
        service, route, key = self._service, group[0].shortcut.route, group[0].shortcut.key
        assert route.at_once
        snapshot, admit = service.engine.store.known(*peek[:2]), service.key_checker.admit_known
        grant = admit(key, route.access, route.scope, peek) if key else UNBOUND
        if snapshot is None or grant is None:
            return []
        current_grant.set(grant)
        current_share.set(share := Share(service.budget))
        bodies = [request.data[-request.shortcut.body_bytes :] for request in group]
        try:
            return route.at_once(service.engine.index_at(snapshot), bodies, service.settings)
        finally:
            if share.counted:
                share.give_back()

    def _send(self, request: Request, body: bytes) -> None:
        caller, shortcut, route = request.caller, request.shortcut, request.shortcut.route
        request_id = shortcut.request_id or new_request_id()
        if caller.answer(request, request_id, body):
            count_request(route.name, 200, seconds := perf_counter() - request.arrived_at)
            if seconds > SLOW_SECONDS:
                current_request_id.set(request_id)
                log_request(route, route.method, shortcut.path, caller.client, 200, seconds)
