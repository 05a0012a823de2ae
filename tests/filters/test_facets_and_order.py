"""Facets, ordered pages and update by filter, against plain Python."""

from collections import Counter
from functools import cmp_to_key
from random import Random

import numpy as np
import pytest

from nearkin.indexes import ordering
from tests.api.helpers import ids_of, refusal
from tests.filters.cases import PREFIX, TIMES, draw_case
from tests.filters.plain import instant, is_number, matches, order, values_at
from tests.filters.segments import as_first_released, in_memory

PATHS = "a", "b", "a.b", "a.a", "0", "mostly", "times", "none"


def scalars_at(document, path):
    return [v for v in values_at(document, path.split(".")) if isinstance(v, str | int | float)]


def compare(left, right):
    """Numbers, then times, then other strings, then booleans."""
    kinds = [
        0 if is_number(v) else 1 if instant(v) else 2 if isinstance(v, str) else 3
        for v in (left, right)
    ]
    if kinds[0] != kinds[1]:
        return kinds[0] - kinds[1]
    return order(instant(left), instant(right)) if kinds[0] == 1 else order(left, right)


def in_order(documents, path, direction):
    is_descending, key = direction == "desc", cmp_to_key(compare)
    values = {row: scalars_at(documents[row], path) for row in sorted(documents)}
    first = max if is_descending else min
    placed = [row for row in values if values[row]]
    placed.sort(key=lambda row: first(map(key, values[row])), reverse=is_descending)
    return placed + [row for row in values if not values[row]]


def pages(index, limit, **asked):
    cursor = ""
    while cursor is not None:
        page = index.call("vectors/list", limit=limit, cursor=cursor, **asked)
        cursor = page["cursor"]
        yield ids_of(page["items"])


def typed(value):
    return isinstance(value, bool), value


@pytest.fixture(scope="module")
def stocked(server):
    """Rows in a segment and in the log, some deleted, between other namespaces' rows."""
    random, index = Random(2), server.create(2, auto_train=False)
    drawn, filters = draw_case(random, 420, 5)
    for document in drawn:
        document["mostly"] = random.choice([0, 0, 0, 0, 0, 1.5, 2, True])
        document["times"] = random.sample(TIMES, random.choice([0, 1, 1, 2]))
    items = [{"id": n, "vector": [1, n], "metadata": fields} for n, fields in enumerate(drawn)]
    for namespace, some in [("a", items[::-4]), ("b", items[:300]), ("c", items[::3])]:
        index.call("vectors", items=some, namespace=namespace)
    server.finish(index.post("compact").json())
    index.call("vectors", items=items[290:], namespace="b")
    index.call("vectors/delete", ids=list(range(0, 420, 9)), namespace="b")
    documents = {str(n): fields for n, fields in enumerate(drawn) if n % 9}
    return index, [
        (condition, {row: d for row, d in documents.items() if matches(d, condition, row)})
        for condition in [{}, {"mostly": 2}, *filters]
    ]


@pytest.mark.parametrize("path", PATHS)
def test_facets_count_each_row_once_for_each_of_its_values(stocked, path):
    index, cases = stocked
    for condition, documents in cases:
        expected = Counter(
            value for d in documents.values() for value in set(map(typed, scalars_at(d, path)))
        )
        asked = {"field": path, "filter": condition, "namespace": "b"}
        values = index.call("vectors/facets", limit=1000, **asked)["values"]
        assert {typed(one["value"]): one["count"] for one in values} == expected
        assert [one["count"] for one in values] == sorted(expected.values(), reverse=True)
        assert index.call("vectors/facets", **asked)["values"] == values[:10]


@pytest.mark.parametrize("direction", ["asc", "desc"])
@pytest.mark.parametrize("path", PATHS)
def test_ordered_pages_have_every_row_once(stocked, path, direction):
    index, cases = stocked
    for condition, documents in cases:
        asked = {"order_by": {"field": path, "direction": direction}, "filter": condition}
        listed = [row for page in pages(index, 37, namespace="b", **asked) for row in page]
        assert listed == in_order(documents, path, direction), condition


def test_a_cursor_outlives_writes_and_merges(server):
    index = server.create(1, metric="l2", auto_train=False)
    index.add(
        np.ones((200, 1)), ids=range(1000, 1200), metadata=[{"n": n // 4} for n in range(200)]
    )
    paging = pages(index, 50, order_by={"field": "n", "direction": "desc"})
    first = next(paging)
    assert first[-2:] == ["1148", "1149"]
    index.call("vectors/delete", ids=[1149, 1199, 1000])
    index.add([[1], [1]], ids=["behind", "ahead"], metadata=[{"n": 37.5}, {"n": 37}])
    second = next(paging)
    assert second[:4] == ["1150", "1151", "ahead", "1144"]
    server.finish(index.post("compact").json())
    listed = first + second + [row for page in paging for row in page]
    assert sorted(listed) == [*map(str, range(1001, 1200)), "ahead"]


def test_very_long_strings_tie_and_keep_the_cursor_short(server):
    index, start = server.create(1, metric="l2"), "x" * ordering.ORDERED_BYTES
    texts = [start + "b" * 5000, start + "a", start[:-1] + "a", start[:-1] + "y"]
    index.add(np.ones((4, 1)), metadata=[{"text": text} for text in texts])
    assert list(pages(index, 1, order_by="text")) == [["2"], ["0"], ["1"], ["3"]]
    assert len(index.call("vectors/list", order_by="text", limit=2)["cursor"]) < 1500


def test_a_segment_is_sorted_from_its_postings(monkeypatch):
    documents = [{"n": -n, "at": TIMES[n], "title": f"{n}{PREFIX}"} for n in (0, 3, 4)]
    for segment in (in_memory(documents), as_first_released(documents)):
        assert segment.complete_postings
        monkeypatch.delattr(segment.metadata, "native")  # so no row's JSON can be read
        for path, expected in [("n", [2, 1, 0]), ("at", [1, 0, 2]), ("title", [0, 1, 2])]:
            assert ordering.ByField(path, False).sequence(segment).whole().tolist() == expected


def test_updating_by_a_filter(server):
    index = server.create(2)
    rows = [{"doc": n % 2, "acl": {"a": 1, "b": 2}} for n in range(4)]
    index.add([[1, n] for n in range(4)], metadata=rows)
    index.call(
        "vectors", namespace="other", items=[{"id": 1, "vector": [1, 0], "metadata": rows[1]}]
    )
    before = index.call("vectors/fetch", ids=[0, 1, 2, 3])["items"]
    patch = {"doc": 2, "acl": {"a": None, "c": {"d": 3}}}
    assert index.call("vectors/update", filter={"doc": 1}, metadata=patch) == {"updated": 2}
    assert index.call("vectors/update", filter={"doc": 1}, metadata=patch) == {"updated": 0}
    for row in before[1::2]:
        row["metadata"] = {"doc": 2, "acl": {"b": 2, "c": {"d": 3}}}
    assert index.call("vectors/fetch", ids=[0, 1, 2, 3])["items"] == before
    assert index.call("vectors/count", filter={"doc": 1}, namespace="other") == {"count": 1}


def test_past_a_limit_nothing_is_done(start_server):
    server = start_server(max_batch_rows=3, max_metadata_bytes=100, max_response_bytes=200)
    index, every = server.create(1, metric="l2"), {"$id": {"$exists": True}}
    for first in (0, 2):
        rows = [{"text": f"{n}{'x' * (70 + n)}"} for n in (first, first + 1)]
        index.add([[1], [1]], ids=[first, first + 1], metadata=rows)
    update = {"filter": every, "metadata": {"more": "x" * 6}}
    assert "4 rows" in refusal(index.post("vectors/update", update))
    update["filter"] = {"$id": {"$ne": 1}}
    assert "'3'" in refusal(index.post("vectors/update", update))
    assert index.call("vectors/count", filter={"more": {"$exists": True}}) == {"count": 0}
    assert "limit of 200 bytes" in refusal(index.post("vectors/facets", {"field": "text"}))


ITEMS = [{"id": 0, "metadata": {}}]
MISTAKES = [
    ("facets", {}, "field"),
    ("facets", {"field": ""}, "1 to"),
    ("facets", {"field": "$id"}, "start with $"),
    ("facets", {"field": "a", "limit": 0}, "limit"),
    ("facets", {"field": "a", "limit": 10_001}, "10000"),
    ("facets", {"field": "tags.0"}, "position in a list"),
    ("list", {"order_by": {"field": "tags.0"}}, "position in a list"),
    ("list", {"order_by": {"field": "a." * 40}}, "32 steps"),
    ("list", {"order_by": {"field": "a", "direction": "up"}}, "direction"),
    ("list", {"order_by": {"key": "a"}}, "key"),
    ("update", {}, "either items"),
    ("update", {"filter": {"a": 1}}, "either items"),
    ("update", {"metadata": {"a": 1}}, "either items"),
    ("update", {"items": ITEMS, "filter": {"a": 1}}, "either items"),
    ("update", {"items": ITEMS, "metadata": {"a": 1}}, "either items"),
    ("update", {"filter": {}, "metadata": {"a": 2}}, "empty filter"),
    ("update", {"filter": {"a": 1}, "metadata": [1]}, "metadata"),
]


def test_mistakes_are_refused(server):
    index = server.create(2)
    rows = [{"a": 1, "tags": ["x"], "by_year": {"2024": n}} for n in (1, 0)]
    index.add([[1, 0], [0, 1]], metadata=rows)
    for route, body, cause in MISTAKES:
        assert cause in refusal(index.post(f"vectors/{route}", body)), body
    twice = b'{"filter": {"a": 1}, "metadata": {"a": 2}, "filter": {"a": 3}}'
    assert "twice" in refusal(index.post("vectors/update", content=twice))
    twice = b'{"order_by": {"field": "a", "field": "tags"}}'
    assert "twice" in refusal(index.post("vectors/list", content=twice))

    cursor = index.call("vectors/list", order_by="a", limit=1)["cursor"]
    for other in (None, "tags", {"field": "a", "direction": "desc"}):
        assert "this order" in refusal(
            index.post("vectors/list", {"order_by": other, "cursor": cursor})
        )
    listed = index.call("vectors/list", order_by="by_year.2024")["items"]
    assert [row["metadata"] for row in listed] == rows[::-1]
