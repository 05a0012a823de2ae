"""Gathers an index's small writes on the event loop, so that a group costs one hop to a thread."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from time import perf_counter

from nearkin.indexes.writing.changes import Counts
from nearkin.indexes.writing.writer import Outcome, Write, Writer

_LONGEST_GATHERING_SECONDS = 0.005


@dataclass
class _Group:
    """The writes that are waiting for an index's next commit."""

    writes: list[Write] = field(default_factory=list)
    answers: list[asyncio.Future[Counts]] = field(default_factory=list)
    expected: int = 0
    is_ready: asyncio.Event = field(default_factory=asyncio.Event)


class Groups:
    """Commits each index's writes a group at a time, on a number of threads."""

    def __init__(self, writer: Writer, threads: int) -> None:
        self._writer, self._threads = writer, ThreadPoolExecutor(threads, "commit")
        self._loop = asyncio.get_running_loop()
        self._next: dict[str, _Group] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self.under_way: dict[str, asyncio.Future[list[Outcome]]] = {}  # each index's commit

    def commit(self, index_id: str, write: Write) -> asyncio.Future[Counts]:
        """Adds a write to its index's next group. The future is done once the write is durable."""
        if (group := self._next.get(index_id)) is None:
            group = self._next[index_id] = _Group()
            self._tasks[index_id] = self._loop.create_task(self._commit_in_turn(index_id))
        group.writes.append(write)
        group.answers.append(answer := self._loop.create_future())
        if len(group.writes) == group.expected:
            group.is_ready.set()
        return answer

    async def _commit_in_turn(self, index_id: str) -> None:
        while (group := self._next[index_id]).writes:
            following = self._next[index_id] = _Group()
            started = perf_counter()
            await self._commit(index_id, group)
            # The clients that have just been answered tend to write again. To wait for them, for
            # as long as a commit takes, keeps them from splitting into groups that take turns.
            following.expected = len(following.writes) + len(group.writes)
            seconds = min(perf_counter() - started, _LONGEST_GATHERING_SECONDS)
            timer = self._loop.call_later(seconds, following.is_ready.set)
            await following.is_ready.wait()
            timer.cancel()
        del self._next[index_id], self._tasks[index_id]

    async def _commit(self, index_id: str, group: _Group) -> None:
        try:
            self.under_way[index_id] = self._loop.run_in_executor(
                self._threads, self._writer.write_all, index_id, group.writes
            )
            outcomes = await self.under_way[index_id]
        except RuntimeError as failure:  # no thread could be started
            outcomes = [failure] * len(group.writes)
        self.under_way.pop(index_id, None)
        for answer, outcome in zip(group.answers, outcomes, strict=True):
            if answer.cancelled():
                continue
            if isinstance(outcome, BaseException):
                answer.set_exception(outcome)
            else:
                answer.set_result(outcome)

    def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        self._threads.shutdown(wait=False, cancel_futures=True)
