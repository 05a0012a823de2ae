"""One version of an index, which never changes: its segments, its tail, and which rows are live."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from nearkin._native import MASK_SLACK_BYTES
from nearkin.arrays import Bytes, Flags, Integers, Positions
from nearkin.index_record import IndexRecord
from nearkin.recent import Recent
from nearkin.search.effort import Calibration
from nearkin.search.filters import Filter
from nearkin.search.matching import match_rows
from nearkin.storage.draft import Source
from nearkin.storage.model_file import StoredModel
from nearkin.storage.segment import Segment
from nearkin.storage.texts import Texts

_PLAN_BYTES_PER_PIECE = 1024  # apart from the bitmap of its selected rows


def _packed(flags: Flags) -> Bytes:
    return np.append(np.packbits(flags, bitorder="little"), np.zeros(MASK_SLACK_BYTES, np.uint8))


@dataclass(frozen=True, eq=False)
class RowSet:
    """Some of a segment's rows, as the bits that the scan reads."""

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

    def __and__(self, other: "RowSet") -> "RowSet":
        if self.bits is None or other.bits is None:
            return other if self.bits is None else self
        return self.of_bits(self.size, self.bits & other.bits)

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


@dataclass(frozen=True, eq=False)
class Piece:
    """A segment, with its live rows."""

    segment: Segment
    live: RowSet
    segment_id: str | None = None  # None in the tail
    entry: int | None = None  # the log entry's version, if the piece is exactly one
    # The rows that recent filters matched, live or not, by the filter's digest.
    _matched: Recent[bytes, RowSet] = field(
        default_factory=lambda: Recent(8, lambda _, rows: rows.nbytes)
    )

    def select(self, condition: Filter | None) -> RowSet:
        if condition is None:
            return self.live
        if (matched := self._matched.get(condition.digest)) is None:
            matched = RowSet.of(match_rows(condition.root, self.segment))
            self._matched.put(condition.digest, matched)
        return self.live & matched

    def source(self) -> Source:
        return Source(self.segment, self.live.positions())

    def dead_numbers(self) -> Integers:
        return self.segment.numbers(np.flatnonzero(~self.live.flags()).astype(np.uint32))

    def after(self, kills: Integers) -> "Piece":
        positions = self.segment.find_numbers(kills)
        return replace(self, live=self.live.without(positions)) if len(positions) else self


@dataclass(frozen=True, eq=False)
class Snapshot:
    index: IndexRecord
    pieces: tuple[Piece, ...]
    models: Mapping[str, StoredModel]
    calibrations: Mapping[str, Calibration]

    @cached_property
    def plans(self) -> Recent[Any, Any]:
        """Searches already planned, by their options, which have a `filter`; see search.plan."""
        plan_bytes = _PLAN_BYTES_PER_PIECE * len(self.pieces)
        plan_bytes += sum(4 * stored.model.lists for stored in self.models.values())
        bitmap_bytes = sum(len(piece.segment) for piece in self.pieces) // 8

        def weigh(options: Any, plan: Any) -> int:
            condition: Filter | None = options.filter
            return plan_bytes + (condition.nbytes + bitmap_bytes if condition else 0)

        return Recent(16, weigh)

    @property
    def model(self) -> StoredModel | None:
        return self.models[self.index.model_id] if self.index.model_id else None

    @property
    def live_caution(self) -> float:
        """What audits have found that real queries need, beyond the calibration."""
        return float((self.index.live_calibration or {}).get("caution", 0))

    @property
    def count(self) -> int:
        return sum(piece.live.count for piece in self.pieces)

    @property
    def unindexed(self) -> int:
        return sum(piece.live.count for piece in self.pieces if not piece.segment.model)

    def locate(self, ids: Texts) -> Iterator[tuple[Segment, Integers, Positions]]:
        """Per segment that has any: the places in `ids` of its live rows, and their positions."""
        for piece in self.pieces:
            found = piece.segment.find_ids(ids)
            places = np.flatnonzero(found >= 0)
            if len(places):
                positions = found[places].astype(np.uint32)
                if (live := piece.live.holds(positions)).any():
                    yield piece.segment, places[live], positions[live]
