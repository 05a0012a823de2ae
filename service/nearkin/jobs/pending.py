"""The work that an index still needs before it is settled."""

from collections.abc import Sequence
from typing import NamedTuple

from nearkin.catalogue import Connection
from nearkin.catalogue.jobs import JobRecord, active_jobs_of
from nearkin.catalogue.reviews import is_asleep
from nearkin.index_record import IndexRecord
from nearkin.indexes.store import Store
from nearkin.jobs.upkeep import Backoff, Task, read_upkeep


class Pending(NamedTuple):
    """An index's outstanding work."""

    jobs: int  # that are queued, running, due or waiting to be retried
    backoff: Backoff | None  # the latest, of the upkeep that is still needed
    is_backing_off: bool  # whether its retry has yet to come due


def read_pending(
    connection: Connection, indexes: Sequence[IndexRecord], store: Store
) -> dict[str, Pending]:
    """Each index's outstanding work, by its id.

    One that is asleep needs no upkeep: the worker, which knows its own memory and disk, said so.
    """
    now = store.database.clock(connection)
    upkeep = read_upkeep(connection, [i for i in indexes if not is_asleep(i, now)], store, now)
    jobs_of = active_jobs_of(connection, [index.id for index in indexes])
    return {
        index.id: _pending(
            upkeep[index.id].tasks if index.id in upkeep else [], jobs_of[index.id], now
        )
        for index in indexes
    }


def _pending(tasks: list[Task], jobs: list[JobRecord], now: float) -> Pending:
    active = {job.kind for job in jobs}
    count = len(jobs) + sum(task.kind not in active for task in tasks)
    backoffs = [task.backoff for task in tasks if task.backoff]
    waiting = [b for b in backoffs if b.retry_at > now and b.job.kind not in active]
    latest = max(waiting or backoffs, key=lambda b: b.job.finished_at or 0, default=None)
    return Pending(count, latest, bool(waiting))
