"""Backpressure: the error for a write that found the log full for too long."""

from sqlalchemy import select

from nearkin.catalogue.database import Database
from nearkin.catalogue.tables import jobs
from nearkin.errors import NearkinError, Overloaded, Unavailable


def refusal_for_full_log(database: Database, index_id: str) -> NearkinError:
    flushes = select(jobs.c.error).filter_by(index_id=index_id, kind="flush")
    latest = flushes.where(jobs.c.finished_at.is_not(None)).order_by(jobs.c.finished_at.desc())
    with database.read() as connection:
        if failure := connection.scalar(latest.limit(1)):
            return Unavailable(
                f"this write was not stored, since the log is full and its flush failed: {failure}"
            )
    return Overloaded(
        "writes are arriving faster than they are being indexed, so this one was not stored; "
        "retry shortly, and check that a worker is running"
    )
