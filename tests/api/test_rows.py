"""Adding, fetching, updating and deleting rows."""

import numpy as np
import pytest

from tests.api.helpers import ids_of, refusal
from tests.support.server import b64


@pytest.fixture
def index(server):
    return server.create(2)


def fetch(index, *ids, **options):
    return index.call("vectors/fetch", ids=ids, **options)["items"]


def test_fetch_returns_rows_as_they_were_sent_in_the_order_asked(index):
    metadata = {"text": "naïve \0 😀", "n": 2**64 + 1, "x": 0.1, "none": None, "in": [{"a": []}]}
    items = [
        {"id": "a", "vector": [3, 4], "metadata": metadata},
        {"id": "b", "vector": b64([0, 9])},
    ]
    assert index.call("vectors", items=items) == {"upserted": 2}
    assert fetch(index, "b", "unknown", "a", "b") == [
        {"id": "b", "vector": [0, 9], "metadata": {}},
        items[0],
    ]
    assert fetch(index, "a", include_vector=False, include_metadata=False) == [{"id": "a"}]


def test_the_last_row_with_an_id_replaces_the_others(index):
    index.add([[1, 0]], ids=["7"], metadata=[{"old": True}])
    items = [{"id": "7", "vector": [1, 1], "metadata": {"n": 1}}, {"id": 7, "vector": [0, 1]}]
    assert index.call("vectors", items=items) == {"upserted": 1}
    assert fetch(index, 7) == [{"id": "7", "vector": [0, 1], "metadata": {}}]
    assert index.search([0, 1]) == [{"id": "7", "distance": 0, "metadata": {}}]


def test_ids_that_look_alike_stay_apart(index):
    ids = [2**53, 2**53 + 1, 2**64, 2**64 + 1, 10**100, -1, 1, "01", "a", "A", "a ", "a\0"]
    ids += ["é", "e\u0301", "😀", 'a"/\\', "x" * 512]
    index.call("vectors", items=[{"id": row_id, "vector": [1, 0]} for row_id in ids])
    assert ids_of(fetch(index, *ids)) == list(map(str, ids))
    assert index.call("vectors/delete", ids=[2**53 + 1]) == {"deleted": 1}
    assert ids_of(fetch(index, 2**53, 2**53 + 1)) == [str(2**53)]


def test_a_bad_id_or_metadata_refuses_the_whole_batch(index):
    deep = {}
    for _ in range(40):
        deep = {"a": deep}
    mistakes = [("id", bad) for bad in ("", "x" * 513, "é" * 257, 1.5, True, None, [1])]
    mistakes += [("metadata", bad) for bad in ([], "a", deep, {"a": 10**400}, {"a": "x" * 2**20})]
    for field, bad in mistakes:
        items = [{"id": "good", "vector": [1, 0]}, {"id": "bad", "vector": [1, 0], field: bad}]
        assert f"items[1].{field}" in refusal(index.post("vectors", {"items": items}))
    assert index.call("vectors/count") == {"count": 0}


def test_update_is_a_merge_patch_that_keeps_the_vector(index):
    index.add([[3, 4]], metadata=[{"keep": 1, "drop": 2, "in": {"a": 1, "b": 2}, "list": [1, 2]}])
    patches = [
        {"id": 0, "metadata": {"drop": None, "in": {"a": None, "c": 3}, "list": [None]}},
        {"id": "unknown", "metadata": {"a": 1}},
        {"id": "0", "metadata": {"new": {"a": 1, "b": None}}},
    ]
    assert index.call("vectors/update", items=patches) == {"updated": 1}
    merged = {"keep": 1, "in": {"b": 2, "c": 3}, "list": [None], "new": {"a": 1}}
    assert fetch(index, 0, "unknown") == [{"id": "0", "vector": [3, 4], "metadata": merged}]
    assert index.call("vectors/count", filter={"in.c": 3}) == {"count": 1}
    assert index.call("vectors/count", filter={"drop": 2}) == {"count": 0}


def test_an_update_that_outgrows_the_limit_changes_no_row(index):
    half = "x" * 600_000
    index.add([[1, 0], [0, 1]], metadata=[{}, {"a": half}])
    patches = [{"id": row, "metadata": {"b": half}} for row in (0, 1)]
    assert "items[1].metadata" in refusal(index.post("vectors/update", {"items": patches}))
    assert index.call("vectors/count", filter={"b": {"$exists": True}}) == {"count": 0}


def test_delete_counts_real_removals(index):
    index.add([[1, 0], [0, 1], [1, 1]])
    assert index.call("vectors/delete", ids=[]) == {"deleted": 0}
    assert index.call("vectors/delete", ids=[0, "0", "unknown"]) == {"deleted": 1}
    assert index.call("vectors/delete", ids=[0]) == {"deleted": 0}
    for unclear in ({}, {"ids": None, "filter": None}, {"ids": [], "filter": {"a": None}}):
        assert "either ids or filter" in refusal(index.post("vectors/delete", unclear))
    assert ids_of(index.search([0, 1])) == ["1", "2"]


def test_float16_rows_are_marked_approximate(server, rows):
    index = server.create(16, keep_vectors="float16")
    index.add(rows[:3])
    expected = {"vector": rows[1].astype(np.float16).tolist(), "approximate": True}
    assert expected.items() <= fetch(index, 1)[0].items()
    assert expected.items() <= index.search(rows[1], include_vector=True)[0].items()


def test_vectors_come_back_as_base64_on_request(index):
    index.add([[3, 0.1]])
    assert fetch(index, 0, include_vector="base64")[0]["vector"] == b64([3, 0.1])
    assert index.search([1, 0], include_vector="base64")[0]["vector"] == b64([3, 0.1])
    assert "include_vector" in refusal(index.post("vectors/list", {"include_vector": "hex"}))
