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

    location: str  # where they are, and
    setting: ClassVar[str]  # the variable that says so
    is_remote: ClassVar[bool]

    @abstractmethod
    def write(self, key: str, chunks: Iterable[memoryview], reserved: bool = False) -> int:
        """Returns the size. Never writes through a map, where a full disk would be a SIGBUS."""

    @abstractmethod
    def reserve(self, key: str) -> None:
        """Unless the files are remote, a `reserved` write cannot now outlive a `remove`."""

    @abstractmethod
    def map(self, key: str) -> Bytes:
        """The bytes stay readable after the file is removed."""

    @abstractmethod
    def on_disk(self, key: str) -> AbstractContextManager[Path]:
        """For readers that need a path."""

    @abstractmethod
    def exists(self, key: str) -> bool: ...

    @abstractmethod
    def names(self) -> set[str]:
        """Of everything there, half-written files included."""

    @abstractmethod
    def remove(self, keys: Iterable[str]) -> None:
        """The removal is durable too, or a power cut could bring back files that nothing lists."""

    @abstractmethod
    def marks(self) -> list[str]:
        """The ids of the stores that have claimed this location."""

    @abstractmethod
    def mark(self, store_id: str) -> None: ...

    @abstractmethod
    def is_there(self) -> bool:
        """Whether what is needed of this machine's disk is in place, and has not been replaced."""

    def usual_segment_bytes(self) -> int:
        """Replicas wait for a new segment to arrive, and nodes each need several."""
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
