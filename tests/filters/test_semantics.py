"""The service's filters against the plain evaluator, and both against known answers."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.filters.cases import PREFIX, draw_case
from tests.filters.plain import matches
from tests.filters.segments import as_first_released, from_files, in_memory, matching_rows


def assert_agreement(documents, filters):
    with tempfile.TemporaryDirectory() as folder:
        tail, flushed = in_memory(documents), from_files(documents, Path(folder))
        old = as_first_released(documents)
        for query in filters:
            expected = [row for row, fields in enumerate(documents) if matches(fields, query, row)]
            assert matching_rows(tail, query) == expected, query
            assert matching_rows(flushed, query) == expected, query
            assert matching_rows(old, query) == expected, query


@settings(max_examples=60)
@given(st.randoms(use_true_random=False))
def test_small_cases_agree_with_the_plain_evaluator(random):
    assert_agreement(*draw_case(random, random.randint(1, 3), 3))


@settings(max_examples=15)
@given(st.randoms(use_true_random=True))
def test_large_cases_agree_with_the_plain_evaluator(random):
    """Too large to shrink, but rare shapes of document and path get to meet."""
    assert_agreement(*draw_case(random, 80, 100))


EMPTINESS = [{}, {"a": None}, {"a": []}, {"a": [None]}, {"a": 0}, {"a": [[]]}]
MIXED = [{"a": 1}, {"a": 1.0}, {"a": True}, {"a": "1"}, {"a": [2, "x"]}, {"a": -0.0}]
LARGE = [{"a": n} for n in (2**53, 2**53 + 1, 2.0**53, 2**63 - 1, 2**64 - 1, 2**64 + 1)]
LONG = [{"a": PREFIX + ending} for ending in ("", "a", "b", "c", "é")]
NESTED = [{"a": {"b": 1}}, {"a": [{"b": 1}, {"c": 2}]}, {"a": [[{"b": 1}]]}, {"a.b": 1}]
SPELLINGS = [{"a.b.c": 1}, {"a.b": {"c": 1}}, {"a": {"b.c": 1}}, {"a": {"b": {"c": 1}}}]
SPELLINGS += [{"a": [{"b.c": 1}]}, {"a.b": ["x", "y"]}]
BOTH = [{"a.b": 1, "a": other} for other in ({"b": 2}, 5, [{"c": 2}])] + [{"a.bc": 1, "a": 5}]
NOON = "2024-05-01T12:00:00Z"
ZONES = [
    {"a": "2024-05-01T17:00:00+09:00"},
    {"a": "2024-05-01T09:00:00-05:00"},
    {"a": "2024-05-02 00:45:00.000+12:45"},
    {"a": "2024-05-01T13:00:00"},
    {"a": "soon"},
    {"a": 1714564800},
]
CLOSE = [{"a": f"2016-12-31T23:59:{seconds}Z"} for seconds in ("59.5", "59.500000001", "60")]
CLOSE += [{"a": "2017-01-01T00:00:00Z"}]


@pytest.mark.parametrize(
    ("documents", "query", "expected"),
    [
        (EMPTINESS, {"a": None}, [0, 1, 3]),
        (EMPTINESS, {"a": {"$ne": None}}, [2, 4, 5]),
        (EMPTINESS, {"a": []}, [2, 5]),
        (EMPTINESS, {"a": [None]}, [3]),
        (EMPTINESS, {"a": {"$exists": False}}, [0]),
        (EMPTINESS, {"a": {"$in": []}}, []),
        (EMPTINESS, {"a": {"$nin": []}}, [0, 1, 2, 3, 4, 5]),
        (EMPTINESS, {"a": {"$not": {"$gte": 0}}}, [0, 1, 2, 3, 5]),
        (MIXED, {"a": 1}, [0, 1]),
        (MIXED, {"a": True}, [2]),
        (MIXED, {"a": 0}, [5]),
        (MIXED, {"a": {"$gt": 0}}, [0, 1, 4]),
        (MIXED, {"a": {"$gt": 1, "$gte": "w"}}, [4]),
        (LARGE, {"a": 2**53}, [0, 2]),
        (LARGE, {"a": {"$gt": 2.0**53, "$lt": 2.0**63}}, [1, 3]),
        (LARGE, {"a": {"$gt": 2**64}}, [5]),
        (LONG, {"a": PREFIX + "b"}, [2]),
        (LONG, {"a": {"$gt": PREFIX + "a", "$lte": PREFIX + "z"}}, [2, 3]),
        (LONG, {"a": {"$prefix": PREFIX[:5]}}, [0, 1, 2, 3, 4]),
        (LONG, {"a": {"$prefix": PREFIX + "b"}}, [2]),
        (MIXED, {"a": {"$prefix": ""}}, [3, 4]),
        (MIXED, {"a": {"$all": [2, "x"]}}, [4]),
        (MIXED, {"a": {"$all": [1]}}, [0, 1]),
        (MIXED, {"a": {"$all": [2, 1]}}, []),
        (MIXED, {"a": {"$all": []}}, []),
        (MIXED, {"$id": {"$in": [1, "3", "03"]}}, [1, 3]),
        (MIXED, {"$id": {"$gt": "10", "$ne": 3}, "a": {"$exists": True}}, [2, 4, 5]),
        ([{"$id": "1"}, {}], {"$id": "1"}, [1]),
        ([{}] * 12, {"$id": {"$prefix": "1"}}, [1, 10, 11]),
        (NESTED, {"a.b": 1}, [0, 1, 3]),
        (NESTED, {"a.0.b": 1}, [1, 2]),
        (NESTED, {"a.b": None}, [1]),
        (NESTED, {"a": {"b": 1}}, [0, 1]),
        (NESTED, {"a": {"$exists": False}}, [3]),
        (SPELLINGS, {"a.b.c": 1}, [0, 1, 2, 3, 4]),
        (SPELLINGS, {"a.b.c": {"$ne": 1}}, [5]),
        (SPELLINGS, {"a.b": {"$exists": True}}, [1, 3, 5]),
        (SPELLINGS, {"a.0.b.c": 1}, [4]),
        (SPELLINGS, {"a.b.1": "y"}, [5]),
        (BOTH, {"a.b": 1}, [0, 1, 2]),
        (BOTH, {"a.b": {"$ne": 2}}, [1, 2, 3]),
        (BOTH, {"a.b": None}, [3]),
        (ZONES, {"a": {"$gte": NOON}}, [1, 2]),
        (ZONES, {"a": {"$lt": NOON}}, [0]),
        (ZONES, {"a": {"$gte": NOON, "$lte": NOON}}, [2]),
        (ZONES, {"a": {"$not": {"$gt": NOON}}}, [0, 2, 3, 4, 5]),
        (ZONES, {"a": NOON}, []),
        (ZONES, {"a": {"$gte": "2024-05-01T12"}}, [0, 2, 3, 4]),
        (CLOSE, {"a": {"$gt": "2016-12-31T23:59:59.50Z"}}, [1, 2, 3]),
        (CLOSE, {"a": {"$lt": "2017-01-01T01:00:00+01:00"}}, [0, 1, 2]),
        ([{"a": [{"b.c": [1, NOON]}]}, {}], {"a.0.b.c.1": {"$lt": ZONES[1]["a"]}}, [0]),
    ],
)
def test_known_answers(documents, query, expected):
    assert matching_rows(in_memory(documents), query) == expected
    assert_agreement(documents, [query])
