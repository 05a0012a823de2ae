"""Which indexes the scheduler must review, so that it need not look at the others.

An index is awake while its `review_at` has passed. A trigger sets that to 0 whenever the version
rises, and the scheduler puts an index that needs nothing to sleep.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select, update

from nearkin.catalogue.tables import indexes
from nearkin.index_record import IndexRecord

_AWAKE = select(*indexes.c["id", "version", "layout", "tail_bytes", "written_at"]).where(
    indexes.c.review_at <= bindparam("now")
)


class Awake(NamedTuple):
    """An index that has changed lately, has work to be done, or has reached a deadline."""

    version: int
    layout: int
    tail_bytes: int
    written_at: float


class Sleep(NamedTuple):
    """An index needs nothing while it has this version, until this time or infinity."""

    version: int
    until: float


def read_awake(connection: Connection, now: float) -> dict[str, Awake]:
    rows = connection.execute(_AWAKE, {"now": now}).all()
    return {row[0]: Awake(*row[1:]) for row in rows}


def is_asleep(index: IndexRecord, now: float) -> bool:
    """Whether the scheduler may ignore it. Requires a fresh record, and not a snapshot's."""
    return index.review_at is None or index.review_at > now


def put_to_sleep(connection: Connection, sleeps: Mapping[str, Sleep]) -> None:
    """Sets when each index wakes. It skips those that have changed, or are being changed."""
    free = select(*indexes.c["id", "version"]).where(indexes.c.id.in_(sleeps))
    rows = [
        {"which": index_id, "review_at": None if until == math.inf else until}
        for index_id, current in connection.execute(free.with_for_update(skip_locked=True))
        for version, until in [sleeps[index_id]]
        if version == current
    ]
    if rows:
        connection.execute(update(indexes).where(indexes.c.id == bindparam("which")), rows)


def wake_all(connection: Connection) -> None:
    """Wakes every index, since a new worker's settings may call for different upkeep."""
    asleep = select(indexes.c.id).where(indexes.c.review_at.is_distinct_from(0))
    in_order = asleep.order_by(indexes.c.id).with_for_update()
    connection.execute(update(indexes).where(indexes.c.id.in_(in_order)).values(review_at=0))
