"""The service's filters against the plain evaluator, and both against MongoDB's known answers."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.filters.cases import PREFIX, draw_case
from tests.filters.plain import matches
from tests.filters.segments import from_files, in_memory, matching_rows


def assert_agreement(documents, filters):
    with tempfile.TemporaryDirectory() as folder:
        tail, flushed = in_memory(documents), from_files(documents, Path(folder))
        for query in filters:
            expected = [row for row, fields in enumerate(documents) if matches(fields, query)]
            assert matching_rows(tail, query) == expected, query
            assert matching_rows(flushed, query) == expected, query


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
        (NESTED, {"a.b": 1}, [0, 1]),
        (NESTED, {"a.0.b": 1}, [1, 2]),
        (NESTED, {"a.b": None}, [1, 3]),
        (NESTED, {"a": {"b": 1}}, [0, 1]),
    ],
)
def test_known_answers(documents, query, expected):
    assert matching_rows(in_memory(documents), query) == expected
    assert_agreement(documents, [query])
