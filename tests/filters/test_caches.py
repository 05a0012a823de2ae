"""What searches leave in the caches of matches and plans is bounded by bytes, over all indexes."""

import tracemalloc
import weakref
from contextlib import closing, contextmanager

import numpy as np
import pytest

from nearkin.engine.store_requests import NewIndex
from nearkin.recent import CACHE_BUDGET, CacheBudget, Recent
from nearkin.search.plan import SearchOptions, plan_search
from nearkin.search.selection import LiveSegment, RowSet
from nearkin.search.selector import Selector
from tests.filters.segments import in_memory, parsed
from tests.support.stepped import DIMENSION, SteppedEngine


@contextmanager
def memory_held():
    """Gives a function for the bytes that were allocated since, and are still held."""
    tracemalloc.start()
    try:
        yield lambda: tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


SHAPES = {
    "integers": {"a": {"$in": list(range(1000, 6000))}},
    "short strings": {"a": {"$in": [f"é{n}" for n in range(5000)]}},
    "one wide character": {"a": "x" * 50_000 + "😀"},
    "nested lists": {"a": {"$in": [[[[]]]] * 2000}},
    "objects": {"a": {"$in": [{f"k{n}": {}} for n in range(2000)]}},
    "conditions": {"$or": [{f"a{n}": {"$ne": n}} for n in range(1000)]},
    "fields": {f"a{n}": 0.5 for n in range(1000)},
}


@pytest.mark.parametrize("ensure_ascii", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_filter_knows_its_size(shape, ensure_ascii):
    with memory_held() as held:
        condition = parsed(SHAPES[shape], separators=(",", ":"), ensure_ascii=ensure_ascii)
        size = held()
    assert 0.95 * size <= condition.nbytes <= 10 * size


def test_long_filters_on_many_indexes_stay_within_the_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(CACHE_BUDGET, "limit", 2**20)
    with closing(SteppedEngine(tmp_path, None)) as local:
        snapshots = []
        for name in "abcd":
            local.indexes.create(NewIndex(name=name, dimension=DIMENSION))
            local.upsert(["row"], np.ones((1, DIMENSION), np.float32), [{"n": 1000}], name)
            snapshots.append(local.store.snapshot(name))
        with memory_held() as held:
            for first in range(993, 1009):
                for snapshot in snapshots:
                    options = SearchOptions(filter=parsed({"n": {"$in": [*range(first, 3000)]}}))
                    plan = plan_search(snapshot, options)
                    assert plan.matching() == (first <= 1000)
                    assert plan_search(snapshot, options) is plan
            assert held() < 2**20


def test_the_rechecked_rows_of_short_filters_stay_within_the_budget(monkeypatch):
    monkeypatch.setattr(CACHE_BUDGET, "limit", 2**16)
    segment = in_memory([{"n": [0]}] * 1000)
    selectors = [Selector([LiveSegment(segment, RowSet.full(len(segment)))]) for _ in range(10)]
    assert selectors[0].select(b"", parsed({"n": [1]})).estimates() == [0]
    with memory_held() as held:
        for selector in selectors:
            for n in range(8):
                condition = parsed({"n": {"$in": [[0], [n]]}})
                assert selector.select(b"", condition).estimates() == [1000]
        assert held() < 2**17


def caches_of_sizes(limit, count):
    """Each value is its own weight."""
    budget = CacheBudget(limit)
    return [Recent(8, lambda key, size: size, budget) for _ in range(count)]


def test_the_oldest_entries_of_any_cache_go_first():
    one, other = caches_of_sizes(1_000_000, 2)
    for key, cache in enumerate([one, other, one, other]):
        cache.put(key, 300_000)
    assert [one.get(0), other.get(1), one.get(2), other.get(3)] == [None, None, 300_000, 300_000]


def test_a_huge_entry_is_not_kept_and_pushes_nothing_out():
    [cache] = caches_of_sizes(1_000_000, 1)
    cache.put("small", 1)
    cache.put("huge", 900_000)
    assert (cache.get("small"), cache.get("huge")) == (1, None)


def test_a_cache_goes_with_its_owner_and_frees_its_share():
    kept, *others = caches_of_sizes(1_000_000, 20)
    kept.put("key", 300_000)
    while others:
        others[-1].put("key", 300_000)
        gone = weakref.ref(others.pop())
        assert gone() is None
    assert kept.get("key") == 300_000
