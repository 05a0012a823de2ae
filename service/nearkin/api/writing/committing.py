"""How a route commits a write: a small one from the event loop, and any other on a thread."""

from collections.abc import Callable

from starlette.concurrency import run_in_threadpool

from nearkin.api.service import Service
from nearkin.engine import Index
from nearkin.indexes.writing.by_id import ById
from nearkin.indexes.writing.changes import Counts
from nearkin.indexes.writing.writer import Write

_SMALL_BODY_BYTES = 2**16


async def commit(
    service: Service, name: str, size: int, check: Callable[[Index], Write], may_lag: bool = True
) -> Counts:
    """Checks and commits a write. `check` turns the request's body, of `size` bytes, into one."""
    async with service.lanes["write"]:
        # Most checks need only settings that never change, and the writer catches up by itself.
        index = service.engine.index_at(await service.snapshots.current(name, may_lag))
        if size > _SMALL_BODY_BYTES:
            return await run_in_threadpool(lambda: index.commit(check(index)))
        if isinstance((write := check(index)).decide, ById):
            return await service.small_writes.commit(index.snapshot.index.id, write)
        return await run_in_threadpool(index.commit, write)
