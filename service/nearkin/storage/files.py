"""The one seam through which segment, model and sample files are written, read and removed.

A file is written once, under a name that the server chose, and is durable when `write` returns.
"""

import errno
import mmap
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from nearkin.arrays import Bytes
from nearkin.errors import Damaged, DiskFull, Unavailable
from nearkin.storage.tampering import TamperGuard

RUN_CHECK = "; run `nearkin check`"


class MissingFile(Damaged):
    """Also raised to a reader whose list of files has just gone out of date."""


class SweptAway(Unavailable):
    def __init__(self) -> None:
        super().__init__("new files were swept away before they could be used; retry")


class Files:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.guard: TamperGuard | None = None
        _make_folder(folder)

    def reserve(self, key: str) -> None:
        """From here on `remove` is final: a `reserved` write cannot bring the file back."""
        with self._filling(key) as partial:
            partial.touch()

    def write(self, key: str, chunks: Iterable[memoryview], reserved: bool = False) -> int:
        """Returns the size. Never writes through a map, where a full disk would be a SIGBUS."""
        with self._filling(key) as partial:
            try:
                with partial.open("r+b" if reserved else "wb") as file:
                    size = sum(file.write(chunk) for chunk in chunks)
                    file.flush()
                    os.fsync(file.fileno())
                partial.rename(self.path(key))
            except FileNotFoundError:
                raise SweptAway from None
            _sync_folder(self._folder)
        return size

    @contextmanager
    def _filling(self, key: str) -> Iterator[Path]:
        try:
            yield self._partial(key)
        except OSError as error:
            self._partial(key).unlink(missing_ok=True)
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise DiskFull("the data folder's disk is full; free some space") from error
            raise Unavailable(f"the file {key} cannot be written: {error.strerror}") from error

    def map(self, key: str) -> Bytes:
        """The bytes stay readable after the file is removed."""
        try:
            with self.path(key).open("rb") as file:
                mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                if self.guard:
                    self.guard.hold(key, file.fileno(), mapped)
        except FileNotFoundError:
            raise MissingFile(f"the file {key} is missing{RUN_CHECK}") from None
        except ValueError:
            raise Damaged(f"the file {key} is empty{RUN_CHECK}") from None
        except OSError as error:
            raise Unavailable(f"the file {key} cannot be opened: {error.strerror}") from error
        return np.frombuffer(mapped, np.uint8)

    def path(self, key: str) -> Path:
        return self._folder / key

    def exists(self, key: str) -> bool:
        return self.path(key).exists()

    def names(self) -> set[str]:
        """Of everything in the folder, half-written files included."""
        return {path.name for path in self._folder.iterdir()}

    def remove(self, keys: Iterable[str]) -> None:
        """The removal is durable too, or a power cut could bring back files that nothing lists."""
        for key in keys:
            self._partial(key).unlink(missing_ok=True)  # first, since a writer may be renaming it
            self.path(key).unlink(missing_ok=True)
        _sync_folder(self._folder)

    def _partial(self, key: str) -> Path:
        return self._folder / f"{key}.partial"


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync_folder(folder.parent)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
