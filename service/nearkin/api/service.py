"""What the routes work with: the engine, and what bounds and counts the requests to it."""

import asyncio
from collections.abc import Callable
from typing import Annotated, TypeVar

from fastapi import Depends, Request
from starlette.concurrency import run_in_threadpool

from nearkin.api.admission.capacity import LANES, Budget, Lane, LaneName
from nearkin.api.admission.keys import KeyChecker
from nearkin.api.monitoring.counters import BUFFERED_BYTES, LANE_REQUESTS
from nearkin.api.monitoring.readiness import Readiness
from nearkin.api.shared_folder import shared_folder
from nearkin.api.snapshots import Snapshots
from nearkin.api.writing.groups import Groups
from nearkin.api.writing.relay import Relay
from nearkin.engine import Engine
from nearkin.host import return_free_memory
from nearkin.indexes.store import Store
from nearkin.recent import CACHE_BUDGET
from nearkin.settings import Settings

T = TypeVar("T")

_TRIM_SECONDS = 10


class Service:
    """One process's engine, lanes and memory budget. It must be made on the event loop."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.engine = Engine(store := Store(settings))
        self.readiness = Readiness(store)
        self.lanes = {name: Lane(name, settings) for name in LANES}
        self.budget = Budget(settings.max_buffered_bytes)
        CACHE_BUDGET.limit = settings.max_buffered_bytes // 16
        self.watchers = 0  # requests that are waiting for a job to end
        self._groups = Groups(self.engine.writer, settings.max_running_requests)
        self.snapshots = Snapshots(store, self.lanes["search"], self._groups)
        self.key_checker = KeyChecker(self.engine, self.snapshots)
        folder = shared_folder() if settings.workers > 1 else None
        self._relay = Relay(self._groups, folder, settings.workers) if folder else None
        self.small_writes = self._relay or self._groups

    async def start(self) -> None:
        self.engine.start_housekeeping()
        if self._relay:
            await self._relay.start()

    async def close(self) -> None:
        if self._relay:
            await self._relay.close()
        self._groups.close()
        self.snapshots.close()
        self.engine.close()

    async def on_thread(self, lane: LaneName, work: Callable[[], T]) -> T:
        """Runs `work` on a thread once the lane has room, or raises Overloaded."""
        async with self.lanes[lane]:
            return await run_in_threadpool(work)

    async def publish_load(self) -> None:
        """Keeps the gauges current until cancelled, since another process may answer a scrape."""
        while True:
            BUFFERED_BYTES.set(self.budget.used)
            for name, lane in self.lanes.items():
                LANE_REQUESTS.labels(name, "running").set(lane.running)
                LANE_REQUESTS.labels(name, "waiting").set(lane.waiting)
            await asyncio.sleep(0.25)

    async def trim_memory(self) -> None:
        """Returns free memory to the system now and then, until cancelled."""
        while True:
            await asyncio.sleep(_TRIM_SECONDS)
            await asyncio.to_thread(return_free_memory)


async def _service(request: Request) -> Service:
    service: Service = request.state.service
    return service


async def read_body(request: Request) -> bytes:
    # The dispatcher gives it in one piece, which this does not copy, and `request.body()` would.
    return b"".join([piece async for piece in request.stream() if piece])


Using = Annotated[Service, Depends(_service)]
Body = Annotated[bytes, Depends(read_body)]
