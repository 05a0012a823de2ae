"""The files of a SQLite database, and whether they are still the ones that this process opened.

SQLite goes on committing to files that have been moved or deleted, and a restart would then lose
those commits. A file's inode tells that it was replaced, but not that it was written over, as `cp`
does. In WAL mode only a checkpoint writes to the main file. So each checkpoint leaves a note of the
state in which it left the file, and any other change is another program's.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nearkin.catalogue.database import busy
from nearkin.storage.files.privacy import create_private_file, make_private

_POLL_SECONDS = 0.002


class SqliteFiles:
    def __init__(self, main: Path) -> None:
        """Creates them, in private. SQLite gives the two that it creates the main file's mode."""
        self.main = main
        target = main.resolve()  # beside which SQLite keeps them
        self.wal, self._shared_memory = Path(f"{target}-wal"), Path(f"{target}-shm")
        self._lock, self._note = Path(f"{main}.lock"), Path(f"{target}.checkpoint")
        for path in (target, self._lock, self._note):
            create_private_file(path)
        for path in (target, self._lock, self._note, self.wal, self._shared_memory):
            make_private(path)
        self._opened: dict[Path, os.stat_result] = {}
        self._modified_at, self._was_overwritten = 0, False

    @contextmanager
    def locked(self, wait_seconds: float) -> Iterator[None]:
        """Holds the write lock against other processes. filelock would add a sixth to a commit."""
        descriptor = os.open(self._lock, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            deadline = time.monotonic() + wait_seconds
            while not _try_to_lock(descriptor):
                if time.monotonic() > deadline:
                    raise busy()
                time.sleep(_POLL_SECONDS)
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # since a forked child may share the descriptor
            os.close(descriptor)

    def remember(self) -> None:
        """Requires the write lock, and a connection that keeps all the files open from now on."""
        self._opened = {path: path.stat() for path in (self.main, self.wal, self._shared_memory)}
        self._modified_at = self._opened[self.main].st_mtime_ns
        if not self._note.read_bytes():
            self._write_note()

    def are_in_place(self) -> bool:
        try:
            if not all(map(self._is_same_file, self._opened)):
                return False
            if self.main.stat().st_mtime_ns != self._modified_at:
                self._examine_change()
        except FileNotFoundError:
            return False
        return not self._was_overwritten

    def is_wal_orphaned(self) -> bool:
        """Whether the main file has gone, and left its WAL to whichever takes its name."""
        return self._is_same_file(self.wal) and not self._is_same_file(self.main)

    @contextmanager
    def checkpointing(self) -> Iterator[None]:
        """Requires the write lock. An empty note allows any change, so a crash alarms nobody."""
        self._note.write_bytes(b"")
        try:
            yield
        finally:
            self._write_note()

    def _is_same_file(self, path: Path) -> bool:
        try:
            return os.path.samestat(path.stat(), self._opened[path])
        except OSError:
            return False

    def _examine_change(self) -> None:
        """Takes no lock: a note that is the same before and after rules out a checkpoint."""
        note, status = self._note.read_bytes(), self.main.stat()
        if not note or self._explains(note, status):
            self._modified_at = status.st_mtime_ns
        elif note == self._note.read_bytes():
            self._was_overwritten = True

    def _explains(self, note: bytes, status: os.stat_result) -> bool:
        """chmod changes ctime alone. `cp -a` can bring back an old note and mtime, but no ctime."""
        noted, now = note.split(), _describe(status).split()
        return noted == now or (noted[:2] == now[:2] and status.st_mtime_ns >= self._modified_at)

    def _write_note(self) -> None:
        with suppress(OSError):  # on a full disk it stays empty
            self._note.write_bytes(_describe(self.main.stat()))


def _try_to_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _describe(status: os.stat_result) -> bytes:
    return b"%d %d %d" % (status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
