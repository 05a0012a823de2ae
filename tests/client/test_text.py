"""Text, sparse and fused searches, from each kind of client."""

import numpy as np
import pytest

from nearkin.client import Invalid

TERMS = {"indices": np.array([7, 3]), "values": np.float32([0.5, 2])}


def test_words_and_sparse_vectors_beside_dense_ones(client, name):
    index = client.create_index(name, 2, vectors={"terms": {"sparse": True}})
    texts = [{"text": "red apples"}, {"text": "green apple"}, None]
    index.upsert(["a", "b", "c"], np.eye(3, 2) + 0.1, texts, named=[None, {"terms": TERMS}, {}])
    index.configure(text_fields=["text"], language="english")
    assert index.settle().text_fields == index.schema().text_fields == ["text"]

    hits = index.search(text="green apples")
    assert hits.ids == ["b", "a"]
    assert hits.scores == pytest.approx(np.log([2 * 1.2, 1.2]) / 2.5)
    assert hits[0].distance is None
    assert index.search(text="green apples", after=hits[0]).ids == ["a"]
    assert index.search(TERMS, using="terms").scores.tolist() == [4.25]
    assert index.fetch(["b"])[0].vectors == {"terms": {"indices": [3, 7], "values": [2, 0.5]}}

    fused = index.search([1, 0], text="green")
    assert fused.ids == ["b", "a", "c"]
    assert index.search(queries=[{"vector": np.float32([1, 0])}, {"text": "green"}]) == fused
    assert index.search_many([[0, 1], [1, 0]], texts=["red", "green"])[1] == fused
    assert [hits.ids for hits in index.search_many(texts=["red", "blue"])] == [["a"], []]
    assert index.search_many([TERMS], using="terms")[0].ids == ["b"]
    with pytest.raises(Invalid, match="using"):
        index.search(TERMS)
    with pytest.raises(Invalid, match=r"items\[0\].vector is missing"):
        index.upsert(["d"], metadata=[{"text": "no vector"}])


def test_an_index_with_no_dense_vectors(connect, name):
    client = connect(batch_bytes=200)
    index = client.create_index(name, text_fields=["text"], vectors={"terms": {"sparse": True}})
    texts = [{"text": f"row n{number}"} for number in range(10)]
    assert index.upsert(range(10), metadata=texts) == 10
    assert index.describe().dimension is None
    [hit] = index.search(text="n7", include_vector=True)
    assert (hit.id, hit.vector) == ("7", None)
    repeated = {"terms": {"indices": [1, 1], "values": [1, 1]}}
    with pytest.raises(Invalid, match=r"items\[9\].vectors.terms has the index 1 repeated"):
        index.upsert(range(10), named=[{"terms": TERMS}] * 9 + [repeated])


def test_a_bad_text_beside_a_vector_is_named_by_the_callers_row(connect, name):
    index = connect(batch_bytes=1).create_index(name, 2, text_fields=["text"])
    with pytest.raises(Invalid, match=r"texts\[2\]"):
        index.search_many([[1, 0]] * 3, texts=["a", "b", 7])
