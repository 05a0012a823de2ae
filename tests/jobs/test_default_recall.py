"""`{}` is enough to train well."""

import numpy as np
import pytest

from tests.jobs.watching import indexed_recall


def recall_with_defaults(server, rows, queries, metric):
    index = server.create(rows.shape[1], metric=metric, auto_train=False)
    index.add(rows)
    index.train()
    assert index.describe()["unindexed"] == 0
    work = [result["explain"] for result in index.search_many(queries, explain=True)]
    assert np.mean([query["rows_reranked"] for query in work]) < len(rows) / 20
    recall = indexed_recall(index, rows, queries, metric)
    index.drop()
    return recall


@pytest.mark.parametrize("metric", ["cosine", "l2", "dot"])
def test_under_each_metric(sqlite_server, embeddings, metric):
    # At unit length the three metrics would rank alike.
    lengths = np.random.default_rng(0).uniform(0.8, 1.25, (4000, 1)).astype(np.float32)
    rows = embeddings.rows[:4000] * lengths
    assert recall_with_defaults(sqlite_server, rows, embeddings.queries, metric) >= 0.95


@pytest.mark.parametrize("dimension", [1536, 3072])
def test_at_the_dimensions_of_large_models(sqlite_server, embeddings, dimension):
    rng = np.random.default_rng(0)

    def joined(vectors, count):
        parts = [rng.permutation(len(vectors))[:count] for _ in range(dimension // 384)]
        return np.hstack([vectors[part] for part in parts])

    rows, queries = joined(embeddings.rows, 2500), joined(embeddings.queries, 500)
    assert recall_with_defaults(sqlite_server, rows, queries, "cosine") >= 0.95
