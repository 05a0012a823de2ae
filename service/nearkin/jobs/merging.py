"""Which segments to rewrite: to merge them, to drop deleted rows, or to bring codes up to date."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TypeVar

from sqlalchemy import Connection, select

from nearkin.storage.tables import segments

# A segment absorbs the smaller ones once they add up to an eighth of it. Sizes then grow
# geometrically, and a search, which pays for each list in each segment, meets few.
_TIER_RATIO = 8
MOST_DEAD_SHARE = 0.15
# A segment of this many times the limit, as after the limit was lowered, is split when rewritten.
OVERSIZED = 2

T = TypeVar("T")


@dataclass(frozen=True)
class SegmentSummary:
    id: str
    model_id: str | None
    has_vectors: bool
    rows: int
    live_rows: int
    bytes: int

    @property
    def live_bytes(self) -> int:
        return self.bytes * self.live_rows // self.rows


def read_summaries(connection: Connection, index_id: str) -> list[SegmentSummary]:
    columns = (segments.c[name] for name in SegmentSummary.__dataclass_fields__)
    query = select(*columns).filter_by(index_id=index_id).order_by(segments.c.created_at)
    return [SegmentSummary(*row) for row in connection.execute(query)]


def choose_merges(
    summaries: list[SegmentSummary], model_id: str | None, most_bytes: int, thorough: bool = False
) -> list[list[SegmentSummary]]:
    """Each group becomes one segment. `thorough` leaves no deleted row, and as few as will fit."""
    by_model: defaultdict[str | None, list[SegmentSummary]] = defaultdict(list)
    for summary in sorted(summaries, key=lambda summary: summary.live_bytes):
        by_model[model_id if summary.has_vectors else summary.model_id].append(summary)

    merges = []
    for destination, rising in by_model.items():
        for batch in batches(rising, [summary.live_bytes for summary in rising], most_bytes):
            merged, total = 0, 0
            for place, summary in enumerate(batch):
                dead = summary.rows - summary.live_rows
                is_outdated = summary.model_id != destination or dead > (
                    0 if thorough else MOST_DEAD_SHARE * summary.rows
                )
                is_outdated |= thorough and summary.bytes >= OVERSIZED * most_bytes
                is_caught_up = thorough or total * _TIER_RATIO >= summary.live_bytes
                if is_outdated or (place and is_caught_up):
                    merged = place + 1
                total += summary.live_bytes
            if merged:
                merges.append(batch[:merged])
    return merges


def batches(items: list[T], sizes: list[int], most_bytes: int) -> list[list[T]]:
    """Consecutive items, as many at a time as fit."""
    found: list[list[T]] = []
    room = -1
    for item, size in zip(items, sizes, strict=True):
        if size > room:
            found.append([])
            room = most_bytes
        found[-1].append(item)
        room -= size
    return found
