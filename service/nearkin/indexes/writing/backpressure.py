"""Backpressure: the error for a write that found the log full for too long."""

from nearkin.catalogue.database import Database
from nearkin.catalogue.jobs import last_flush_error
from nearkin.errors import NearkinError, Overloaded, Unavailable


def refusal_for_full_log(database: Database, index_id: str) -> NearkinError:
    with database.read() as connection:
        if failure := last_flush_error(connection, index_id):
            return Unavailable(
                f"this write was not stored, since the log is full and its flush failed: {failure}"
            )
    return Overloaded(
        "writes are arriving faster than they are being indexed, so this one was not stored; "
        "retry shortly, and check that a worker is running"
    )
