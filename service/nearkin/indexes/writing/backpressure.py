"""Backpressure: how a write waits for room in a full log, and its error if none comes."""

import time

from nearkin.catalogue.jobs import last_flush_error
from nearkin.errors import Overloaded, Unavailable
from nearkin.indexes.store import Store


def wait_for_room(store: Store, index_id: str, deadline: float) -> None:
    """`deadline` is on the monotonic clock."""
    while time.monotonic() < deadline:
        time.sleep(0.05)
        if store.load(index_id).index.tail_bytes < store.settings.max_tail_bytes:
            return
    with store.database.read() as connection:
        if failure := last_flush_error(connection, index_id):
            raise Unavailable(
                f"this write was not stored, since the log is full and its flush failed: {failure}"
            )
    raise Overloaded(
        "writes are arriving faster than they are being indexed, so this one was not stored; "
        "retry shortly, and check that a worker is running"
    )
