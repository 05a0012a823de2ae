"""The indexes that a process has open: the latest snapshot of each, within bounds.

Closing an index only drops its snapshot. Requests that hold it finish, and the next opens it again.
"""

import threading
import time
from dataclasses import dataclass
from typing import NamedTuple

from nearkin.search.snapshot import Snapshot
from nearkin.settings import Settings

IDLE_SECONDS = 600
# Linux allows a process 65,530 maps by default, and a segment has a few for each dense field.
_MOST_SEGMENTS = 8192
_MEMORY_SHARE = 1 / 4
# Past a bound, indexes are closed until this share of it is in use, so that closing is seldom.
_SLACK = 7 / 8
_SEGMENT_BYTES = 2**14  # of objects


class _Cost(NamedTuple):
    """What open indexes take, of each thing that is bounded."""

    indexes: int = 0
    segments: int = 0
    memory: int = 0

    @classmethod
    def of(cls, snapshot: Snapshot) -> "_Cost":
        index, segments = snapshot.index, len(snapshot.segments) * len(snapshot.index.dimensions)
        # A model's centroids and axes, as float32, are held in two layouts.
        sizes = ((s.model.lists, len(s.model.space.mean)) for s in snapshot.models.values())
        values = sum((lists + dimension) * dimension for lists, dimension in sizes)
        memory = index.tail_bytes + 8 * values + segments * _SEGMENT_BYTES
        return cls(1, segments, memory)

    def plus(self, other: "_Cost", times: int = 1) -> "_Cost":
        return _Cost(*(ours + times * theirs for ours, theirs in zip(self, other, strict=True)))

    def exceeds(self, most: "_Cost", share: float = 1) -> bool:
        return any(used > share * allowed for used, allowed in zip(self, most, strict=True))


@dataclass(slots=True)
class _Entry:
    snapshot: Snapshot
    cost: _Cost
    used_at: float


class OpenIndexes:
    """Snapshots by their index's id. Reading takes no lock."""

    def __init__(self, settings: Settings) -> None:
        memory = int(settings.memory_bytes * _MEMORY_SHARE)
        self._most, self._total = _Cost(settings.max_open_indexes, _MOST_SEGMENTS, memory), _Cost()
        self._entries: dict[str, _Entry] = {}
        self._lock = threading.RLock()

    def use(self, index_id: str) -> Snapshot | None:
        """As `get`, for a request: it also counts as a use, which keeps the index open."""
        if (entry := self._entries.get(index_id)) is None:
            return None
        entry.used_at = time.monotonic()
        return entry.snapshot

    def get(self, index_id: str) -> Snapshot | None:
        entry = self._entries.get(index_id)
        return entry.snapshot if entry else None

    def snapshots(self) -> list[Snapshot]:
        return [entry.snapshot for entry in self._entries.copy().values()]

    def keep(self, committed: Snapshot) -> None:
        """Holds a snapshot, unless a later one is held. The longest unused indexes make room."""
        index, cost = committed.index, _Cost.of(committed)
        with self._lock:
            known = self._entries.get(index.id)
            if known and known.snapshot.index.version >= index.version:
                return
            self._entries[index.id] = _Entry(
                committed, cost, known.used_at if known else time.monotonic()
            )
            self._total = self._total.plus(cost).plus(known.cost if known else _Cost(), -1)
            if self._total.exceeds(self._most):
                for other in sorted(self._entries, key=lambda key: self._entries[key].used_at):
                    if other != index.id and self._total.exceeds(self._most, _SLACK):
                        self.close(other)

    def close(self, index_id: str) -> bool:
        """Returns whether it was open."""
        with self._lock:
            if entry := self._entries.pop(index_id, None):
                self._total = self._total.plus(entry.cost, -1)
        return entry is not None

    def close_idle(self) -> None:
        cutoff = time.monotonic() - IDLE_SECONDS
        for index_id, entry in self._entries.copy().items():
            if entry.used_at < cutoff:
                self.close(index_id)

    def close_all(self) -> None:
        with self._lock:
            self._entries.clear()
            self._total = _Cost()
