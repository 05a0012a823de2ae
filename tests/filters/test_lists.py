"""$size and $elemMatch, which ask about a list as a whole."""

import pytest

from nearkin.errors import Invalid
from tests.filters.segments import in_memory, matching_rows, parsed

ROWS = [
    {"a": [1, 10]},
    {"a": [4]},
    {"a": 4},
    {"a": []},
    {"a": [[4, 4]]},
    {"a": [{"size": "M", "stock": 0}, {"size": "L", "stock": 3}]},
    {"a": [{"size": "M", "stock": 2, "tags": ["x", "y"]}], "b": 1},
    {"a": {"size": "M", "stock": 2}},
    {},
]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"a": {"$size": 2}}, [0, 5]),
        ({"a": {"$size": 0}}, [3]),
        ({"a": {"$not": {"$size": 1}}}, [0, 2, 3, 5, 7, 8]),
        ({"a.0": {"$size": 2}}, [4]),
        ({"a.tags": {"$size": 2}}, [6]),
        ({"a": {"$elemMatch": {"$gt": 3, "$lt": 5}}}, [1]),
        ({"a": {"$elemMatch": {"size": "M", "stock": {"$gt": 0}}}}, [6]),
        ({"a": {"$elemMatch": {"$or": [{"stock": 3}, {"tags": "y"}]}}}, [5, 6]),
        ({"a": {"$elemMatch": {"size": "M"}}, "b": {"$exists": False}}, [5]),
        ({"$or": [{"a": {"$size": 1}, "b": 1}, {"a": {"$size": 0}}]}, [3, 6]),
    ],
)
def test_a_list_is_matched_as_a_whole(query, expected):
    assert matching_rows(in_memory(ROWS), query) == expected


@pytest.mark.parametrize(
    "operators",
    [{"$size": -1}, {"$size": "2"}, {"$elemMatch": 5}, {"$elemMatch": {"$or": [{"$id": "x"}]}}],
)
def test_a_misuse_is_named(operators):
    with pytest.raises(Invalid, match=f"{next(iter(operators))[1:]} on 'a'"):
        parsed({"a": operators})
