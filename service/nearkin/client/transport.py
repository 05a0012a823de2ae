"""The seam between the client's methods and an engine, on a server or in this process.

A method checks what it can and makes calls. A transport carries each call, and returns its answer.
"""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nearkin.client.answers import ExportedRow
from nearkin.errors import Invalid

if TYPE_CHECKING:
    from nearkin.formats import File

T = TypeVar("T")

_COLUMNS = ("ids", "vectors", "metadata", "named", "texts")
_CHUNK_BYTES = 2**20
_ROW_BYTES = 34  # of JSON around a row's values


@dataclass(slots=True)
class Columns:
    """The rows of a call. All but the dense vectors are JSON text."""

    ids: list[bytes] | None = None
    vectors: NDArray[np.float32] | None = None
    metadata: list[bytes] | None = None
    named: list[bytes] | None = None  # a row's vectors by name, or a query's sparse vector
    texts: list[bytes] | None = None  # of queries

    def __post_init__(self) -> None:
        if self.ids is None and self.texts is None:
            return  # there is just one column
        first, *others = (name for name in _COLUMNS if getattr(self, name) is not None)
        for name in others:
            if (count := len(getattr(self, name))) != len(self):
                raise Invalid(f"there are {len(self)} {first}, but {name} has {count} rows")

    def __len__(self) -> int:
        if self.ids is not None:
            return len(self.ids)
        return len(self.named or self.texts or ()) if self.vectors is None else len(self.vectors)

    @property
    def name(self) -> str:
        """What a request, and so an error, calls these rows."""
        if self.ids is not None:
            return "ids" if self.metadata is None else "items"
        return "texts" if self.vectors is None and self.named is None else "vectors"

    def sizes(self) -> NDArray[np.int64]:
        """About how many bytes each row takes in a request."""
        vector_bytes = 0 if self.vectors is None else self.vectors[:1].nbytes * 4 // 3 + 4
        sizes = np.full(len(self), _ROW_BYTES + vector_bytes)
        for texts in filter(None, (self.ids, self.metadata, self.named, self.texts)):
            sizes += list(map(len, texts))
        return sizes

    def batches(self, most_rows: int, most_bytes: int) -> Iterator["Columns"]:
        """Splits the rows. There is at least one batch, so the engine checks an empty call too."""
        offsets, start = np.append(0, self.sizes().cumsum()), 0
        while True:
            fitting = int(offsets.searchsorted(offsets[start] + most_bytes, "right")) - 1
            part = slice(start, min(max(fitting, start + 1), start + most_rows))
            yield Columns(
                self.ids and self.ids[part],
                None if self.vectors is None else self.vectors[part],
                self.metadata and self.metadata[part],
                self.named and self.named[part],
                self.texts and self.texts[part],
            )
            if (start := part.stop) >= len(self):
                return


@dataclass(frozen=True)
class Upload:
    """The files of a call, read afresh for each attempt. `progress` gets the share sent."""

    pieces: Sequence["bytes | File"]  # a file, or several with what makes them an archive
    progress: Callable[[float], object] | None

    def size(self) -> int:
        return sum(len(piece) if isinstance(piece, bytes) else piece.size for piece in self.pieces)

    def chunks(self, size: int) -> Iterator[bytes]:
        """The bytes to send, of which there must be `size`. Small files share a chunk."""
        held, sent, read = list[bytes](), 0, 0
        for piece in self.pieces:
            for part in [piece] if isinstance(piece, bytes) else piece.chunks(_CHUNK_BYTES):
                held.append(part)
                if (read := read + len(part)) - sent >= _CHUNK_BYTES or sent < read == size:
                    yield b"".join(held)
                    held, sent = [], read
                    if self.progress:
                        self.progress(sent / size)


class Transport(ABC):
    """Carries calls to an engine. See `nearkin.client.http` and `nearkin.local`."""

    url: str
    timeout = math.inf  # the seconds that a call may take
    batch_bytes = 8 * 2**20

    @abstractmethod
    async def call(
        self,
        operation: str,
        target: str,
        answer: type[T],
        options: Mapping[str, Any] | None = None,
        data: Columns | Upload | None = None,
    ) -> T:
        """Runs an operation on its target, which is an index, an alias, a job, or "" for none."""

    @abstractmethod
    def export(self, target: str, options: Mapping[str, Any]) -> AsyncGenerator[ExportedRow, None]:
        """The one operation whose answer is read as it arrives."""

    @abstractmethod
    async def close(self) -> None: ...

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
