"""Copies of a bucket's files on this machine, up to a size. Its processes share them.

Whoever uses a copy holds a shared lock on it, which lasts as long as their map does. Only copies
that nobody holds are evicted, the longest unopened first. If that is not enough, every process is
asked to let go of what it has mapped; those that still need a file will map it again.

Nothing is synced: a copy that a power cut has spoilt fails its checksums, and is fetched again.
"""

import fcntl
import os
import shutil
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from nearkin.errors import DiskFull
from nearkin.storage.files.folder import make_folder
from nearkin.storage.files.privacy import create_private_file, make_private, make_read_only

_CLAIM_BYTES = 2**18
_PATIENCE_SECONDS = 3
_FETCH_LOCKS = 64


class CacheFull(DiskFull):
    """The files that are in use leave no room in the cache for another."""


class Cache:
    """This machine's copies of a bucket's files, within a limit on their size."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.copies, self._locks, self._limit = folder / "copies", folder / "locks", limit
        for part in (self.copies, self._locks):
            make_folder(part)
        make_private(folder)
        self._bell = folder / "let-go"
        self._heard = self._last_rung()

    def hold(self, key: str) -> BinaryIO | None:
        """The copy, which stays until the file and every map of it are closed."""
        try:
            file = (self.copies / key).open("rb")
        except FileNotFoundError:
            return None
        fcntl.flock(file, fcntl.LOCK_SH)
        status = os.fstat(file.fileno())
        if status.st_nlink and status.st_size:
            os.utime(file.fileno())
            return file
        file.close()
        return None

    def fill(self, key: str, chunks: Iterable[memoryview], size: int = 0) -> BinaryIO:
        """Makes a copy, and holds it. With `size`, one that cannot fit is refused at the start."""
        partial = self.copies / f"{key}.{uuid.uuid4().hex}.partial"
        with self._locked("room"):
            create_private_file(partial)
            held = partial.open("rb")
            fcntl.flock(held, fcntl.LOCK_SH)
        try:
            with partial.open("r+b") as file:
                claimed = self._claim(file, size) if size else 0
                for chunk in chunks:
                    if (end := file.tell() + chunk.nbytes) > claimed:
                        claimed = self._claim(file, max(end, min(end + _CLAIM_BYTES, 2 * end)))
                    file.write(chunk)
                file.truncate()
            make_read_only(partial)
            with self._locked("room"):  # or a count of the sizes could miss it
                partial.rename(self.copies / key)
        except BaseException:
            partial.unlink(missing_ok=True)
            held.close()
            raise
        return held

    @contextmanager
    def fetching(self, key: str) -> Iterator[None]:
        """Lets one of those who miss the same file fetch it for all."""
        with self._locked(str(zlib.crc32(key.encode()) % _FETCH_LOCKS)):
            yield

    def drop(self, key: str) -> None:
        """Removes a copy, even if it is held."""
        (self.copies / key).unlink(missing_ok=True)

    def evict(self, keys: Iterable[str]) -> None:
        """Removes those of the copies that are not held."""
        with self._locked("room"):
            for key in keys:
                self._evict(key)

    def names(self) -> set[str]:
        return {path.name for path in self.copies.iterdir()}

    def ask_all_to_let_go(self) -> None:
        create_private_file(self._bell)
        self._bell.write_text(uuid.uuid4().hex)

    def was_asked_to_let_go(self) -> bool:
        """Whether `ask_all_to_let_go` has been called, in any process, since the last call."""
        before, self._heard = self._heard, self._last_rung()
        return before != self._heard

    def require_room(self, size: int, purpose: str) -> None:
        if size > self._limit:
            raise CacheFull(
                f"{purpose} needs at least {size} bytes of a cache that may hold {self._limit}; "
                "raise NEARKIN_MAX_CACHE_BYTES, which on a worker must hold the index twice"
            )

    def _last_rung(self) -> str:
        with suppress(FileNotFoundError):
            return self._bell.read_text()
        return ""

    def _claim(self, file: BinaryIO, size: int) -> int:
        """Grows the file at once, so that others count what is about to be written."""
        self.require_room(size, "a file")
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            with self._locked("room"):
                if self._make_room(size - os.fstat(file.fileno()).st_size):
                    return file.truncate(size)
            if time.monotonic() > deadline:
                raise CacheFull(
                    f"the files in use fill the cache's {self._limit} bytes; raise "
                    "NEARKIN_MAX_CACHE_BYTES"
                )
            self.ask_all_to_let_go()
            time.sleep(0.3)

    def _make_room(self, more: int) -> bool:
        copies = []
        for path in self.copies.iterdir():
            with suppress(FileNotFoundError):
                status = path.stat()
                copies.append((status.st_mtime_ns, status.st_size, path.name))
        excess = sum(size for _, size, _ in copies) + more - self._limit
        wanted, freed = max(excess, 2 * more - shutil.disk_usage(self.copies).free), 0
        for _, size, key in sorted(copies):
            if freed < wanted and self._evict(key):
                freed += size
        return freed >= excess

    def _evict(self, key: str) -> bool:
        with suppress(FileNotFoundError), (self.copies / key).open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            self.drop(key)
        return True

    @contextmanager
    def _locked(self, name: str) -> Iterator[None]:
        create_private_file(self._locks / name)
        with (self._locks / name).open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
