"""Spreads work over the cores that this process may use.

BLAS is held to one thread while the pool runs, so that the two never compete for a core.
"""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import TypeVar

from nearkin.arrays import chunks
from nearkin.cgroups import cpu_limit
from nearkin.host import allowed_cores

T = TypeVar("T")


def usable_cores() -> int:
    """The cores that the affinity mask and the container's CPU limit leave."""
    return math.ceil(min(allowed_cores(), cpu_limit()))


@cache
def _pool() -> tuple[ThreadPoolExecutor, threading.Semaphore, int]:
    cores = usable_cores()
    return ThreadPoolExecutor(cores, "compute"), threading.Semaphore(cores), cores


def map_chunks(compute: Callable[[slice], T], count: int, least: int, most: int) -> list[T]:
    """Calls `compute`, which must release the GIL, on chunks of `least` to `most` rows.

    The caller takes chunks too, since its core is awake and its cache warm. However many call,
    no more chunks are computed at once than there are cores.
    """
    pool, turns, cores = _pool()
    left = deque(enumerate(chunks(count, max(least, min(most, -(-count // cores))))))
    if len(left) < 2:
        return [compute(slice(0, count))]
    results: dict[int, T] = {}

    def work() -> None:
        try:
            for number, part in _drained(left):
                with turns:
                    results[number] = compute(part)
        finally:
            left.clear()

    helpers = [pool.submit(work) for _ in range(min(cores, len(left)) - 1)]
    try:
        work()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[number] for number in range(len(results))]


def _drained(queue: deque[T]) -> Iterator[T]:
    with suppress(IndexError):
        while True:
            yield queue.popleft()
