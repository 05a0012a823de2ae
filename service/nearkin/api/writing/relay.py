"""Passes each index's small writes to one of a server's processes, so that they share its commits.

Otherwise the processes would take turns at the lock with a few writes each, and each would first
have to read what all the others wrote. Indexes are spread over slots, one for each process. Whoever
holds a slot's file lock listens on its socket, in a folder that only this user can enter.

This only saves work: the catalogue's lock orders the writes, so any process may commit any of them.
"""

import asyncio
import os
import pickle
import struct
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any
from zlib import crc32

import filelock

from nearkin.api.errors import as_refusal
from nearkin.api.writing.groups import Groups
from nearkin.errors import NearkinError, Unavailable
from nearkin.indexes.writing.changes import Counts
from nearkin.indexes.writing.writer import Write

_LENGTH = struct.Struct("<I")
_RETIRING = None  # the message by which a slot's holder asks for no more writes
_RETIRING_SECONDS = 5


class _Outbox:
    """The sending end of a connection. What is sent in one turn of the loop goes in one write."""

    def __init__(self, stream: asyncio.StreamWriter, loop: asyncio.AbstractEventLoop) -> None:
        self.stream, self._loop = stream, loop
        self._waiting: list[object] = []

    def send(self, message: object) -> None:
        if not self._waiting:
            self._loop.call_soon(self._flush)
        self._waiting.append(message)

    def _flush(self) -> None:
        messages, self._waiting = self._waiting, []
        if messages and not self.stream.is_closing():
            data = pickle.dumps(messages, pickle.HIGHEST_PROTOCOL)
            self.stream.write(_LENGTH.pack(len(data)) + data)

    def close(self) -> None:
        self._flush()
        self.stream.close()


async def _messages(stream: asyncio.StreamReader) -> AsyncIterator[Any]:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            [length] = _LENGTH.unpack(await stream.readexactly(_LENGTH.size))
            for message in pickle.loads(await stream.readexactly(length)):
                yield message


class _Link:
    """A connection to the process that holds a slot."""

    def __init__(self, incoming: asyncio.StreamReader, outgoing: asyncio.StreamWriter) -> None:
        self._loop, self._numbers = asyncio.get_running_loop(), count()
        self._outbox = _Outbox(outgoing, self._loop)
        self._answers: dict[int, asyncio.Future[Counts]] = {}
        self.takes_writes = True
        self.reading = asyncio.create_task(self._read(incoming))

    def commit(self, index_id: str, write: Write) -> asyncio.Future[Counts]:
        self._outbox.send((number := next(self._numbers), index_id, write))
        answer = self._answers[number] = self._loop.create_future()
        return answer

    async def _read(self, incoming: asyncio.StreamReader) -> None:
        try:
            async for message in _messages(incoming):
                if message is _RETIRING:
                    self.takes_writes = False
                else:
                    self._answer(*message)
                if not (self.takes_writes or self._answers):
                    break
        finally:
            self.takes_writes = False
            self._outbox.close()
            lost = "the process that took this write has ended, and may have stored it; retry"
            for number in list(self._answers):
                self._answer(number, Unavailable, lost)

    def _answer(self, number: int, refusal: type[NearkinError] | None, content: Any) -> None:
        if (answer := self._answers.pop(number)).cancelled():
            return
        if refusal:
            answer.set_exception(refusal.__new__(refusal, content))  # whatever its __init__ takes
        else:
            answer.set_result(Counts(*content))


class Relay:
    """One process's part: it serves the slots that it holds, and has links to the others."""

    def __init__(self, groups: Groups, folder: Path, slots: int) -> None:
        self._groups, self._folder, self._slots = groups, folder, slots
        self._held: dict[int, tuple[filelock.BaseFileLock, asyncio.Server]] = {}
        self._links: dict[int, _Link] = {}
        self._linking = asyncio.Lock()
        self._served: dict[_Outbox, asyncio.Future[None]] = {}

    async def start(self) -> None:
        for slot in range(self._slots):
            if not self._is_private() or await self._take(slot):
                return

    async def commit(self, index_id: str, write: Write) -> Counts:
        slot = crc32(index_id.encode()) % self._slots
        if not self._is_settled(slot):
            async with self._linking:
                if not self._is_settled(slot) and self._is_private() and not await self._take(slot):
                    await self._connect(slot)
        link = self._links.get(slot)
        return await (link if link and link.takes_writes else self._groups).commit(index_id, write)

    def _is_settled(self, slot: int) -> bool:
        return slot in self._held or (slot in self._links and self._links[slot].takes_writes)

    def _is_private(self) -> bool:
        """Whether only this user can enter the folder.

        Messages are pickles, and anyone may make the folder again if a cleaner removes it.
        """
        with suppress(OSError):
            found = self._folder.lstat()
            return found.st_uid == os.geteuid() and not found.st_mode & 0o077
        return False

    async def _take(self, slot: int) -> bool:
        lock = filelock.FileLock(self._folder / f"writes-{slot}.lock")
        with suppress(OSError):  # another process holds it
            lock.acquire(blocking=False)
            self._socket(slot).unlink(missing_ok=True)
            self._held[slot] = (
                lock,
                await asyncio.start_unix_server(self._serve, self._socket(slot)),
            )
        if slot not in self._held:
            lock.release()
        return slot in self._held

    async def _connect(self, slot: int) -> None:
        with suppress(OSError):  # its holder is starting or stopping
            self._links[slot] = _Link(*await asyncio.open_unix_connection(self._socket(slot)))

    def _socket(self, slot: int) -> Path:
        return self._folder / f"writes-{slot}.socket"

    async def _serve(self, incoming: asyncio.StreamReader, outgoing: asyncio.StreamWriter) -> None:
        def answer(number: int, outcome: asyncio.Future[Counts]) -> None:
            if failure := outcome.exception():
                refusal = as_refusal(failure)
                outbox.send((number, type(refusal), str(refusal)))
            else:
                outbox.send((number, None, tuple(outcome.result())))

        outbox = _Outbox(outgoing, loop := asyncio.get_running_loop())
        self._served[outbox] = loop.create_future()
        try:
            async for number, index_id, write in _messages(incoming):
                self._groups.commit(index_id, write).add_done_callback(partial(answer, number))
        finally:
            outbox.close()
            self._served.pop(outbox).set_result(None)

    async def close(self) -> None:
        """Gives up the slots, once the writes that other processes have sent are answered."""
        for link in self._links.values():
            link.reading.cancel()
        for _, server in self._held.values():
            server.close()
        for outbox in self._served:
            outbox.send(_RETIRING)
        if self._served:
            await asyncio.wait(self._served.values(), timeout=_RETIRING_SECONDS)
        for lock, _ in self._held.values():
            lock.release()
