"""What the routes work with, and the thread that looks after it."""

import asyncio
import logging
import threading
from typing import Annotated

from fastapi import Depends, Request

from nearkin.api.admission.capacity import LANES, Budget, Lane
from nearkin.api.monitoring.counters import BUFFERED_BYTES, LANE_REQUESTS
from nearkin.api.monitoring.readiness import Readiness
from nearkin.errors import NearkinError
from nearkin.indexes.audit import Auditor
from nearkin.indexes.store import Store
from nearkin.indexes.writing.writer import Writer
from nearkin.jobs.scheduler import Scheduler
from nearkin.recent import CACHE_BUDGET
from nearkin.search.snapshot import Snapshot
from nearkin.settings import Settings

logger = logging.getLogger(__name__)


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store(settings)
        self.store.guard_files()
        self.writer = Writer(self.store)
        self.scheduler = Scheduler(self.store)
        self.auditor = Auditor(self.store)
        self.readiness = Readiness(self.store)
        self.lanes = {name: Lane(name, settings) for name in LANES}
        self.budget = Budget(settings.max_buffered_bytes)
        CACHE_BUDGET.limit = settings.max_buffered_bytes // 16
        self.watchers = 0  # requests that are waiting for a job to end
        self._just_checked: dict[str, Snapshot | None] = {}
        self._stopping = threading.Event()
        self._housekeeper = threading.Thread(
            target=self._keep_house, name="housekeeper", daemon=True
        )
        self._housekeeper.start()

    def snapshot_if_current(self, name: str) -> Snapshot | None:
        """The index's snapshot, if it holds every write that the calling request must see.

        Requires the event loop, which runs callbacks in the order they were scheduled. So whatever
        runs ahead of the `clear` below was ready before the check, and can share it. A request
        that arrives later, or waits behind a pipelined write, is scheduled after the `clear`.
        """
        if name not in self._just_checked:
            self._just_checked[name] = self.store.snapshot_if_current(name)[1]
            asyncio.get_running_loop().call_soon(self._just_checked.clear)
        return self._just_checked[name]

    async def publish_load(self) -> None:
        """Runs until it is cancelled, so that other processes' scrapes can see this one's load."""
        while True:
            BUFFERED_BYTES.set(self.budget.used)
            for name, lane in self.lanes.items():
                LANE_REQUESTS.labels(name, "running").set(lane.running)
                LANE_REQUESTS.labels(name, "waiting").set(lane.waiting)
            await asyncio.sleep(0.25)

    def _keep_house(self) -> None:
        while not self._stopping.wait(0.5):
            try:
                self.auditor.run_due(self.store.refresh())
                self.store.files.tidy()
            except NearkinError as error:
                logger.warning("housekeeping will try again: %s", error)
            except Exception:
                logger.exception("housekeeping failed, and will try again")

    def close(self) -> None:
        self._stopping.set()
        self._housekeeper.join()
        self.store.close()


async def _service(request: Request) -> Service:
    service: Service = request.state.service
    return service


async def read_body(request: Request) -> bytes:
    # The dispatcher gives it in one piece, which this does not copy, and `request.body()` would.
    return b"".join([piece async for piece in request.stream() if piece])


Using = Annotated[Service, Depends(_service)]
Body = Annotated[bytes, Depends(read_body)]
