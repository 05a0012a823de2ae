"""Bounds what one process takes on at a time: threads by lanes, and memory by one budget."""

import asyncio
import threading
from contextvars import ContextVar
from typing import Literal, get_args

from nearkin.errors import Overloaded
from nearkin.settings import Settings

# Each has threads of its own, so that blocked writes or long batches cannot hold up a search.
LaneName = Literal["search", "read", "write", "upload", "export"]
LANES: tuple[LaneName, ...] = get_args(LaneName)

# A request may hold this much without asking, so that large ones cannot crowd out small ones.
FREE_BYTES = 2**18


class Lane:
    """Runs a few requests at once, while a bounded queue waits for a bounded time."""

    def __init__(self, name: LaneName, limits: Settings) -> None:
        self._name, self._limits = name, limits
        self._slots = asyncio.Semaphore(limits.max_running_requests)
        self.running = self.waiting = 0

    async def __aenter__(self) -> None:
        if self._slots.locked():
            await self._wait()
        else:
            await self._slots.acquire()
        self.running += 1

    async def __aexit__(self, *_: object) -> None:
        self.running -= 1
        self._slots.release()

    async def _wait(self) -> None:
        busy = f"the server is busy with other {self._name} requests, and did not start this one"
        if self.waiting >= self._limits.max_waiting_requests:
            raise Overloaded(f"{busy}; retry shortly")
        self.waiting += 1
        try:
            async with asyncio.timeout(self._limits.queue_wait_seconds):
                await self._slots.acquire()
        except TimeoutError:
            raise Overloaded(f"{busy} in time; retry shortly") from None
        finally:
            self.waiting -= 1


class Budget:
    """The bytes of bodies and answers in memory. A request that is alone is never refused.

    Bytes count as they arrive, so that a slow sender holds no more than it has sent.
    """

    def __init__(self, limit: int) -> None:
        self._limit, self._lock = limit, threading.Lock()
        self.used = 0

    def check(self, held: int, wanted: int) -> None:
        if self.used > held and self.used - held + wanted > self._limit:
            raise Overloaded(
                f"large requests already fill the server's {self._limit} bytes of buffers, so this "
                "one was dropped; retry shortly, or send or ask for less at a time"
            )

    def change(self, held: int, wanted: int) -> None:
        with self._lock:
            if wanted > held:
                self.check(held, wanted)
            self.used += wanted - held


class Share:
    """One request's part of the budget."""

    __slots__ = ("_bytes", "budget", "counted")

    def __init__(self, budget: Budget) -> None:
        self.budget, self._bytes, self.counted = budget, 0, 0

    def take(self, size: int) -> None:
        self._bytes += size
        if self._bytes > FREE_BYTES:
            try:
                self.budget.change(self.counted, self._bytes)
            except Overloaded:
                self.give_back()  # at once, or all the others would be refused too
                raise
            self.counted = self._bytes

    def give_back(self) -> None:
        self.budget.change(self.counted, 0)
        self._bytes = self.counted = 0


current_share: ContextVar[Share] = ContextVar("current_share")
