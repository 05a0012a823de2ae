"""How a request on the event loop gets its index's snapshot, with no thread unless it must load."""

import asyncio
from collections.abc import Set
from contextvars import ContextVar

from starlette.concurrency import run_in_threadpool

from nearkin.api.admission.capacity import Lane
from nearkin.api.writing.groups import Groups
from nearkin.catalogue.database.peeks import Peek
from nearkin.catalogue.indexes import NAME, no_such_index
from nearkin.indexes.store import Store
from nearkin.search.snapshot import Snapshot

_COMMIT_ENDING_SECONDS = 0.002
# The peek with which this request's key was checked. The dispatcher clears it for each request.
peeked_ahead: ContextVar[tuple[str, Peek] | None] = ContextVar("peeked_ahead", default=None)


class Snapshots:
    """`Store.snapshot` for the event loop. Concurrent requests share their peeks and loads."""

    def __init__(self, store: Store, lane: Lane, groups: Groups) -> None:
        self._store, self._lane, self._groups = store, lane, groups
        self._peeks = store.database.shared_peeks()
        self._loads: dict[str, asyncio.Task[Snapshot]] = {}

    async def peek_ahead(self, name: str) -> Peek:
        """Peeks at an index, and saves the result for this request's call of `current`."""
        found = await self._peeks.peek(name) if NAME.fullmatch(name) else None
        peeked_ahead.set((name, found))
        return found

    async def peek_all(self, names: Set[str]) -> dict[str, Peek]:
        """A peek at each index. Requires valid names, and may leave out those that are unknown."""
        return await self._peeks.peek_all(names)

    async def current(self, name: str, may_lag: bool = False) -> Snapshot:
        """A snapshot with every write acknowledged before this call, unless it `may_lag`."""
        if (ahead := peeked_ahead.get()) and ahead[0] == name:
            found = ahead[1]
        else:
            found = await self._peeks.peek(name) if NAME.fullmatch(name) else None
        if found is None:
            raise no_such_index(name)
        index_id, version = found[0], 0 if may_lag else found[1]
        if known := self._store.known(index_id, version):
            return known
        if commit := self._groups.under_way.get(index_id):  # which is likely what the peek saw
            await asyncio.wait([commit], timeout=_COMMIT_ENDING_SECONDS)
        if load := self._loads.get(index_id):  # which may have begun before the peek
            await asyncio.wait([load])
        if known := self._store.known(index_id, version):
            return known
        if index_id not in self._loads:
            self._loads[index_id] = asyncio.create_task(self._load(index_id))
        return await asyncio.shield(self._loads[index_id])

    async def _load(self, index_id: str) -> Snapshot:
        try:
            async with self._lane:
                return await run_in_threadpool(self._store.load, index_id)
        finally:
            del self._loads[index_id]

    def close(self) -> None:
        self._peeks.close()
