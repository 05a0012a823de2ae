"""Recall stays at its target while the rows change."""

import numpy as np
import pytest

from tests.recall.filling import add_at_once
from tests.support.embeddings import exact_distances, exact_neighbours
from tests.support.server import ok


def trainings(index):
    return len(ok(index.server.http.get("/v1/jobs", params={"kind": "train"}))["jobs"])


def test_rows_that_drift_bring_a_new_model(start_server, embeddings):
    index = start_server(audit_queries=False).create(384)
    first, second = np.array_split(np.argsort(embeddings.topics, kind="stable"), 2)
    add_at_once(index, embeddings.rows[first], first)
    index.settle()
    add_at_once(index, embeddings.rows[first], first)
    index.settle()
    assert trainings(index) == 1

    add_at_once(index, embeddings.rows[second], second)
    index.settle()
    assert trainings(index) == 2
    truth = exact_neighbours(embeddings.rows, embeddings.queries, "cosine")
    assert index.recall(embeddings.queries, truth) >= 0.95


def test_the_floor_holds_as_a_model_trained_on_samples_fills_up(start_server, embeddings):
    index = start_server(audit_queries=False).create(384, auto_train=False)
    index.add_samples(embeddings.rows[:2000])
    index.train()
    for start, stop in ((0, 500), (500, 11_000)):
        add_at_once(index, embeddings.rows[start:stop], range(start, stop))
        assert index.settle()["unindexed"] == 0
        truth = exact_neighbours(embeddings.rows[:stop], embeddings.queries, "cosine")
        assert index.recall(embeddings.queries, truth) >= 0.95
    assert index.describe()["model"]["recall_queries"] > 1000


@pytest.mark.parametrize(("copies", "noise"), [(2, 0), (12, 0.01)])
def test_copies_of_a_row_do_not_flatter_the_calibration(start_server, embeddings, copies, noise):
    rows = np.repeat(embeddings.rows[: 6000 // copies, :48], copies, axis=0)
    rows += noise * np.random.default_rng(0).standard_normal(rows.shape) * rows.std()
    queries = embeddings.queries[:, :48]
    index = start_server(audit_queries=False).create(48)
    add_at_once(index, rows)
    index.settle()
    for k in (1, 10):
        kth = np.sort(exact_distances(rows, queries, "cosine"))[:, k - 1]
        results = index.search_many(queries, k=k, explain=True)
        assert results[0]["explain"]["plan"] == "index"
        found = np.array([[hit["distance"] for hit in result["hits"]] for result in results])
        assert (found <= kth[:, None] + 1e-6).mean() >= 0.95
    assert index.call("recall", k=1, nprobe=1)["recall"] < 0.9


def test_a_few_rows_unlike_the_samples_still_get_the_floor(start_server, embeddings):
    rows, is_sample = embeddings.rows[:, :48], np.isin(embeddings.topics, [6, 18])
    others = rows[~is_sample][:1900]
    index = start_server(audit_queries=False).create(48)
    index.add_samples(rows[is_sample])
    index.train()
    index.add(others)
    assert index.settle()["model"]["recall_rows"] == 1900
    queries = embeddings.queries[:, :48]
    assert index.recall(queries, exact_neighbours(others, queries, "cosine")) >= 0.95
