"""Measures a search's recall against exact search, on request."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from nearkin.arrays import Floats, Integers
from nearkin.cores import map_chunks
from nearkin.errors import Invalid
from nearkin.indexes.reading import count_rows, describe_vector
from nearkin.search.answers import Answers, Searcher
from nearkin.search.ground_truth import (
    MOST_COPIES,
    draw_stored_queries,
    recalls_of,
    standard_error,
    true_neighbours,
)
from nearkin.search.plan import SearchOptions, plan_search
from nearkin.search.snapshot import Snapshot


class Recall(Struct):
    recall: float
    standard_error: float
    queries: int
    k: int


class _Stoppable(NamedTuple):
    searcher: Searcher
    before_chunk: Callable[[], None]

    def search(self, queries: Floats, left_out: Integers | None = None) -> Answers:
        self.before_chunk()
        return self.searcher.search(queries, left_out)


def measure_recall(
    snapshot: Snapshot,
    options: SearchOptions,
    queries: Floats | None,
    most_queries: int,
    before_chunk: Callable[[], None],
) -> Recall:
    """With no queries, uses stored rows that the model never saw, each searched without itself.

    `before_chunk` may raise, to stop the work.
    """

    def searcher(options: SearchOptions) -> Searcher:
        return _Stoppable(plan_search(snapshot, options).searcher, before_chunk)

    if snapshot.index.keep_vectors == "none" and snapshot.model:
        raise Invalid(
            "recall is measured against exact search, and this index keeps only codes "
            "(keep_vectors is none); model.recall is what was measured before the vectors went"
        )
    exact = SearchOptions(options.k, options.filter, exact=True, namespace=options.namespace)
    if not plan_search(snapshot, exact).matching():
        whole = "the namespace" if options.namespace else "the index"
        has_rows = count_rows(snapshot, options.namespace, None)
        nothing = "no row matches the filter" if has_rows else f"{whole} has no rows"
        if snapshot.is_view:
            nothing += f" with {describe_vector(snapshot)}"
        raise Invalid(f"{nothing}, so there is no recall to measure")
    if queries is None:
        queries, addresses = _draw_queries(snapshot, options.namespace, most_queries)
        wider = searcher(exact._replace(k=max(exact.k, 100) + MOST_COPIES))
        left_out, nearest = true_neighbours(wider, queries, addresses, snapshot.index.metric)
        truth = nearest[:, : exact.k]
    else:
        left_out = np.empty((len(queries), 0), np.int64)
        truth = _addresses(searcher(exact), queries, left_out)
    recalls = recalls_of(_addresses(searcher(options), queries, left_out), truth)
    return Recall(float(recalls.mean()), standard_error(recalls, exact.k), len(queries), exact.k)


def _draw_queries(snapshot: Snapshot, namespace: bytes, count: int) -> tuple[Floats, Integers]:
    """Requires that the namespace has rows."""
    segments = [replace(s, live=s.live_in(namespace)) for s in snapshot.searched]
    queries, addresses = draw_stored_queries(segments, count, np.random.default_rng())
    if not len(queries):
        raise Invalid("there are too few rows to draw queries from; send queries, or add rows")
    return queries, addresses


def _addresses(searcher: Searcher, queries: Floats, left_out: Integers) -> Integers:
    def search(part: slice) -> Integers:
        return searcher.search(queries[part], left_out[part]).addresses()

    return np.concatenate(map_chunks(search, len(queries), 32, 512))
