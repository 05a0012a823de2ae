"""Selection at a size where it samples, and has every form of column, set and listing."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest

from nearkin.search.filters import Filter, OtherThan
from nearkin.search.selection import LiveSegment, RowSet
from nearkin.search.selector import Selector
from nearkin.storage.section import Section
from nearkin.storage.segments.namespaces import Namespaces
from nearkin.storage.texts import Texts
from tests.filters.segments import builder_of, parsed

ROWS = 70_000
STARTS = {b"": 0, b"large": 300, b"small": ROWS - 2000}
_rng = np.random.default_rng(0)
N = np.arange(ROWS)
OWNER, GROUP, TIME, TAGS = (
    N % 1000,
    _rng.integers(0, 100, ROWS),
    _rng.permutation(ROWS),
    N % [[7], [11]],
)
IS_RARE = N % 50 == 0


@pytest.fixture(scope="module")
def builder():
    columns = zip(OWNER.tolist(), GROUP.tolist(), TIME.tolist(), TAGS.T.tolist(), strict=True)
    documents = [dict(zip(("owner", "group", "time", "tags"), row, strict=True)) for row in columns]
    for row in np.flatnonzero(IS_RARE).tolist():
        documents[row]["rare"] = row
    return builder_of(documents)


@pytest.fixture(scope="module")
def whole(builder):
    return builder.in_memory()


@pytest.fixture(scope="module")
def divided(builder):
    starts = Section(np.array([*STARTS.values(), ROWS], np.uint32))
    return replace(builder, namespaces=Namespaces(Texts.of(list(STARTS)), starts)).in_memory()


def draw(random, depth=2):
    """A filter, and whether each row matches it."""
    low, owner, tag = random.randrange(ROWS), random.randrange(1000), random.randrange(11)
    high = low + random.choice([10, 1000, 30_000])
    groups, times = (
        random.sample(range(100), 5),
        random.sample(range(ROWS), random.choice([3, 900])),
    )
    leaves = [
        lambda: ({"owner": owner}, owner == OWNER),
        lambda: ({"group": {"$in": groups}}, np.isin(GROUP, groups)),
        lambda: ({"time": {"$nin": times}}, ~np.isin(TIME, times)),
        lambda: ({"time": {"$in": times}}, np.isin(TIME, times)),
        lambda: ({"time": {"$gte": low, "$lt": high}}, (low <= TIME) & (high > TIME)),
        lambda: ({"tags": {"$gt": tag, "$lt": 2}}, (tag < TAGS).any(0) & (TAGS < 2).any(0)),
        lambda: ({"tags": {"$in": [tag, 9]}}, np.isin(TAGS, [tag, 9]).any(0)),
        lambda: ({"rare": {"$gt": low, "$lte": high}}, IS_RARE & (low < N) & (high >= N)),
        lambda: ({"$id": {"$in": times}}, np.isin(N, times)),
    ]
    shape = random.choice(["leaf", "$and", "$or", "$not"] if depth else ["leaf"])
    if shape == "leaf":
        return random.choice(leaves)()
    if shape == "$not":
        query, flags = draw(random, depth - 1)
        return {"$not": query}, ~flags
    parts = [draw(random, depth - 1) for _ in range(random.choice([2, 2, 3, 10]))]
    queries, flags = zip(*parts, strict=True)
    return {shape: list(queries)}, (np.all if shape == "$and" else np.any)(flags, axis=0)


def test_selected_rows_are_exact_and_their_estimates_near(whole, divided):
    random, ratios = Random(0), []
    scopes = [(whole, b"", N >= 0), (divided, b"absent", N < 0)]
    for name, start, end in zip(
        STARTS, STARTS.values(), [*list(STARTS.values())[1:], ROWS], strict=True
    ):
        scopes.append((divided, name, (start <= N) & (end > N)))
    for live in (N >= 0, N % 3 > 0):
        for segment, namespace, inside in scopes:
            selector = Selector([LiveSegment(segment, RowSet.of(live))])
            for query, flags in [({}, N >= 0), *(draw(random) for _ in range(25))]:
                expected = np.flatnonzero(flags & live & inside)
                [rows] = selector.select(namespace, parsed(query)).rows()
                assert np.array_equal(rows.positions(), expected), query
                assert np.array_equal(rows.among(np.arange(ROWS + 99, dtype=np.uint32)), expected)
                assert rows.count() == len(expected)
                assert bool(rows.estimate) == bool(len(expected))
                ratios.append((rows.estimate + 1) / (len(expected) + 1))
    assert 0.5 < min(ratios) < 1 < max(ratios) < 2


def test_rows_with_some_other_value(whole):
    selector = Selector([LiveSegment.whole(whole)])
    for path, values, flags in [
        ("group", [3, 99, "3"], ~np.isin(GROUP, [3, 99])),
        ("tags", list(range(9)), TAGS[1] >= 9),
        ("rare", [0, 50], IS_RARE & (N > 50)),
        ("time", [], N >= 0),
    ]:
        [rows] = selector.select(b"", Filter.of(OtherThan(path, values))).rows()
        assert np.array_equal(rows.positions(), np.flatnonzero(flags))


def test_the_work_follows_the_matches_and_not_the_rows(whole):
    selector, narrow = Selector([LiveSegment.whole(whole)]), {"time": {"$gte": 500, "$lt": 520}}
    for query, most in [({"owner": 5}, 70), (narrow, 20), ({"$and": [{"group": 1}, narrow]}, 40)]:
        assert selector.select(b"", parsed(query)).listing_cost() <= most


def test_only_what_is_quick_is_selected_quickly(builder):
    selector = Selector([LiveSegment.whole(builder.in_memory())])
    assert selector.select_quickly(b"", None).estimates() == [ROWS]
    for field in ("owner", "time"):  # first it lacks the postings, and then just the column
        assert selector.select_quickly(b"", parsed({field: 1})) is None
        selector.select(b"", parsed({field: 1}))
        assert selector.select_quickly(b"", parsed({field: 2})).estimates() > [0]
    assert selector.select_quickly(b"", parsed({"owner": [1]})) is None
