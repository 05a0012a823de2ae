"""Fills an index with one of `hard_scenes`, and checks its recall against the target."""

from contextlib import contextmanager

import numpy as np

from tests.support.embeddings import exact_distances
from tests.support.server import wait_until

TARGETS = (0.90, 0.95, 0.99)
# The most queries for each k. Recall varies less from query to query the larger k is.
QUERIES = {1: 1000, 10: 1000, 100: 300, 1000: 30}
SHORTFALL_ALLOWED = 0.01


class Check:
    """One kind of search, with its true neighbours by numpy. A row tied with the k-th is one."""

    def __init__(self, scene, kind, most_queries=1000):
        searches = scene.kinds[kind]
        total = sum(len(some.queries) for some in searches)
        self._parts = []
        for some in searches:
            counts = {
                k: -(-len(some.queries) * min(count, most_queries, total) // total)
                for k, count in QUERIES.items()
            }
            truth = {k: [] for k in counts}
            queries = some.queries[: counts[1]].astype(np.float32)
            for chunk in np.array_split(queries, 1 + len(queries) * len(scene.rows) // 10**8):
                for distances in exact_distances(scene.rows, chunk, scene.metric):
                    if some.allowed is not None:
                        distances[~some.allowed] = np.inf
                    nearest = np.sort(np.partition(distances, max(counts))[: max(counts)])
                    for k in (k for k, count in counts.items() if len(truth[k]) < count):
                        limit = nearest[k - 1] + 1e-6 * max(abs(nearest[k - 1]), 1)
                        truth[k].append(set(map(str, np.flatnonzero(distances <= limit))))
            self._parts.append((some, truth))

    def recall(self, index, k, target):
        recalls = []
        for some, truth in self._parts:
            options = {"k": k, "target_recall": target, "filter": some.filter}
            options, count = options | {"include_metadata": False}, len(truth[k])
            if some.ids is None:
                results = index.search_many(some.queries[:count], **options)
            else:
                ids = some.ids[:count].tolist()
                results = index.call("search/batch", ids=ids, **options)["results"]
            due = k if some.allowed is None else min(k, some.allowed.sum())
            for result, nearest in zip(results, truth[k], strict=True):
                recalls.append(sum(hit["id"] in nearest for hit in result["hits"]) / due)
        return float(np.mean(recalls))

    def recalls(self, index):
        return {(k, target): self.recall(index, k, target) for k in QUERIES for target in TARGETS}


def shortfalls(recalls):
    return {cell: found for cell, found in recalls.items() if found < cell[1] - SHORTFALL_ALLOWED}


@contextmanager
def filled(server, scene):
    index = server.create(scene.rows.shape[1], metric=scene.metric)
    with scene.fill(index, scene):
        yield index
    index.drop()


def after_easy_traffic(index, scene):
    """Returns once an audit has seen a thousand easy queries and little else."""
    before = index.describe()["live_recall"]
    index.search_many(scene.easy[:1000], include_metadata=False)
    wait_until(lambda: index.describe()["live_recall"] != before, 600, "the audit")
