"""Small caches that each belong to an object and go with it, under one bound on their bytes."""

import threading
from collections.abc import Callable
from itertools import count
from typing import Any, Generic, NamedTuple, TypeVar
from weakref import WeakSet

K = TypeVar("K")
V = TypeVar("V")

# Counted for each entry, besides what it is said to weigh: its small objects and its bookkeeping.
_ENTRY_BYTES = 1024


class _Charge(NamedTuple):
    serial: int  # rises with each entry that any cache of the budget takes
    size: int


class CacheBudget:
    """A bound on the bytes that many caches hold together. Past it, the oldest entries go."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.lock = threading.Lock()  # for every change to it or to one of its caches
        self._caches: WeakSet[Recent[Any, Any]] = WeakSet()
        self._serials = count()
        # At least what is held: entries that have gone are subtracted only when it shrinks.
        self._charged = 0

    def charge(self, cache: "Recent[Any, Any]", size: int) -> _Charge:
        """Makes room for a new entry of this cache. Requires the lock."""
        if self._charged + size > self.limit:
            self._shrink_to(self.limit * 3 // 4 - size)  # with slack, so that this is seldom
        self._caches.add(cache)
        self._charged += size
        return _Charge(next(self._serials), size)

    def _shrink_to(self, size: int) -> None:
        entries = [
            (charge, cache, key) for cache in self._caches for key, charge in cache.charges.items()
        ]
        self._charged = sum(charge.size for charge, _, _ in entries)
        for charge, cache, key in sorted(entries):
            if self._charged <= size:
                break
            cache.evict(key)
            self._charged -= charge.size


# For the matches and plans of all the indexes in this process.
CACHE_BUDGET = CacheBudget(32 * 2**20)


class Recent(Generic[K, V]):
    """A cache of the last values put into it. Reading takes no lock.

    `weigh` gives the bytes that a key and its value keep alive. It must not refer to the cache's
    owner, which the cycle would keep from being freed at once.
    """

    def __init__(
        self, capacity: int, weigh: Callable[[K, V], int], budget: CacheBudget = CACHE_BUDGET
    ) -> None:
        self._capacity, self._weigh, self._budget = capacity, weigh, budget
        self._values: dict[K, V] = {}
        self.charges: dict[K, _Charge] = {}
        self.get = self._values.get

    def put(self, key: K, value: V) -> None:
        """An entry of over half the budget is not kept, since it would push out all the others."""
        size = _ENTRY_BYTES + self._weigh(key, value)
        if size > self._budget.limit // 2:
            return
        with self._budget.lock:
            if key not in self._values and len(self._values) >= self._capacity:
                self.evict(next(iter(self._values)))
            self.charges[key] = self._budget.charge(self, size)
            self._values[key] = value

    def evict(self, key: K) -> None:
        """Requires the budget's lock."""
        del self._values[key], self.charges[key]
