"""The bytes that a reader is given: a whole file on disk, or one member of an archive."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nearkin.arrays import Array
from nearkin.errors import Invalid

_LONGEST_SHOWN = 200  # of a name, so that a message is not cut before its cause


@dataclass(frozen=True)
class File:
    path: Path
    name: str  # for messages, with / between folders; empty if the user gave none
    size: int
    start: int = 0

    @classmethod
    def at(cls, path: Path, name: str | None = None) -> "File":
        return cls(path, path.name if name is None else name, path.stat().st_size)

    def open(self) -> io.BufferedReader:
        return io.BufferedReader(_Range(self), 2**16)

    def chunks(self, size: int) -> Iterator[bytes]:
        """A whole file's chunks. The last is held back if the file has grown or shrunk."""
        with self.path.open("rb") as file:
            for start in range(0, max(self.size, 1), size):
                chunk = file.read(wanted := min(size, self.size - start))
                if len(chunk) < wanted or (start + wanted == self.size and file.read(1)):
                    raise Invalid(
                        f"{self.path} changed while it was being sent; nothing was stored"
                    )
                yield chunk

    def mapped(self) -> Array:
        """The bytes, mapped into memory. The file must not be empty."""
        return np.memmap(self.path, np.uint8, "r", self.start, (self.size,))

    def for_arrow(self) -> Any:
        """A stream with nothing of Python's in it, since pyarrow reads on threads of its own."""
        import pyarrow as pa

        if self.start == 0:
            return pa.OSFile(str(self.path))
        with pa.memory_map(str(self.path)) as archive:
            archive.seek(self.start)
            return pa.BufferReader(archive.read_buffer(self.size))


class _Range(io.RawIOBase):
    """A stream of a file's bytes, which never reads beyond them into the rest of an archive."""

    def __init__(self, file: File) -> None:
        self._start, self._size, self._at = file.start, file.size, 0
        self._whole = io.FileIO(file.path)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (at := offset + (0, self._at, self._size)[whence]) < 0:
            raise OSError("cannot seek to before the start of the file")
        self._at = at
        return at

    def readinto(self, buffer: Any) -> int:
        self._whole.seek(self._start + self._at)
        count = self._whole.readinto(memoryview(buffer)[: max(0, self._size - self._at)])
        self._at += count
        return count

    def close(self) -> None:
        if hasattr(self, "_whole"):  # it may have failed to open
            self._whole.close()
        super().close()


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Puts a file's name before any refusal, if it has one."""
    try:
        yield
    except Invalid as refusal:
        if name:
            shown = name if len(name) <= _LONGEST_SHOWN else f"…{name[-_LONGEST_SHOWN:]}"
            shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in shown)
            refusal.args = (f"{shown}: {refusal}",)
        raise
