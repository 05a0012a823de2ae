"""Sets of a segment's rows: those that are live, and those that a search may return."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearkin import _native
from nearkin.arrays import Bytes, Flags, Integers, Positions
from nearkin.index_record import UNNAMED
from nearkin.recent import Recent
from nearkin.storage.segments.builder import Source
from nearkin.storage.segments.dense import DenseField
from nearkin.storage.segments.segment import Segment


def _packed(flags: Flags) -> Bytes:
    slack = np.zeros(_native.MASK_SLACK_BYTES, np.uint8)
    return np.append(np.packbits(flags, bitorder="little"), slack)


@dataclass(frozen=True, eq=False)
class RowSet:
    """Some of a segment's rows, as a bit for each."""

    size: int
    count: int
    bits: Bytes | None  # None for all rows

    @classmethod
    def full(cls, size: int) -> "RowSet":
        return cls(size, size, None)

    @classmethod
    def of_bits(cls, size: int, bits: Bytes) -> "RowSet":
        count = int(np.bitwise_count(bits).sum())
        return cls(size, count, None if count == size else bits)

    @classmethod
    def of(cls, flags: Flags) -> "RowSet":
        return cls.of_bits(len(flags), _packed(flags))

    @classmethod
    def at(cls, size: int, positions: Positions) -> "RowSet":
        flags = np.zeros(size, bool)
        flags[positions] = True
        return cls.of(flags)

    @property
    def nbytes(self) -> int:
        return 0 if self.bits is None else self.bits.nbytes

    def among(self, bits: Bytes | None) -> "RowSet":
        """The rows whose bits are set, or all if there are no bits."""
        if bits is None:
            return self
        bits = np.append(bits, np.zeros(_native.MASK_SLACK_BYTES, np.uint8))
        return self.of_bits(self.size, bits if self.bits is None else bits & self.bits)

    def within(self, rows: range) -> "RowSet":
        if len(rows) == self.size:
            return self
        flags = self.flags()
        flags[: rows.start] = flags[rows.stop :] = False
        return self.of(flags)

    def outside(self, rows: range) -> "RowSet":
        flags = self.flags()
        flags[rows.start : rows.stop] = False
        return self.of(flags)

    def flags(self) -> Flags:
        if self.bits is None:
            return np.ones(self.size, bool)
        return np.unpackbits(self.bits, count=self.size, bitorder="little").view(bool)

    def positions(self) -> Positions:
        return np.flatnonzero(self.flags()).astype(np.uint32)

    def holds(self, positions: Positions) -> Flags:
        if self.bits is None:
            return np.ones(len(positions), bool)
        return np.asarray(self.bits[positions >> 3] >> (positions & 7) & 1, bool)

    def without(self, positions: Positions) -> "RowSet":
        if not len(positions):
            return self
        bits = _packed(self.flags()) if self.bits is None else self.bits.copy()
        np.bitwise_and.at(bits, positions >> 3, ~(1 << (positions & 7)).astype(np.uint8))
        return self.of_bits(self.size, bits)


class Selection(NamedTuple):
    """The rows of a segment that a search may return: those that are live and match its filter."""

    segment: Segment
    rows: RowSet

    def native(self) -> _native.Selection:
        rows = None if self.rows.bits is None else _native.Region(self.rows.bits)
        return _native.Selection(self.segment.native, rows, self.rows.count)


@dataclass(frozen=True, eq=False)
class LiveSegment:
    """A segment as one snapshot sees it: its data, and which of its rows have not been deleted."""

    data: Segment
    live: RowSet
    id: str | None = None  # None in the log's tail
    log_version: int | None = None  # if it is exactly one log entry
    # What the finders of recent filters gave, by the namespace and the filter's digest.
    found: Recent[tuple[bytes, bytes], list[Positions]] = field(
        default_factory=lambda: Recent(8, lambda _, found: 4 * sum(map(len, found)))
    )

    @classmethod
    def whole(cls, data: Segment, segment_id: str | None = None) -> "LiveSegment":
        return cls(data, RowSet.full(len(data)), segment_id)

    @property
    def dense(self) -> DenseField:
        return self.data.dense

    def using(self, name: str) -> "LiveSegment":
        """Its view for a dense field, in which rows that lack that vector do not count as live."""
        if name == self.data.field_name and (name != UNNAMED or self.dense.slots is None):
            return self
        if name not in self._views:
            data = self.data.using(name)
            self._views[name] = replace(self, data=data, live=self.live.among(data.dense.row_bits))
        return self._views[name]

    @cached_property
    def _views(self) -> dict[str, "LiveSegment"]:
        return {}

    def live_in(self, namespace: bytes) -> RowSet:
        return self.live.within(self.data.namespaces.rows(namespace))

    def source(self) -> Source:
        return Source(self.data, self.live.positions())

    def dead_numbers(self) -> Integers:
        return self.data.numbers(np.flatnonzero(~self.live.flags()).astype(np.uint32))

    def after(self, tombstones: Integers) -> "LiveSegment":
        positions = self.data.find_numbers(tombstones)
        return replace(self, live=self.live.without(positions)) if len(positions) else self
