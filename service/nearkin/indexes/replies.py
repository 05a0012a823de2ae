"""Remembers the reply to a request with an Idempotency-Key, so that a retry repeats nothing.

Use under the index's lock, in the transaction that does the request's work. Only digests of
the key and of the request are stored, and a reply is a count or an id.
"""

from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from sqlalchemy import Connection, delete, insert, select

from nearkin.errors import Conflict
from nearkin.storage.database import Database
from nearkin.storage.tables import replies

KEPT_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Retryable:
    key: str
    request: str

    @classmethod
    def of(cls, key: str | None, route: str, request: bytes | memoryview) -> "Retryable | None":
        if not key:
            return None
        return cls(sha256(f"{route} {key}".encode()).hexdigest(), sha256(request).hexdigest())

    def earlier_reply(self, connection: Connection, index_id: str) -> Any:
        row = connection.execute(select(replies).filter_by(index_id=index_id, key=self.key)).first()
        if row and row.request != self.request:
            raise Conflict("this Idempotency-Key was used for a different request; send a new key")
        return row.reply if row else None

    def keep(self, database: Database, connection: Connection, index_id: str, reply: Any) -> None:
        row = {"index_id": index_id, "key": self.key, "request": self.request, "reply": reply}
        connection.execute(insert(replies).values(**row, created_at=database.now))


def forget_expired_replies(database: Database, connection: Connection) -> None:
    connection.execute(delete(replies).where(replies.c.created_at < database.now - KEPT_SECONDS))
