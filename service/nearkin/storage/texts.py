"""A column of byte strings that costs no Python object per string."""

from collections.abc import Mapping, Sequence

import numpy as np

from nearkin import _native
from nearkin.arrays import Array, Bytes, Integers, Positions
from nearkin.storage.section import Section


def offsets_of(lengths: Integers) -> Array:
    """Where each string starts, and then their total. Empty if all are of one length."""
    if not len(lengths) or lengths.min() == lengths.max():
        return np.empty(0, np.uint32)
    ends = np.cumsum(lengths)
    offsets = np.zeros(len(lengths) + 1, np.uint32 if ends[-1] < 2**32 else np.uint64)
    offsets[1:] = ends
    return offsets


class Texts:
    """A column of byte strings: end to end, with offsets unless all are of one length."""

    def __init__(self, offsets: Section, data: Section) -> None:
        self._offsets, self._data = offsets, data
        self._count = len(offsets) - 1 if len(offsets) else len(data)
        self.native = _native.Texts(offsets.region, data.region, self._count)
        self.nbytes = offsets.nbytes + data.nbytes

    def __len__(self) -> int:
        return self._count

    @classmethod
    def of(cls, strings: Sequence[bytes]) -> "Texts":
        lengths = np.fromiter(map(len, strings), np.int64, len(strings))
        return cls._from_lengths(lengths, np.frombuffer(b"".join(strings), np.uint8))

    @classmethod
    def of_rows(cls, rows: Bytes) -> "Texts":
        return cls(Section(np.empty(0, np.uint32)), Section(rows))

    @classmethod
    def joined(cls, columns: Sequence["Texts"]) -> "Texts":
        if len(columns) == 1:
            return columns[0]
        lengths = np.concatenate([column.lengths() for column in columns])
        data = np.concatenate([column.end_to_end() for column in columns])
        return cls._from_lengths(lengths, data)

    @classmethod
    def _from_lengths(cls, lengths: Integers, data: Bytes) -> "Texts":
        if len(offsets := offsets_of(lengths)):
            return cls(Section(offsets), Section(data))
        return cls.of_rows(data.reshape(len(lengths), len(data) // max(len(lengths), 1)))

    @classmethod
    def read(cls, sections: Mapping[str, Section], name: str) -> "Texts":
        return cls(sections[f"{name}.offsets"], sections[f"{name}.bytes"])

    def contents(self, name: str) -> dict[str, Array]:
        return {f"{name}.offsets": self._offsets.whole(), f"{name}.bytes": self._data.whole()}

    def end_to_end(self) -> Bytes:
        return self._data.whole().reshape(-1)

    def lengths(self) -> Integers:
        if len(self._offsets):
            return np.diff(self._offsets.whole()).astype(np.int64)
        return np.full(self._count, self._data.shape[1], np.int64)

    def get(self, positions: Positions) -> list[bytes]:
        return self.native.get(positions)

    def take(self, positions: Positions) -> "Texts":
        offsets, data = self.native.take(positions)
        return self._from_lengths(np.diff(offsets).astype(np.int64), data)

    def distinct(self) -> tuple["Texts", Integers]:
        """The distinct strings, sorted, and the rank of each string among them."""
        order = self.native.order()
        starts = self.native.run_starts(Section(order).region)
        ranks = np.empty(len(self), np.int64)
        ranks[order] = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(self)))
        return self.take(order[starts]), ranks
