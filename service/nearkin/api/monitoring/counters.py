"""Counts of requests, kept as plain integers in memory that all of a server's processes share.

Each process adds to a row of its own, with no lock, and a scrape sums the rows. A process that
replaces another goes on with its row, so no total ever falls.
"""

import fcntl
import mmap
import os
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Integers

BUCKET_SECONDS = [step * 10.0**power for power in range(-4, 2) for step in (1, 2.5, 5)]
_BUCKET_NANOSECONDS = [round(1e9 * seconds) for seconds in BUCKET_SECONDS]

# A route's cells: its buckets, the sum of its times, and from 100 on one for each status.
_SUM, _CELLS = len(BUCKET_SECONDS) + 1, 600
_SHARED_AT = "_NEARKIN_TALLIES"


class Tally(NamedTuple):
    route: str
    statuses: dict[int, int]
    buckets: list[int]  # cumulative, ending with the count of all
    seconds: float


def share_tallies() -> None:
    """For the parent of several API processes. The memory goes when the last of them has."""
    os.environ[_SHARED_AT] = f"/proc/{os.getpid()}/fd/{os.memfd_create('nearkin-tallies')}"


class Tallies:
    def __init__(self, routes: Sequence[str], gauges: int) -> None:
        self._routes, self._gauges_at = routes, _CELLS * len(routes)
        self._starts = {route: _CELLS * number for number, route in enumerate(routes)}
        self._row_bytes = -(-8 * (self._gauges_at + gauges) // mmap.PAGESIZE) * mmap.PAGESIZE
        self._file = os.open(path, os.O_RDWR) if (path := os.environ.get(_SHARED_AT)) else -1
        start = 0 if self._file < 0 else self._claim_row()
        self._row = memoryview(mmap.mmap(self._file, self._row_bytes, offset=start)).cast("q")

    def _claim_row(self) -> int:
        """The kernel drops a process's lock when it ends, however it ends."""
        for start in count(0, self._row_bytes):
            try:
                fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, start)
                break
            except BlockingIOError:
                continue
        os.posix_fallocate(self._file, start, self._row_bytes)
        return start

    def add(self, route: str, status: int, nanoseconds: int) -> None:
        """For the event loop only."""
        row, start = self._row, self._starts[route]
        row[start + status] += 1
        row[start + bisect_left(_BUCKET_NANOSECONDS, nanoseconds)] += 1
        row[start + _SUM] += nanoseconds // 1000

    def set_gauges(self, values: Sequence[int]) -> None:
        for place, value in enumerate(values, self._gauges_at):
            self._row[place] = value

    def _totals(self) -> Integers:
        if self._file < 0:
            return np.array(self._row, np.int64)
        rows = os.pread(self._file, os.fstat(self._file).st_size, 0)
        totals: Integers = np.frombuffer(rows, np.int64).reshape(-1, len(self._row)).sum(0)
        return totals

    def read_gauges(self) -> list[int]:
        return list(map(int, self._totals()[self._gauges_at :]))

    def read(self) -> Iterator[Tally]:
        """Of the routes that have been called."""
        by_route = self._totals()[: self._gauges_at].reshape(-1, _CELLS)
        for route, cells in zip(self._routes, by_route, strict=True):
            if statuses := {s: int(cells[s]) for s in range(100, _CELLS) if cells[s]}:
                yield Tally(route, statuses, cells[:_SUM].cumsum().tolist(), int(cells[_SUM]) / 1e6)
