"""Checks a created key against the catalogue, at no cost beyond the peek that a request makes.

A process remembers the keys that it has read. Each peek also says how many keys have been revoked,
and a key that was read at another count is read again.
"""

import math
import time
from typing import NamedTuple

from anyio import CapacityLimiter, to_thread
from starlette.types import Message, Receive

from nearkin.api.admission.access import Access, Scope, lacks_access, unknown_key
from nearkin.api.snapshots import Snapshots
from nearkin.engine import Engine
from nearkin.engine.grants import Grant
from nearkin.errors import Forbidden, Unauthorized

# A request whose body ends this long after its head is admitted again, as its key may be revoked.
LATE_SECONDS = 0.1
_MOST_REMEMBERED = 100_000
_CLOSED = {
    Scope.NAMESPACE: "this key is bound to a namespace, and this route concerns more than that",
    Scope.INDEX: "this key is bound to some indexes, and this route concerns them all",
}


class _Known(NamedTuple):
    """A key as it was read."""

    as_of: tuple[int, int]  # the counts of revocations, and of failovers, which may lose some
    expires_at: float
    access: Access
    scope: Scope  # the widest that is open to it
    grant: Grant


class KeyChecker:
    """Admits the requests that bear a created key. Requires the event loop."""

    def __init__(self, engine: Engine, snapshots: Snapshots) -> None:
        self._keys, self._database, self._snapshots = engine.keys, engine.store.database, snapshots
        self._known: dict[bytes, _Known] = {}
        # Outside the lanes, so that strangers who guess at keys cannot fill one.
        self._readers = CapacityLimiter(2)

    async def admit(self, key: bytes, needed: Access, scope: Scope, name: str | None) -> Grant:
        """Returns the key's grant, or raises. `name` is the index or alias in the path, if any."""
        peek = await self._snapshots.peek_ahead(name) if name else None
        if peek and (grant := self.admit_known(key, needed, scope, peek)):
            return grant
        grant = _checked(await self._read(key), needed, scope)
        if name:
            grant.check_index(peek[0] if peek else None)
        return grant

    def admit_known(
        self, key: bytes, needed: Access, scope: Scope, peek: tuple[str, int, int]
    ) -> Grant | None:
        """`admit`, given the request's peek at its index. None if the key must be read first."""
        known = self._known.get(key)
        if not (known and known.as_of == (peek[2], self._database.restarts)):
            return None
        (grant := _checked(known, needed, scope)).check_index(peek[0])
        return grant

    async def receive(
        self, receive: Receive, admitted_at: float, asked: tuple[bytes, Access, Scope, str | None]
    ) -> Message:
        """`receive`, which admits the request again if its body ends late."""
        message = await receive()
        is_late = time.perf_counter() - admitted_at > LATE_SECONDS
        if is_late and message["type"] == "http.request" and not message["more_body"]:
            await self.admit(*asked)
        return message

    async def _read(self, secret: bytes) -> _Known:
        restarts, look_up = self._database.restarts, self._keys.look_up
        key, revocations = await to_thread.run_sync(look_up, secret, limiter=self._readers)
        self._known.pop(secret, None)
        if key is None:
            raise unknown_key()
        if len(self._known) >= _MOST_REMEMBERED:
            self._known.clear()
        index_ids = None if key.index_ids is None else frozenset(key.index_ids)
        grant = Grant(index_ids, key.namespace, key.id)
        self._known[secret] = known = _Known(
            (revocations, restarts),
            key.expires_at or math.inf,
            Access[key.access.upper()],
            _widest_scope(grant),
            grant,
        )
        return known


def _checked(known: _Known, needed: Access, scope: Scope) -> Grant:
    if known.expires_at <= time.time():
        raise Unauthorized("this key has expired")
    if needed > known.access:
        raise lacks_access(known.access, needed)
    if scope > known.scope:
        raise Forbidden(_CLOSED[known.scope])
    return known.grant


def _widest_scope(grant: Grant) -> Scope:
    if grant.namespace is not None:
        return Scope.NAMESPACE
    return Scope.STORE if grant.index_ids is None else Scope.INDEX
