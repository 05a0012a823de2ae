"""Text and sparse scores where three nodes build the segments and search the dense vectors."""

import numpy as np

from tests.support.fleet import seen_from
from tests.support.server import b64, ok
from tests.text.oracle import assert_best, bm25_scores, dot_products, random_sparse, random_text


def test_scores_are_those_of_the_whole_index(fleet):
    fleet.worker(max_segment_bytes=2**17)
    api, rng = fleet.api(max_segment_bytes=2**17), np.random.default_rng(0)
    index = api.create(32, text_fields=["text"], vectors={"terms": {"sparse": True}})
    alone, texts, vectors = seen_from(fleet.api(ray_address=""), index), {}, {}

    def upsert(numbers):
        ids = list(map(str, numbers))
        texts.update({row_id: random_text(rng) for row_id in ids})
        vectors.update({row_id: random_sparse(rng) for row_id in ids})
        rows = [
            {"id": i, "metadata": {"text": texts[i]}, "vectors": {"terms": vectors[i]}} for i in ids
        ]
        index.call("vectors", items=[row | {"vector": b64(rng.normal(size=32))} for row in rows])

    for first in range(0, 1500, 500):
        upsert(range(first, first + 520))
        deleted = list(map(str, range(first, first + 500, 7)))
        index.call("vectors/delete", ids=deleted)
        for row_id in deleted:
            del texts[row_id], vectors[row_id]
        assert api.finish(ok(index.post("compact"), 202))["state"] == "succeeded"
    upsert(range(5))
    assert index.describe()["segments"] >= 3

    words, terms = [random_text(rng, 6) for _ in range(20)], [random_sparse(rng) for _ in range(20)]
    for asked, expected in [
        ({"texts": words}, bm25_scores(texts, words)),
        ({"vectors": terms, "using": "terms"}, dot_products(vectors, terms)),
    ]:
        for result, scores in zip(
            index.call("search/batch", **asked)["results"], expected, strict=True
        ):
            hits = result["hits"]
            assert_best([hit["id"] for hit in hits], [hit["score"] for hit in hits], scores, 10)
    for options in ({"k": 50}, {"filter": {"text": {"$text": "w1"}}, "diversity": 0.5}):
        fused = {"id": "8", "text": words[0], "include_vector": True, **options}
        assert index.call("search", **fused) == alone.call("search", **fused)
