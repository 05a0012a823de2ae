"""Measures a search's recall against exact search, on request."""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Integers
from nearkin.cores import map_stretches
from nearkin.errors import Invalid
from nearkin.search.exam import (
    MOST_COPIES,
    draw_stored_queries,
    recalls_of,
    standard_error,
    true_neighbours,
)
from nearkin.search.plan import Plan, SearchOptions, plan_search
from nearkin.search.snapshot import Snapshot


class Measured(NamedTuple):
    recall: float
    standard_error: float
    queries: int


def measure_recall(
    snapshot: Snapshot, options: SearchOptions, queries: Floats | None, most_queries: int
) -> Measured:
    """With no queries, uses stored rows that the model never saw, each searched without itself."""
    if snapshot.index.keep_vectors == "none" and snapshot.model:
        raise Invalid(
            "recall is measured against exact search, and this index keeps only codes "
            "(keep_vectors is none); model.recall is what was measured before the vectors went"
        )
    exact = SearchOptions(options.k, options.filter, exact=True)
    if not plan_search(snapshot, exact).matching:
        nothing = "no row matches the filter" if snapshot.count else "the index has no rows"
        raise Invalid(f"{nothing}, so there is no recall to measure")
    if queries is None:
        queries, left_out, truth = _stored_exam(snapshot, exact, most_queries)
    else:
        left_out = np.empty((len(queries), 0), np.int64)
        truth = _places(plan_search(snapshot, exact), queries, left_out)
    recalls = recalls_of(_places(plan_search(snapshot, options), queries, left_out), truth)
    return Measured(float(recalls.mean()), standard_error(recalls, options.k), len(queries))


def _stored_exam(
    snapshot: Snapshot, exact: SearchOptions, count: int
) -> tuple[Floats, Integers, Integers]:
    if pieces := [piece for piece in snapshot.pieces if piece.live.count]:
        queries, places = draw_stored_queries(pieces, count, np.random.default_rng())
        if len(queries):
            plan = plan_search(snapshot, exact._replace(k=max(exact.k, 100) + MOST_COPIES))
            left_out, truth = true_neighbours(plan.searcher, queries, places, snapshot.index.metric)
            return queries, left_out, truth[:, : exact.k]
    raise Invalid("the index has too few rows to draw queries from; send queries, or add rows")


def _places(plan: Plan, queries: Floats, left_out: Integers) -> Integers:
    def search(part: slice) -> Integers:
        return plan.searcher.search(queries[part], left_out[part]).places()

    return np.concatenate(map_stretches(search, len(queries), 32, 512))
