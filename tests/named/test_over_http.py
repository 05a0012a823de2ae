"""Named dense vectors through the routes: their upkeep, their recall, fusion and bad input."""

import numpy as np
import pytest

from nearkin import Client
from tests.support.server import ok

VECTORS = {
    "image": {"dimension": 2, "metric": "l2"},
    "title": {"dimension": 3},
    "terms": {"sparse": True},
}
ITEMS = [
    {"id": "a", "vectors": {"image": [0, 0], "title": [1, 0, 0]}, "metadata": {"text": "red"}},
    {"id": "b", "vectors": {"image": [3, 4], "title": None}, "metadata": {"text": "green"}},
    {"id": "c", "vectors": {"title": [0, 1, 0]}, "metadata": {"text": "green"}},
    {"id": "d"},
]


@pytest.fixture(scope="module")
def post(server):
    asked = {"name": "named", "vectors": VECTORS, "text_fields": ["text"]}
    ok(server.http.post("/v1/indexes", json=asked), 201)
    ok(server.http.post("/v1/indexes/named/vectors", json={"items": ITEMS}))
    yield lambda route, **body: server.http.post(f"/v1/indexes/named/{route}", json=body)
    server.http.delete("/v1/indexes/named")


def test_each_is_searched_alone_or_fused(post):
    def ids(**asked):
        return "".join(hit["id"] for hit in ok(post("search", **asked))["hits"])

    hits = ok(post("search", vector=[3, 4], using="image", include_vector=True))["hits"]
    assert [(hit["id"], hit["distance"]) for hit in hits] == [("b", 0), ("a", 5)]
    assert [hit["vectors"] for hit in hits] == [{"image": [3, 4]}, ITEMS[0]["vectors"]]
    assert ids(id="c", using="title") == "ca"
    assert ids(id="c", using="title", after={"id": "c", "distance": 0}) == "a"
    assert ids(vector=[0, 0], using="image", group_by="text", diversity=0.5) == "ab"
    assert ids(vector=[0, 0], using="image", text="green") == "bac"
    image, title = {"vector": [3, 4], "using": "image"}, {"vector": [0, 1, 0], "using": "title"}
    assert ids(queries=[image, title | {"weight": 2}], explain=True) == "cba"
    assert sorted(ids(queries=[image, title], diversity=0.5)) == list("abc")
    batch = ok(post("search/batch", vectors=[[3, 4], [0, 0]], using="image", k=1))["results"]
    assert [result["hits"][0]["id"] for result in batch] == ["b", "a"]


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        (
            "vectors",
            {"items": [{"id": 1}, {"id": 2, "vectors": {"image": [1]}}]},
            "items[1].vectors.image has 1 values, but the vector 'image' has dimension 2",
        ),
        ("vectors", {"items": [{"id": 1, "vectors": {"title": [0, 0, 0]}}]}, "zero vector"),
        ("vectors", {"items": [{"id": 1, "vectors": {"image": {"indices": []}}}]}, "not dense"),
        ("search", {"vector": [1, 0]}, "'image' and 'title'"),
        ("search", {"vector": [1, 0], "using": "title"}, "dimension 3"),
        ("search", {"vector": [1, 0], "using": "photo"}, "not one of this index's vectors"),
        ("search", {"text": "red", "using": "image"}, "send a dense vector"),
        ("search", {"id": "c", "using": "image"}, "and a vector 'image'"),
        ("search", {"queries": [{"vector": [1], "using": "image"}]}, "queries[0].vector has 1"),
        ("recall", {"using": "terms"}, "sparse"),
        ("train", {"using": "photo"}, "not one of this index's vectors"),
        ("samples", {"vectors": [[1, 2, 3]], "using": "image"}, "dimension 2"),
    ],
)
def test_bad_requests(post, route, body, cause):
    answer = post(route, **body)
    assert answer.is_client_error
    assert cause in answer.text
    assert ok(post("vectors/count")) == {"count": 4}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"vectors": {"a": {}}}, "either a dimension"),
        ({"vectors": {"a": {"dimension": 10**6}}}, "vectors.a.dimension is 1000000, over"),
        ({"vectors": {"a": {"dimension": 2, "idf": True}}}, "has no idf"),
        ({"vectors": {"a": {"sparse": True, "metric": "l2"}}}, "has no metric"),
        ({"vectors": {"a": {"dimension": 2}}, "keep_vectors": "none"}, "must keep its vectors"),
        ({"name": "named", "vectors": VECTORS | {"title": {"dimension": 4}}}, "exists with"),
    ],
)
def test_bad_settings(post, server, settings, cause):
    answer = server.http.post("/v1/indexes", json={"name": "bad", "exist_ok": True} | settings)
    assert answer.is_client_error
    assert cause in answer.text


def test_each_trains_itself_and_meets_its_own_target(server, embeddings):
    rows, queries = embeddings.rows[:8000], embeddings.queries[:300]
    width = rows.shape[1]
    vectors = {"most": {"dimension": width, "target_recall": 0.98}, "few": {"dimension": width}}
    # One batch for each upsert, or a pause between two would start the training on fewer rows.
    with Client(server.url, batch_bytes=2**25) as client:
        index = client.create_index("upkeep", vectors=vectors)
        named = [{"most" if number % 4 else "few": row} for number, row in enumerate(rows)]
        for tenant, part in enumerate([slice(0, 3000), slice(3000, None)]):
            index.upsert(range(8000)[part], named=named[part], namespace=tenant)
        found = index.settle().vectors
        assert (found["most"]["count"], found["most"]["unindexed"]) == (6000, 0)
        assert (found["few"]["unindexed"], found["few"]["model"]) == (2000, None)
        assert [job.using for job in client.jobs(index="upkeep", kind="train")] == ["most"]
        for tenant in (0, 1):
            assert index.recall(queries, using="most", namespace=tenant).recall >= 0.98
            by_codes = index.search_many(queries, using="most", namespace=tenant, nprobe=10**4)
            assert all(int(row_id) % 4 for hits in by_codes for row_id in hits.ids)
            assert np.all([len(hits) == 10 for hits in by_codes])
        found = index.settle().vectors
        assert found["most"]["live_recall"]["recall"] >= 0.97
        assert found["few"]["live_recall"] is None
        client.delete_index("upkeep")
