"""The recall target is a floor, on an index whose user only created it and added rows."""

import numpy as np
import pytest

from tests.recall.filling import add_at_once
from tests.support.embeddings import exact_neighbours
from tests.support.server import Server, b64, ok


@pytest.fixture(scope="module")
def index(tmp_path_factory, embeddings):
    """With no audit, so that the queries that measure recall teach the service nothing."""
    with Server(tmp_path_factory.mktemp("recall") / "data", audit_queries=False) as server:
        index = server.create(384)
        add_at_once(index, embeddings.rows, metadata=[{"topic": int(t)} for t in embeddings.topics])
        assert index.settle()["unindexed"] == 0
        yield index


@pytest.fixture(scope="module")
def truth(embeddings):
    return exact_neighbours(embeddings.rows, embeddings.queries, "cosine", 100)


def explanations(index, queries, **options):
    return [result["explain"] for result in index.search_many(queries, explain=True, **options)]


def rows_scanned(index, queries, **options):
    return np.mean([plan["rows_scanned"] for plan in explanations(index, queries, **options)])


@pytest.mark.parametrize("target", [0.9, 0.95, 0.99])
def test_recall_at_ten_is_just_above_the_target(index, embeddings, truth, target):
    [plan] = explanations(index, embeddings.queries[:1], target_recall=target)
    assert plan["plan"] == "index"
    assert target <= index.recall(embeddings.queries, truth, target_recall=target) <= target + 0.04


@pytest.mark.parametrize("k", [1, 3, 30, 100])
@pytest.mark.parametrize("target", [0.9, 0.95, 0.99])
def test_the_floor_holds_for_other_k(index, embeddings, truth, k, target):
    assert index.recall(embeddings.queries, truth, k, target_recall=target) >= target - 0.01


def test_the_floor_holds_where_rows_come_in_families(start_server, embeddings):
    """A stored row's nearest are then its relatives, and a new query has none."""
    rng = np.random.default_rng(0)
    rows, queries = (
        (vectors + 0.035 * rng.standard_normal(vectors.shape)).astype(np.float32)
        for vectors in (embeddings.rows[:1200].repeat(10, axis=0), embeddings.queries)
    )
    index = start_server(audit_queries=False).create(384)
    add_at_once(index, rows)
    assert index.settle()["unindexed"] == 0
    assert explanations(index, queries[:1])[0]["plan"] == "index"
    assert index.recall(queries, exact_neighbours(rows, queries, "cosine")) >= 0.95


@pytest.mark.parametrize("topics", [range(30), range(29, 45), [5], [2], [43]])
def test_the_floor_holds_under_filters(index, embeddings, topics):
    kept = np.flatnonzero(np.isin(embeddings.topics, topics))
    truth = kept[exact_neighbours(embeddings.rows[kept], embeddings.queries, "cosine")]
    condition = {"topic": {"$in": list(topics)}}
    assert index.recall(embeddings.queries, truth, filter=condition) >= 0.95


def test_the_floor_holds_when_a_filter_excludes_the_neighbourhood(index, embeddings):
    """Animals as queries, among everything but animals."""
    queries = embeddings.rows[embeddings.topics == 5]
    kept = np.flatnonzero(embeddings.topics != 5)
    truth = kept[exact_neighbours(embeddings.rows[kept], queries, "cosine")]
    condition = {"topic": {"$ne": 5}}
    assert explanations(index, queries[:1], filter=condition)[0]["plan"] == "index"
    assert index.recall(queries, truth, filter=condition) >= 0.95


def test_few_matching_rows_are_scored_exactly(index, embeddings):
    [plan] = explanations(index, embeddings.queries[:1], filter={"topic": 43})
    matching = (embeddings.topics == 43).sum()
    assert (plan["plan"], plan["rows_scored_exactly"], plan["rows_scanned"]) == (
        "exact",
        matching,
        0,
    )


def test_a_target_of_one_is_exact(index, embeddings, truth):
    assert explanations(index, embeddings.queries[:1], target_recall=1)[0]["plan"] == "exact"
    assert index.recall(embeddings.queries[:100], truth[:100], target_recall=1) == 1


def test_the_index_target_sets_the_default_effort(index, embeddings):
    queries = embeddings.queries[:100]
    usual, higher = rows_scanned(index, queries), rows_scanned(index, queries, target_recall=0.99)
    assert usual < higher
    try:
        described = ok(index.server.http.patch(index.path, json={"target_recall": 0.99}))
        assert described["model"]["recall"] >= 0.99
        assert rows_scanned(index, queries) == higher
    finally:
        ok(index.server.http.patch(index.path, json={"target_recall": 0.95}))


def test_nprobe_and_rerank_set_the_effort_by_hand(index, embeddings):
    queries = embeddings.queries[:20]
    plans = explanations(index, queries, nprobe=7, rerank=50)
    assert {plan["lists_probed"] for plan in plans} == {7}
    assert all(50 <= plan["rows_reranked"] <= 52 for plan in plans)  # ties are all reranked
    assert {len(r["hits"]) for r in index.search_many(queries, nprobe=1, k=2000)} == {2000}


def test_recall_is_measured_on_request(index, embeddings, truth):
    queries = [b64(query) for query in embeddings.queries]
    for options in ({}, {"nprobe": 2}, {"k": 1}):
        measured = index.call("recall", queries=queries, **options)
        assert measured["queries"] == 1000
        expected = index.recall(embeddings.queries, truth, **options)
        assert measured["recall"] == pytest.approx(expected, abs=1e-3)


def test_a_stored_row_does_not_count_itself_as_a_hit(index):
    """Counting itself, every row would find its one nearest neighbour in its own list."""
    assert index.call("recall", k=1, nprobe=1)["recall"] < 0.9
    assert index.call("recall", filter={"topic": {"$lt": 20}})["recall"] >= 0.94
    assert "no row matches" in index.post("recall", {"filter": {"misspelt": 1}}).text


def test_with_the_audit_off_no_query_is_kept(index, embeddings):
    index.search_many(embeddings.words)
    assert index.settle()["live_recall"] is None


@pytest.mark.parametrize("target", [0.9, 0.95])
def test_the_floor_holds_for_groups_and_for_later_pages(index, embeddings, truth, target):
    queries = embeddings.queries[:300]
    for k, size in (10, 1), (4, 3):
        asked = {"k": k, "group_by": "topic", "group_size": size, "include_metadata": False}
        found, exact = (
            {(n, hit["id"]) for n, result in enumerate(results) for hit in result["hits"]}
            for results in (
                index.search_many(queries, target_recall=target, **asked),
                index.search_many(queries, exact=True, **asked),
            )
        )
        assert len(found & exact) >= target * len(exact) > 2500

    before, found = index.search_many(queries, k=30, exact=True, include_metadata=False), 0
    for query, result, nearest in zip(queries, before, truth, strict=False):
        hits = index.search(query, after=result["hits"][-1], target_recall=target)
        found += np.isin([int(hit["id"]) for hit in hits], nearest[30:40]).sum()
    assert found >= target * 10 * len(queries)
