"""Idempotency: the result of a request with an Idempotency-Key is kept for its retries.

Use under the index's lock, in the transaction that does the request's work. Only digests of
the key and of the request are stored, and a result is a count or an id.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, case, delete, insert, select

from nearkin.catalogue.database import Database
from nearkin.catalogue.tables import idempotency_keys
from nearkin.errors import Conflict

KEPT_SECONDS = 24 * 3600
# Writes to rows can come by the thousand each second, so their results are kept for less long.
BRIEFLY_KEPT_SECONDS = 3600
_BRIEF_MARK = "brief-"
_READ = select(*idempotency_keys.c["key", "request", "reply"]).where(
    idempotency_keys.c.index_id == bindparam("index_id"),
    idempotency_keys.c.key.in_(bindparam("keys", expanding=True)),
)


class Recorded(NamedTuple):
    """What is kept under a key: the digest of its request, and that request's result."""

    request: str
    result: Any


@dataclass(frozen=True)
class KeyedRequest:
    """A request that bears an Idempotency-Key, as the digests of that key and of its content."""

    key: str
    request: str

    @classmethod
    def of(
        cls, key: str | None, route: str, request: bytes | memoryview, is_brief: bool = False
    ) -> "KeyedRequest | None":
        if not key:
            return None
        digest = sha256(f"{route} {key}".encode()).hexdigest()
        return cls(_BRIEF_MARK + digest[:32] if is_brief else digest, sha256(request).hexdigest())

    def within(self, namespace: bytes) -> "KeyedRequest":
        """With a key that is the namespace's own, so that two tenants may choose the same one."""
        if not namespace:
            return self
        digest = sha256(self.key.encode() + namespace).hexdigest()
        is_brief = self.key.startswith(_BRIEF_MARK)
        return replace(self, key=_BRIEF_MARK + digest[:32] if is_brief else digest)

    def earlier_result(self, connection: Connection, index_id: str) -> Any:
        return self.result_among(read_results(connection, index_id, [self.key]))

    def result_among(self, recorded: Mapping[str, Recorded]) -> Any:
        earlier = recorded.get(self.key)
        if earlier and earlier.request != self.request:
            raise Conflict("this Idempotency-Key was used for a different request; send a new key")
        return earlier.result if earlier else None

    def record(
        self, database: Database, connection: Connection, index_id: str, result: Any
    ) -> None:
        record_results(database, connection, index_id, [(self, result)])


def read_results(connection: Connection, index_id: str, keys: Sequence[str]) -> dict[str, Recorded]:
    rows = connection.execute(_READ, {"index_id": index_id, "keys": keys}) if keys else ()
    return {key: Recorded(request, result) for key, request, result in rows}


def record_results(
    database: Database,
    connection: Connection,
    index_id: str,
    results: Sequence[tuple[KeyedRequest, Any]],
) -> None:
    if rows := [{"key": k.key, "request": k.request, "reply": result} for k, result in results]:
        recording = insert(idempotency_keys).values(index_id=index_id, created_at=database.now)
        connection.execute(recording, rows)


def is_repeat(
    retry: KeyedRequest | None, database: Database, connection: Connection, index_id: str
) -> bool:
    """Whether a request with no result worth keeping has run before. Records it if it has not."""
    if retry is None:
        return False
    if retry.earlier_result(connection, index_id):
        return True
    retry.record(database, connection, index_id, True)
    return False


def forget_expired_keys(database: Database, connection: Connection) -> None:
    kept = case(
        (idempotency_keys.c.key.startswith(_BRIEF_MARK), BRIEFLY_KEPT_SECONDS), else_=KEPT_SECONDS
    )
    connection.execute(
        delete(idempotency_keys).where(idempotency_keys.c.created_at + kept < database.now)
    )
