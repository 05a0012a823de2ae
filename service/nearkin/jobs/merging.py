"""Which segments to rewrite: to merge them, to drop deleted rows, or to bring them up to date."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from nearkin.catalogue import Connection
from nearkin.catalogue.manifest import SegmentSummary
from nearkin.index_record import IndexRecord
from nearkin.indexes.store import Store
from nearkin.search.selection import LiveSegment
from nearkin.storage.container import FORMAT_VERSION
from nearkin.storage.model_file import StoredModel

# A segment absorbs the smaller ones once they add up to an eighth of it. Sizes then grow
# geometrically, and a search, which pays for each list in each segment, meets few.
_TIER_RATIO = 8
MOST_DEAD_SHARE = 0.15
# A segment of this many times the limit, as after the limit was lowered, is split when rewritten.
OVERSIZED = 2
# Writing a segment streams its vectors and metadata, and holds the rest in memory a few times over.
# The catalogue does not know how much is metadata, so this bounds all but the vectors.
_MOST_BYTES_BESIDE_VECTORS, _MEMORY_SHARE = 2**29, 1 / 12

T = TypeVar("T")


@dataclass(frozen=True)
class SegmentLimit:
    """The most that a segment may hold. A share is a fraction of that."""

    most_bytes: int
    vector_bytes: int  # of one row
    most_beside_vectors: int = _MOST_BYTES_BESIDE_VECTORS

    @classmethod
    def of(cls, index: IndexRecord, store: Store, most_bytes: int = 0) -> "SegmentLimit":
        """`most_bytes` saves asking the disk again, if the caller has `most_bytes_in`."""
        beside = min(_MOST_BYTES_BESIDE_VECTORS, int(store.settings.memory_bytes * _MEMORY_SHARE))
        return cls(most_bytes or cls.most_bytes_in(store), index.vector_bytes, beside)

    @staticmethod
    def most_bytes_in(store: Store) -> int:
        return store.settings.max_segment_bytes or store.files.usual_segment_bytes()

    def share(self, summary: SegmentSummary) -> float:
        return self._share(summary.live_bytes, summary.live_rows * summary.has_vectors)

    def share_once_encoded(self, segment: LiveSegment, model: StoredModel | None) -> float:
        data, rows = segment.data, segment.live.count
        old, new = (
            m.model.record_bytes * m.model.entries_per_row if m else 0
            for m in (data.dense.model, model)
        )
        size = data.nbytes * rows // len(data) + (new - old) * rows
        return self._share(size, 0 if data.dense.vectors is None else rows)

    def _share(self, size: int, vectors: int) -> float:
        beside_vectors = size - vectors * self.vector_bytes
        return max(size / self.most_bytes, beside_vectors / self.most_beside_vectors)


def erasure_cutoff(connection: Connection, store: Store) -> float:
    """The time of creation through which segments may hold no deleted row.

    A segment is older than the deletions in it, so its age bounds theirs with nothing more stored.
    Erasure thus rewrites a row at most once in each period.
    """
    return store.database.clock(connection) - store.settings.erasure_seconds


def choose_merges(
    summaries: list[SegmentSummary],
    index: IndexRecord,
    limit: SegmentLimit,
    *,
    thorough: bool = False,
    erase_through: float = -math.inf,
) -> list[list[SegmentSummary]]:
    """The groups of an index's segments to rewrite, each as one segment.

    `thorough` leaves no deleted row, and as few segments as will fit. Otherwise a few deleted rows
    may stay, but not in a segment that was created at the time `erase_through` or before.
    """
    by_model: defaultdict[str | None, list[SegmentSummary]] = defaultdict(list)
    for summary in sorted(summaries, key=lambda summary: summary.live_bytes):
        by_model[index.model_id if summary.has_vectors else summary.model_id].append(summary)

    merges = []
    for destination, rising in by_model.items():
        for batch in batches(rising, limit.share):
            merged, total = 0, 0
            for number, summary in enumerate(batch):
                must_erase = thorough or summary.created_at <= erase_through
                most_dead = 0 if must_erase else MOST_DEAD_SHARE * summary.rows
                is_outdated = summary.model_id != destination or summary.dead_rows > most_dead
                is_outdated |= summary.format_version < FORMAT_VERSION
                is_outdated |= summary.text_signature != index.text_signature
                is_outdated |= summary.named_models != index.named_models
                is_outdated |= thorough and limit.share(summary) >= OVERSIZED
                is_caught_up = thorough or total * _TIER_RATIO >= summary.live_bytes
                if is_outdated or (number and is_caught_up):
                    merged = number + 1
                total += summary.live_bytes
            if merged:
                merges.append(batch[:merged])
    return merges


def batches(items: list[T], share_of: Callable[[T], float]) -> list[list[T]]:
    """Consecutive items, as many at a time as fit a segment."""
    found: list[list[T]] = []
    room = -1.0
    for item in items:
        if (share := share_of(item)) > room:
            found.append([])
            room = 1
        found[-1].append(item)
        room -= share
    return found
