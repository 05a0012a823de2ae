"""Strings of several columns in a new order, which are read only as they are used."""

from collections.abc import Iterator, Sequence

import numpy as np

from nearkin.arrays import Array, Integers, Positions, chunks_by_size
from nearkin.storage.container import Stream
from nearkin.storage.texts import Texts, offsets_of

_CHUNK_BYTES = 2**22
_OBJECT_BYTES = 1024  # allowed for what a caller makes of each string

Column = tuple[Texts, Positions]


def merge_texts(sources: Sequence[Column], order: Positions) -> "AnyTexts":
    """The sources' strings, end to end, taken in this order. Only a few are read at once."""
    if sum(texts.nbytes * len(at) // max(len(texts), 1) for texts, at in sources) > _CHUNK_BYTES:
        return MergedTexts(sources, order)
    return Texts.joined([texts.take(positions) for texts, positions in sources]).take(order)


class MergedTexts:
    """Stands for a `Texts` that is too large to hold."""

    def __init__(self, sources: Sequence[Column], order: Positions) -> None:
        self._columns, counts = [texts for texts, _ in sources], [len(at) for _, at in sources]
        self._owners = np.repeat(np.arange(len(sources), dtype=np.uint32), counts)[order]
        self._positions = np.concatenate([at for _, at in sources])[order]
        self._lengths = np.concatenate([texts.lengths()[at] for texts, at in sources])[order]
        self.nbytes = int(self._lengths.sum())

    def __len__(self) -> int:
        return len(self._lengths)

    def lengths(self) -> Integers:
        return self._lengths

    def get(self, positions: Positions) -> list[bytes]:
        return self.take(positions).get(np.arange(len(positions), dtype=np.uint32))

    def take(self, positions: Positions) -> Texts:
        owners, at = self._owners[positions], self._positions[positions]
        parts = [self._columns[owner].take(at[owners == owner]) for owner in np.unique(owners)]
        by_owner = np.argsort(owners, kind="stable")
        return Texts.joined(parts or [Texts.of([])]).take(np.argsort(by_owner).astype(np.uint32))

    def contents(self, name: str) -> dict[str, Array | Stream]:
        def read() -> Iterator[Array]:
            for part in chunks_by_size(self._lengths, _CHUNK_BYTES):
                yield self.take(np.arange(part.start, part.stop, dtype=np.uint32)).end_to_end()

        offsets = offsets_of(self._lengths)
        shape = (self.nbytes,) if len(offsets) else (len(self), self.nbytes // len(self))
        return {f"{name}.offsets": offsets, f"{name}.bytes": Stream(np.dtype("u1"), shape, read())}


AnyTexts = Texts | MergedTexts


def in_chunks(texts: AnyTexts, positions: Positions) -> Iterator[list[bytes]]:
    """The strings at these positions, a few megabytes at a time."""
    for part in chunks_by_size(texts.lengths()[positions] + _OBJECT_BYTES, _CHUNK_BYTES):
        yield texts.get(positions[part])
