"""The one seam through which segment, model and sample files are written, read and removed.

A file is written once, under a name that the server chose, and is durable when `write` returns. It
is then read-only: a mapped page is verified only once, and a map that is cut short is a SIGBUS.
"""

import errno
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO, ClassVar

from nearkin.arrays import Bytes
from nearkin.errors import Damaged, DiskFull, NearkinError, Unavailable
from nearkin.storage.container import RUN_CHECK, Container
from nearkin.storage.residency import map_file

# Starts the name of the empty file, beside the others' folder, that says whose store this is.
MARK = "store-"


class MissingFile(Damaged):
    """A file that is not there, perhaps only because a job has just replaced it."""

    @classmethod
    def named(cls, key: str) -> "MissingFile":
        return cls(f"the file {key} is missing{RUN_CHECK}")


class SweptAway(Unavailable):
    """A new file that was taken for garbage before anything referred to it."""

    def __init__(self, message: str = "new files were swept away before they could be used; retry"):
        super().__init__(message)


class Files(ABC):
    """A store's immutable files, each known by a key."""

    location: str  # the folder or the bucket's URL
    setting: ClassVar[str]  # the environment variable that sets the location
    is_remote: ClassVar[bool]

    @abstractmethod
    def write(self, key: str, chunks: Iterable[memoryview], reserved: bool = False) -> int:
        """Writes a file and returns its size. It uses no map, where a full disk is a SIGBUS."""

    @abstractmethod
    def reserve(self, key: str) -> None:
        """Prepares a `reserved` write, which fails if `remove` comes first. A bucket cannot."""

    @abstractmethod
    def map(self, key: str) -> Bytes:
        """Maps a file. Its bytes stay readable after it is removed."""

    @abstractmethod
    def on_disk(self, key: str) -> AbstractContextManager[Path]:
        """The file's path on this machine, for readers that need one."""

    @abstractmethod
    def exists(self, key: str) -> bool: ...

    @abstractmethod
    def names(self) -> set[str]:
        """The names of all the files, half-written ones included."""

    @abstractmethod
    def remove(self, keys: Iterable[str]) -> None:
        """Removes files durably, so that no power cut brings back one that nothing lists."""

    @abstractmethod
    def marks(self) -> list[str]:
        """The ids of the stores that have claimed this location."""

    @abstractmethod
    def mark(self, store_id: str) -> None: ...

    @abstractmethod
    def is_there(self) -> bool:
        """Whether what is needed of this machine's disk is in place, and has not been replaced."""

    def usual_segment_bytes(self) -> int:
        """The default limit on a segment. Replicas download each whole, and nodes need several."""
        return 2**30

    @abstractmethod
    def open(self, key: str) -> Container: ...

    @abstractmethod
    def must_let_go(self) -> bool:
        """Whether this process should now unmap its files, and open again those that it needs."""

    def require_room(self, size: int, purpose: str) -> None:  # noqa: B027
        """Refuses if files of this size could never be mapped at once."""

    def make_private(self) -> None:  # noqa: B027
        """Closes files that were written with wider modes to this machine's other users."""

    def release(self, keys: Iterable[str]) -> None:  # noqa: B027
        """Says that this machine's copies of the files will not be read again."""

    def tidy(self) -> None:  # noqa: B027
        """Drops this machine's copies of files that have been removed. Call it often."""

    def _map_open(self, key: str, file: BinaryIO) -> Bytes:
        if not (size := os.fstat(file.fileno()).st_size):
            raise Damaged(f"the file {key} is empty{RUN_CHECK}")
        return map_file(file.fileno(), size)


def disk_trouble(error: OSError, key: str, verb: str) -> NearkinError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DiskFull("the data folder's disk is full; free some space")
    return Unavailable(f"the file {key} cannot be {verb}: {error.strerror}")
