"""Peeks on an event loop, where the requests that arrive together share one."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Set

# An index's id and version, and how many keys have been revoked; None if nothing has the name.
Peek = tuple[str, int, int] | None


class SharedPeeks(ABC):
    """Stands for `Database.peek` on one event loop, which it never keeps waiting.

    A peek serves only the requests that arrived before it began, so each of them sees every write
    that had been acknowledged by then.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()  # once, since asking makes a system call

    async def peek(self, name: str) -> Peek:
        return (await self.peek_all({name})).get(name)

    @abstractmethod
    async def peek_all(self, names: Set[str]) -> dict[str, Peek]:
        """Requires valid names. One that nothing has may be left out."""

    @abstractmethod
    def close(self) -> None: ...


class LocalPeeks(SharedPeeks):
    """For a database whose peek takes microseconds, with no network and no lock to wait for."""

    def __init__(self, peek: Callable[[str], Peek]) -> None:
        super().__init__()
        self._peek = peek
        self._just_seen: dict[str, Peek] = {}

    async def peek(self, name: str) -> Peek:
        # The loop runs callbacks in the order they were scheduled. So whatever runs ahead of the
        # `clear` was ready before the peek. A request that arrives later, or that waits behind a
        # pipelined write, is scheduled after it.
        if name not in self._just_seen:
            self._just_seen[name] = self._peek(name)
            self._loop.call_soon(self._just_seen.clear)
        return self._just_seen[name]

    async def peek_all(self, names: Set[str]) -> dict[str, Peek]:
        return {name: self._peek(name) for name in names}

    def close(self) -> None:
        self._just_seen.clear()
