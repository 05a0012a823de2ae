"""Ways to reorder rankings that have already been retrieved, for a search in several steps.

The stages ask a retriever for more rows as they need them. These take only what they are given.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from nearkin import _native
from nearkin.arrays import Floats, Metric
from nearkin.errors import Invalid
from nearkin.sparse_vectors import SparseVector

Scores = dict[str, float]  # by the rows' ids, best first

_MOST_SPREAD_VALUES = 2**25


def reciprocal_ranks(ranking: Scores, weight: float, k: int) -> Scores:
    """Scores for reciprocal rank fusion. Each row's rank is first divided by the weight."""
    return {
        row_id: 1 / (rank / weight + k - 1) if weight > 0 else 0.0
        for rank, row_id in enumerate(ranking, 1)
    }


def standard_scores(ranking: Scores, weight: float) -> Scores:
    """The scores, scaled so that the mean ± 3 standard deviations runs from 0 to the weight."""
    scores = np.fromiter(ranking.values(), float)
    if len(set(ranking.values())) < 2:
        return dict.fromkeys(ranking, weight / 2)
    scaled = weight * (0.5 + (scores - scores.mean()) / (6 * scores.std(ddof=1)))
    return dict(zip(ranking, scaled.tolist(), strict=True))


def summed(rankings: Iterable[Scores]) -> Scores:
    """Each row's total score, best first. Rows that tie stay in the order they were met."""
    totals = defaultdict[str, float](float)
    for ranking in rankings:
        for row_id, score in ranking.items():
            totals[row_id] += score
    return dict(sorted(totals.items(), key=lambda pair: -pair[1]))


def diverse_dense(
    metric: Metric, vectors: Floats, distances: Sequence[float], k: int, diversity: float
) -> list[int]:
    """The places of the k rows that maximal marginal relevance picks. Under l2 it weighs squares.

    Requires at least one row, and that the distances from the query rise.
    """
    is_squared = metric == "l2"
    distances = [each**2 for each in distances] if is_squared else distances
    return _native.diversify(_native.Metric[metric], vectors, distances, k, diversity, is_squared)


def diverse_sparse(
    query: SparseVector, vectors: Sequence[SparseVector], k: int, diversity: float
) -> list[int]:
    """As `diverse_dense`, by plain inner products, which weigh no index by its rarity."""
    every = [query, *vectors]
    indices = np.unique(np.concatenate([vector.indices for vector in every]))
    if len(every) * len(indices) > _MOST_SPREAD_VALUES:
        raise Invalid(
            f"{len(vectors)} candidates × {len(indices)} distinct indices is over the limit of "
            f"{_MOST_SPREAD_VALUES} for diversity among sparse vectors; ask for fewer candidates"
        )
    spread = np.zeros((len(every), len(indices)), np.float32)
    for row, vector in zip(spread, every, strict=True):
        row[np.searchsorted(indices, vector.indices)] = vector.values
    distances = -(spread[1:] @ spread[0])
    order = np.argsort(distances, kind="stable")
    chosen = diverse_dense("dot", spread[1:][order], distances[order].tolist(), k, diversity)
    return [int(order[place]) for place in chosen]
