"""The write log: the changes to an index's rows that no flush has yet moved into segments."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, case, func, insert, select

from nearkin.catalogue.tables import log

_APPEND = insert(log)
_HELD = log.c.version.in_(bindparam("held", expanding=True))
_READ = (
    select(*log.c["version", "model_id", "kills"], case((_HELD, b""), else_=log.c.payload))
    .where(log.c.index_id == bindparam("index_id"), log.c.version > bindparam("after"))
    .order_by(log.c.version)
)
_WITH_TOMBSTONES = (
    select(log.c.index_id)
    .where(log.c.index_id.in_(bindparam("ids")), func.length(log.c.kills) > 0)
    .distinct()
)


class LogEntry(NamedTuple):
    """One change: rows to remove, and a small segment of rows to add. Either may be empty."""

    version: int
    model_id: str | None  # of the codes, if the segment has no vectors
    tombstones: bytes
    payload: bytes


def append_entry(connection: Connection, index_id: str, entry: LogEntry) -> None:
    row = {"index_id": index_id, "version": entry.version, "model_id": entry.model_id}
    connection.execute(_APPEND, row | {"kills": entry.tombstones, "payload": entry.payload})


def logs_with_tombstones(connection: Connection, ids: list[str]) -> set[str]:
    """Those of these indexes whose log deletes or replaces a row."""
    return set(connection.scalars(_WITH_TOMBSTONES, {"ids": ids})) if ids else set()


def read_log(
    connection: Connection, index_id: str, after: int = 0, held: Collection[int] = ()
) -> Iterator[LogEntry]:
    """The entries after a version, in order. Those that the caller holds come with no payload."""
    asked = {"index_id": index_id, "after": after, "held": list(held)}
    return map(LogEntry._make, connection.execute(_READ, asked))
