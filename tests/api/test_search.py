import numpy as np
import pytest

from tests.api.helpers import SMALL_MODEL, ids_of, refusal
from tests.support.embeddings import exact_distances
from tests.support.server import b64


def assert_true_distances(results, truth, are_nearest):
    for result, true in zip(results, truth, strict=True):
        found = [hit["distance"] for hit in result["hits"]]
        assert len(found) == 10
        assert found == sorted(found)
        assert found == pytest.approx(true[list(map(int, ids_of(result["hits"])))], abs=1e-5)
        if are_nearest:
            assert found == pytest.approx(np.sort(true)[:10], abs=1e-5)


@pytest.mark.parametrize(("metric", "offset"), [("cosine", 0), ("dot", 0), ("l2", 0), ("l2", 1e4)])
def test_distances_agree_with_float64_before_and_after_training(server, embeddings, metric, offset):
    lengths = np.linspace(0.5, 2, 400, dtype=np.float32)[:, None]
    rows, queries = (
        embeddings.rows[:400, :64] * lengths + offset,
        2 * embeddings.queries[:20, :64] + offset,
    )
    index, truth = server.create(64, metric=metric), exact_distances(rows, queries, metric)
    index.add(rows)
    assert_true_distances(index.search_many(queries), truth, are_nearest=True)

    index.train(**SMALL_MODEL | {"subquantizers": 32})
    assert index.settle()["unindexed"] == 0
    assert_true_distances(index.search_many(queries, exact=True), truth, are_nearest=True)
    assert_true_distances(index.search_many(queries, nprobe=8, rerank=400), truth, are_nearest=True)
    assert_true_distances(index.search_many(queries), truth, are_nearest=False)
    estimates = index.search_many(queries, nprobe=8, rerank=0)
    errors = [
        abs(hit["distance"] - true[int(hit["id"])])
        for result, true in zip(estimates, truth, strict=True)
        for hit in result["hits"]
    ]
    assert 1e-5 < np.mean(errors) < 0.15 * np.ptp(truth)


@pytest.mark.parametrize("metric", ["cosine", "l2", "dot"])
def test_the_longest_vectors_allowed_have_true_distances(server, metric):
    index, rows = server.create(2, metric=metric), np.array([[9e15, 0], [0, 1], [-9e15, 1e15]])
    index.add(rows)
    truth = np.sort(exact_distances(rows, rows[:1], metric)[0])
    found = [hit["distance"] for hit in index.search(rows[0])]
    assert found == pytest.approx(truth, rel=1e-5, abs=1e-6)


def test_every_way_to_ask_gives_the_same_hits(shared_indexes, rows):
    for index in shared_indexes:
        hits = index.search(rows[5], exact=True)
        assert hits[0] == {"id": "5", "distance": pytest.approx(0, abs=1e-6), "metadata": {"n": 5}}
        assert index.call("search", vector=rows[5].tolist(), exact=True) == {"hits": hits}
        assert index.call("search", id=5, exact=True) == {"hits": hits}
        for batch in ({"vectors": [b64(rows[9]), rows[5].tolist()]}, {"ids": [9, "5"]}):
            first, second = index.call("search/batch", exact=True, **batch)["results"]
            assert (first["hits"][0]["id"], second["hits"]) == ("9", hits)


def test_a_query_is_one_vector_or_one_stored_id(exact_index, rows):
    assert "'nobody'" in refusal(exact_index.post("search", {"id": "nobody"}), 404)
    assert "'nobody'" in refusal(exact_index.post("search/batch", {"ids": [1, "nobody"]}), 404)
    for route, both in {
        "search": {"id": 1, "vector": b64(rows[1])},
        "search/batch": {"ids": [1], "vectors": []},
    }.items():
        assert "either" in refusal(exact_index.post(route, both))
        assert "either" in refusal(exact_index.post(route, {}))


def test_a_search_returns_k_hits_or_all_that_match_however_far(shared_indexes, rows):
    far = exact_distances(rows, rows[:1], "cosine")[0].argsort()[-3:].tolist()
    for index in shared_indexes:
        for effort in ({}, {"nprobe": 1}, {"nprobe": 1, "rerank": 0}, {"rerank": 1}):
            assert len(set(ids_of(index.search(rows[0], k=300, **effort)))) == 300
            assert len(index.search(rows[0], k=10_000, **effort)) == 600
            few = index.search(rows[0], filter={"n": {"$in": far}}, **effort)
            assert set(ids_of(few)) == set(map(str, far))
            if effort.get("rerank") != 0:
                assert ids_of(few) == list(map(str, far))
            assert index.search(rows[0], filter={"n": {"$in": []}}, **effort) == []


def test_ties_are_ordered_by_id(server, rows):
    index, twins = server.create(16), [f"twin-{n}" for n in range(60)]
    index.add(rows[1:301])
    index.add([rows[0]] * 30, ids=twins[:29:-1])
    assert ids_of(index.search(rows[0])) == sorted(twins[30:])[:10]
    index.train(**SMALL_MODEL)
    index.settle()
    for effort in ({}, {"exact": True}, {"nprobe": 8, "rerank": 10}, {"nprobe": 8, "rerank": 0}):
        assert ids_of(index.search(rows[0], **effort)) == sorted(twins[30:])[:10], effort
    index.add([rows[0]] * 30, ids=twins[29::-1])
    assert ids_of(index.search(rows[0], k=40)) == sorted(twins)[:40]


def test_max_distance_keeps_the_hits_up_to_it(shared_indexes, rows):
    for index in shared_indexes:
        hits = index.search(rows[0], exact=True, include_vector=True)
        assert [hit["vector"] for hit in hits] == [rows[int(n)].tolist() for n in ids_of(hits)]
        limit = hits[3]["distance"]
        cut = index.search(rows[0], exact=True, include_vector=True, max_distance=limit)
        assert cut == hits[:4]
        assert index.search(rows[0], max_distance=-1) == []


def test_include_metadata_chooses_fields(server):
    index, parts = server.create(2), [{"page": 1, "text": "a"}, {"page": 2}]
    index.add([[1, 0]], metadata=[{"title": "t", "by": {"name": "n", "age": 3}, "parts": parts}])
    assert index.search([1, 0], include_metadata=False) == [{"id": "0", "distance": 0}]
    for paths, expected in [
        ([], {}),
        (["title", "absent", "title.x"], {"title": "t"}),
        (["by.name", "parts.page"], {"by": {"name": "n"}, "parts": [{"page": 1}, {"page": 2}]}),
    ]:
        assert index.search([1, 0], include_metadata=paths)[0]["metadata"] == expected
        assert (
            index.call("vectors/list", include_metadata=paths)["items"][0]["metadata"] == expected
        )


def test_explain_tells_the_work_that_was_done(exact_index, trained_index):
    exact = exact_index.call("search", id=0, explain=True, filter={"n": {"$lt": 50}})["explain"]
    expected = {"plan": "exact", "rows_matching": 50, "rows_scored_exactly": 50, "rows_scanned": 0}
    assert expected.items() <= exact.items()
    probed = trained_index.call("search", id=0, explain=True, nprobe=2, rerank=20)["explain"]
    assert {"plan": "index", "lists_probed": 2, "rows_reranked": 20}.items() <= probed.items()
    assert 20 <= probed["rows_scanned"] < 600


def test_options_out_of_range_are_refused_by_name(shared_indexes):
    mistakes = [("k", bad) for bad in (0, -1, 1.5, "10", True, 10**30)]
    mistakes += [("nprobe", 0), ("rerank", -1), ("rerank", 10**30), ("target_recall", 95)]
    mistakes += [("exact", "yes"), ("max_distance", "1"), ("include_metadata", ["a"] * 300)]
    for index in shared_indexes:
        for option, bad in mistakes:
            message = refusal(index.post("search", {"id": 0, option: bad}))
            assert f"`{option}`" in message or message.startswith(option)
        assert "limit of 10000" in refusal(index.post("search", {"id": 0, "k": 10**9}))
        too_many = {"ids": [0] * 101, "k": 10_000}
        assert "limit of 1000000" in refusal(index.post("search/batch", too_many))
        assert len(index.call("search", id=0, nprobe=10**30, rerank=10**6)["hits"]) == 10


def test_large_metadata_comes_back_whole_also_once_the_search_is_planned(server):
    index, documents = server.create(1, metric="l2"), [{"text": c * 600_000} for c in "abc"]
    index.add([[0], [1], [2]], metadata=documents)
    for _ in range(2):
        assert [hit["metadata"] for hit in index.search([0], max_distance=1)] == documents[:2]
    index.drop()
