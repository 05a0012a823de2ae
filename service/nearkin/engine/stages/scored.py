"""The retrievers whose rows have scores: of text or sparse vectors, and of a fusion."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from nearkin import _native
from nearkin.engine.stages.retriever import Points, Ranking, Retriever
from nearkin.engine.stages.rounds import NotCheap
from nearkin.indexes.reading import vectors_at
from nearkin.search.filters import Filter
from nearkin.sparse_vectors import SparseVector
from nearkin.storage.segments.segment import Segment

# How many of each part's best rows add up; see native/search/fusion.h.
HEAD_ROWS = 20


class ScoredRetriever(Retriever):
    def points(self, addresses: list[int], distances: list[float]) -> Points:
        """The best score counts as a cosine distance of 0, and the worst as one of a half."""
        vectors = vectors_at(self.segments, np.array(addresses))
        vectors[~vectors.any(1)] = 1  # zero vectors have no direction, but are all alike
        best, spread = distances[0], (distances[-1] - distances[0]) or 1
        return Points("cosine", vectors, [(each - best) / spread / 2 for each in distances])


@dataclass(slots=True)
class SparseRetriever(ScoredRetriever):
    """Each ranking is exact. It gives up if the query's terms have over `most_postings`."""

    segments: list[Segment]
    checkpoint: Callable[[], None]
    plan: _native.SparsePlan
    select: Callable[[Filter | None], _native.Selected]  # the search's rows, narrowed by this
    query: SparseVector
    most_postings: int
    postings_scored: int = 0

    def retrieve(self, k: int, narrowing: Filter | None = None) -> Ranking:
        self.checkpoint()
        selected, query = self.select(narrowing), self.query
        found = self.plan.search(selected, query.indices, query.values, k, self.most_postings)
        if found is None:
            raise NotCheap
        addresses, distances, scored = found
        self.postings_scored += scored
        return Ranking(addresses, distances, len(distances) < k)


@dataclass(slots=True)
class FusedRetriever(ScoredRetriever):
    segments: list[Segment]
    checkpoint: Callable[[], None]
    parts: Sequence[Retriever]
    heads: Sequence[Ranking]  # searched apart, since a deeper dense search may find other rows
    weights: list[float]

    def retrieve(self, k: int, narrowing: Filter | None = None) -> Ranking:
        fused = []
        for part, head, weight in zip(self.parts, self.heads, self.weights, strict=True):
            rows = None
            if narrowing or k > HEAD_ROWS:
                rows = _pair(part.retrieve(max(k, HEAD_ROWS), narrowing))
            ends_at_zero = head.is_complete and isinstance(part, SparseRetriever)
            fused.append(_native.FusedPart(_pair(head), rows, weight, ends_at_zero))
        ids = [segment.ids.native for segment in self.segments]
        addresses, distances = _native.fuse(fused, ids, k)
        return Ranking(addresses, distances, len(distances) < k)


def fuse_each(
    segments: list[Segment],
    checkpoint: Callable[[], None],
    by_part: list[list[Retriever]],
    weights: list[float],
) -> list[Retriever]:
    """The fusion of each query's parts. `by_part` has, for each part, each query's retriever."""
    heads = [[retriever.retrieve(HEAD_ROWS) for retriever in part] for part in by_part]
    by_query = zip(zip(*by_part, strict=True), zip(*heads, strict=True), strict=True)
    return [FusedRetriever(segments, checkpoint, *each, weights) for each in by_query]


def _pair(ranking: Ranking) -> tuple[list[int], list[float]]:
    return ranking.addresses, ranking.distances
