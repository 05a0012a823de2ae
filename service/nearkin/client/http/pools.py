"""Pools of HTTP connections, each used only where it was opened.

Two processes that share a socket read each other's answers, and an asynchronous connection works
only in its own event loop. A forked child keeps the pools that it inherits and never touches them,
since closing one could end its parent's TLS session or unregister its parent's socket.
"""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable
from typing import Generic, NamedTuple, Protocol, TypeVar

from anyio.lowlevel import current_token


class _Closeable(Protocol):
    def close(self) -> None: ...


class _AsyncCloseable(Protocol):
    async def aclose(self) -> None: ...


AnyPool = TypeVar("AnyPool", bound=_Closeable)
AnyAsyncPool = TypeVar("AnyAsyncPool", bound=_AsyncCloseable)


class ProcessPools(Generic[AnyPool]):
    """A pool for each process, which its threads share."""

    def __init__(self, open_pool: Callable[[], AnyPool]) -> None:
        self._open_pool = open_pool
        self._pools: dict[int, AnyPool] = {}

    def current(self) -> AnyPool:
        process = os.getpid()
        return self._pools.get(process) or self._pools.setdefault(process, self._open_pool())

    def close(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            pool.close()


class _Owner(NamedTuple):
    process: int
    loop: object

    @classmethod
    def current(cls) -> "_Owner":
        return cls(os.getpid(), current_token().native_token)

    def has_ended(self) -> bool:
        is_closed = isinstance(self.loop, asyncio.AbstractEventLoop) and self.loop.is_closed()
        return is_closed and self.process == os.getpid()


class _LoopPool(NamedTuple, Generic[AnyAsyncPool]):
    pool: AnyAsyncPool
    lifetime: AsyncGenerator[None, None]


class LoopPools(Generic[AnyAsyncPool]):
    """A pool for each event loop of each process, which is closed when its loop shuts down."""

    def __init__(self, open_pool: Callable[[], AnyAsyncPool]) -> None:
        self._open_pool = open_pool
        self._pools: dict[_Owner, _LoopPool[AnyAsyncPool]] = {}

    async def current(self) -> AnyAsyncPool:
        owner = _Owner.current()
        if (held := self._pools.get(owner)) is None:
            for ended in filter(_Owner.has_ended, list(self._pools)):
                self._pools.pop(ended, None)
            pool = self._open_pool()
            held = self._pools[owner] = _LoopPool(pool, _closed_with_the_loop(pool))
            await anext(held.lifetime)
        return held.pool

    async def close(self) -> None:
        if held := self._pools.pop(_Owner.current(), None):
            await held.lifetime.aclose()


async def _closed_with_the_loop(pool: _AsyncCloseable) -> AsyncGenerator[None, None]:
    """Closes the pool when its loop ends, which closes every generator that was started in it."""
    try:
        yield
    finally:
        await pool.aclose()
