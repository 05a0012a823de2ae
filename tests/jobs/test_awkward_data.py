"""Data on which training tends to fail, hang or give a useless model."""

import numpy as np
import pytest

from nearkin.jobs.upkeep import TRAIN_FROM_ROWS
from nearkin.quantize.options import FEWEST_ROWS
from tests.jobs.watching import answers, jobs_of
from tests.support.embeddings import exact_distances

AWKWARD = {
    "fewer rows than dimensions": lambda rows: rows[:FEWEST_ROWS],
    "nearly all duplicates": lambda rows: rows[np.r_[1:12, [0] * 1000], :16],
    "all identical": lambda rows: rows[[0] * 400, :16],
    "constant columns": lambda rows: np.pad(rows[:600, :6], ((0, 0), (5, 5)), constant_values=0.1),
    "a prime dimension": lambda rows: rows[:600, :37],
    "dimension 1": lambda rows: rows[:600, :1] + np.float32(1e-4),
}


def check_neighbours(index, rows, queries, metric):
    """By distance, since among equal rows any is as good as another."""
    tenth = np.sort(exact_distances(rows, queries, metric))[:, 9:10]
    found = [[int(hit["id"]) for hit in hits] for hits in answers(index, queries)]
    distances = np.take_along_axis(exact_distances(rows, queries, metric), np.array(found), 1)
    assert distances.shape == (len(queries), 10)
    assert (distances <= tenth + 1e-6).mean() >= 0.95


@pytest.mark.parametrize("metric", ["cosine", "l2", "dot"])
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_rows_give_a_working_model(sqlite_server, embeddings, kind, metric):
    rows = AWKWARD[kind](embeddings.rows)
    index = sqlite_server.create(rows.shape[1], metric=metric, auto_train=False)
    index.add(rows)
    index.train()
    assert index.describe()["unindexed"] == 0
    queries = AWKWARD[kind](embeddings.rows[::-1])[:200]
    check_neighbours(index, rows, queries, metric)
    for hits in answers(index, queries[:5], rerank=0):
        assert np.isfinite([hit["distance"] for hit in hits]).sum() == 10


def test_a_model_of_identical_samples_still_finds_other_rows(sqlite_server, rows, queries):
    index = sqlite_server.create(24, metric="l2", auto_train=False)
    index.add_samples(rows[[0] * 400])
    index.train()
    index.add(rows[:600])
    assert index.settle()["unindexed"] == 0
    check_neighbours(index, rows[:600], queries, "l2")


def test_fifty_rows_are_refused_and_still_searched(server, rows, queries):
    index = server.create(24)
    index.add(rows[:50])
    response = index.post("train", {})
    assert response.status_code == 422
    assert f"at least {FEWEST_ROWS} vectors and there are 50" in response.json()["error"]["message"]
    assert jobs_of(index, kind="train") == []
    check_neighbours(index, rows[:50], queries, "cosine")


def test_upkeep_goes_on_when_too_few_rows_are_left_to_train_on(server, embeddings):
    rows = np.concatenate(np.hsplit(embeddings.rows[:, :48], 6))[:TRAIN_FROM_ROWS]
    index = server.create(8)
    index.add(rows)
    index.train(quantizer="pq", bits=4)
    full = index.settle()
    index.call("vectors/delete", ids=list(range(20, len(rows))))
    left = index.settle()
    assert (left["count"], left["unindexed"]) == (20, 0)
    assert left["bytes"] < full["bytes"] / 20
    assert {job["state"] for job in jobs_of(index)} == {"succeeded"}
    assert index.post("train", {}).status_code == 422
    check_neighbours(index, rows[:20], embeddings.queries[:100, :8], "cosine")
