"""Search, count, list and delete agree with the plain evaluator, wherever the rows are."""

from random import Random

import numpy as np
import pytest

from tests.api.helpers import SMALL_MODEL, ids_of, refusal
from tests.filters.cases import draw_case
from tests.filters.plain import matches
from tests.support.embeddings import exact_distances
from tests.support.server import ok


def assert_routes_agree(index, documents, filters, query, distances):
    for condition in filters:
        expected = {row for row, fields in documents.items() if matches(fields, condition, row)}
        assert index.call("vectors/count", filter=condition)["count"] == len(expected), condition
        listed = index.call("vectors/list", filter=condition, limit=1000)["items"]
        assert ids_of(listed) == sorted(map(str, expected)), condition
        nearest = ids_of(index.search(query, filter=condition, exact=True))
        assert list(map(int, nearest)) == sorted(expected, key=distances.__getitem__)[:10]
        probed = ids_of(index.search(query, filter=condition, nprobe=1))
        assert len(set(probed)) == min(10, len(expected)), condition
        assert set(map(int, probed)) <= expected, condition


def test_every_route_agrees_before_and_after_training(server):
    drawn, filters = draw_case(Random(1), 500, 60)
    vectors = np.random.default_rng(0).normal(size=(501, 8)).astype(np.float32)
    query, distances = vectors[500], exact_distances(vectors, vectors[500:], "l2")[0]
    index, documents = server.create(8, metric="l2"), dict(enumerate(drawn[:400]))
    index.add(vectors[:400], metadata=drawn[:400])
    assert_routes_agree(index, documents, filters[:20], query, distances)

    index.train(**SMALL_MODEL)
    assert index.settle()["unindexed"] == 0
    index.add(vectors[400:500], ids=range(400, 500), metadata=drawn[400:])
    documents = dict(enumerate(drawn))
    assert_routes_agree(index, documents, filters[20:40], query, distances)

    for condition in filters[40:]:
        doomed = [row for row, fields in documents.items() if matches(fields, condition, row)]
        if len(doomed) < 100:
            assert index.call("vectors/delete", filter=condition) == {"deleted": len(doomed)}
            documents = {row: fields for row, fields in documents.items() if row not in doomed}
    assert 0 < len(documents) < 500
    assert_routes_agree(index, documents, filters[:10] + filters[40:50], query, distances)


def test_deleting_by_a_filter_that_matches_100_000_rows(server):
    index = server.create(1, metric="l2", auto_train=False)
    for start in (0, 50_005):
        rows = range(start, start + 50_005)
        items = [{"id": n, "vector": [n], "metadata": {"old": n % 10_001 > 0}} for n in rows]
        index.call("vectors", items=items)
    assert index.call("vectors/delete", filter={"old": True}) == {"deleted": 100_000}
    assert ids_of(index.search([0], k=100)) == [str(10_001 * n) for n in range(10)]
    assert index.describe()["count"] == 10
    index.drop()


def test_a_dotted_column_of_an_imported_file_is_matched(server):
    index = server.create(2)
    file = 'id,vector,acl.secret\nhidden,"[1,0]",true\nshown,"[0,1]",false\n'
    job = server.finish(ok(index.post("imports?format=csv", content=file), 202))
    assert job["state"] == "succeeded"
    public = {"acl.secret": {"$ne": True}}
    assert ids_of(index.search([1, 0], filter=public)) == ["shown"]
    assert index.call("vectors/delete", filter=public) == {"deleted": 1}
    assert ids_of(index.call("vectors/list")["items"]) == ["hidden"]


def test_a_path_chooses_the_fields_that_it_would_match(server):
    index = server.create(2)
    reached = {"a.b.c": 1, "a.b": {"c": 2}, "a": [{"b.c": 3}, {"b": {"c": 4}}]}
    index.add([[1, 0]], metadata=[reached | {"a.b": {"c": 2, "d": 5}, "a.b.cd": 6, "a.b.c.d": 7}])
    assert index.search([1, 0], include_metadata=["a.b.c"])[0]["metadata"] == reached
    counts = [index.call("vectors/count", filter={"a.b.c": n})["count"] for n in range(1, 8)]
    assert counts == [1, 1, 1, 1, 0, 0, 0]


@pytest.fixture(scope="module")
def two_rows(server):
    index = server.create(2)
    index.add([[1, 0], [0, 1]], metadata=[{"a": 1}, {"a": 2}])
    return index


def nested_negations(depth):
    return {"$not": nested_negations(depth - 1)} if depth else {"a": 1}


MISTAKES = [
    ({"a": {"$gtt": 1}}, "$gtt"),
    ({"a": {"$gt": 0, "lt": 5}}, "'lt'"),
    ({"a": {"$regex": "x"}}, "$regex"),
    ({"$nor": [{"a": 1}]}, "$nor"),
    ({"$or": []}, "$or"),
    ({"$and": {"a": 1}}, "$and"),
    ({"$and": [1]}, "must be an object"),
    ({"a": {"$in": 1}}, "$in on 'a' takes a list"),
    ({"a": {"$in": [{"$gt": 1}]}}, "not operators"),
    ({"a": {"$gt": None}}, "$gt on 'a'"),
    ({"a": {"$exists": "false"}}, "$exists"),
    ({"a": {"$all": "x"}}, "$all on 'a' takes a list"),
    ({"a": {"$all": list(range(1025))}}, "1024 conditions"),
    ({"a": {"$prefix": 1}}, "$prefix on 'a' takes a string"),
    ({"$id": {"$in": [1.5]}}, "strings or integers"),
    ({"$id": {"$gt": 5}}, "compared as text"),
    ({"a": {"$not": 1}}, "$not"),
    ({"a": {"$lt": "2024-05-01 12:00:00+00"}}, "'2024-05-01 12:00:00+00:00'"),
    ({"a": {"$gte": "2024-05-01T12:00:00-0330"}}, "'2024-05-01T12:00:00-03:30'"),
    ({"a": 10**400}, "1e308"),
    ({".".join("a" * 40): 1}, "32 steps"),
    ({"$or": [{"a": n} for n in range(1025)]}, "1024 conditions"),
    (nested_negations(40), "32 levels"),
    ("a = 1", "must be an object"),
    ([], "must be an object"),
]


@pytest.mark.parametrize("route", ["search", "vectors/count", "vectors/list", "vectors/delete"])
def test_a_mistaken_filter_is_refused(two_rows, route):
    rest = {"vector": [1, 0]} if route == "search" else {}
    for condition, cause in MISTAKES:
        assert cause in refusal(two_rows.post(route, rest | {"filter": condition}))
    assert two_rows.describe()["count"] == 2


def test_a_repeated_key_does_not_silently_widen_a_delete(two_rows):
    body = b'{"filter": {"a": {"$gt": 5}, "a": {"$lt": 9}}}'
    assert "'a' stands twice" in refusal(two_rows.post("vectors/delete", content=body))
    assert two_rows.describe()["count"] == 2


def test_an_empty_filter_matches_every_row_but_cannot_delete(two_rows):
    for empty in ({}, {"$and": [{}]}, {"$or": [{}, {"a": 1}]}, {"$not": {"$not": {}}}):
        assert two_rows.call("vectors/count", filter=empty) == {"count": 2}
        assert "empty filter" in refusal(two_rows.post("vectors/delete", {"filter": empty}))
    assert two_rows.call("vectors/delete", filter={"$not": {}}) == {"deleted": 0}
    assert two_rows.call("vectors/count", filter={"$and": [{}, {"a": 1}]}) == {"count": 1}
