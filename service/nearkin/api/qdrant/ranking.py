"""Has the engine carry out a query's steps, and gives its distances as Qdrant's scores."""

from collections.abc import Callable, Iterator
from itertools import islice, takewhile
from time import perf_counter
from typing import Any

import numpy as np
from msgspec import UNSET, Raw, Struct, UnsetType, field
from msgspec.json import encode

from nearkin.api.bodies.encoding import Allowance
from nearkin.api.qdrant.projection import Point, Projection, fetch_of
from nearkin.api.qdrant.query_bodies import Mmr
from nearkin.api.qdrant.scrolling import ordered
from nearkin.api.qdrant.steps import UNSCORED, Fusion, Nearest, Ordered, Step, joined, stored_vector
from nearkin.engine import Hits, Index, Query, reranking
from nearkin.engine.requests import Matching, QueryOptions
from nearkin.engine.reranking import Scores
from nearkin.engine.stages.pipeline import MOST_DIVERSE_HITS
from nearkin.engine.stages.rounds import CHEAP_SECONDS, NotCheap
from nearkin.engine.together import run_together
from nearkin.errors import Invalid
from nearkin.indexes.decoding import is_absent
from nearkin.search.filters import ID_PATH, Filter, OneOf
from nearkin.settings import Settings
from nearkin.sparse_vectors import SparseVector

EncodedPoints = Raw | list[Raw]

# Each metric's (origin, sign): Qdrant's score is origin + sign * the engine's distance.
_SCALES = {"cosine": (1.0, -1.0), "dot": (0.0, -1.0), "l2": (0.0, 1.0)}
_DEFAULT_DIVERSITY = 0.5


class Ranked(Struct):
    """A step's points by id, best first, with the values by which `order_by` ranked them."""

    scores: Scores
    order_values: dict[str, int | float | UnsetType] = field(default_factory=dict)


class Ranker:
    """Ranks the steps of one query.

    Only on the event loop does it have a deadline. There it raises NotCheap in place of any costly
    work, and the caller starts again on a thread.
    """

    __slots__ = ("_deadline", "_index", "_limits")

    def __init__(self, index: Index, limits: Settings, on_event_loop: bool = False) -> None:
        self._index, self._limits = index, limits
        self._deadline = perf_counter() + CHEAP_SECONDS if on_event_loop else 0

    def answers(self, root: Step, offset: int, projection: Projection) -> list[EncodedPoints]:
        """The query's points: one list, or one for each vector if `translate_alike` joined several.

        A search with no prefetch or MMR reads its hits itself, and so needs no fetch.
        """
        if self._deadline and projection.include_vector:
            raise NotCheap
        if (by := root.by) == "random" and not root.prefetches:
            offset = 0  # each draw is new, so there are no earlier points to skip
        k = root.limit + offset
        if root.prefetches or not isinstance(by, Nearest) or by.mmr:
            if isinstance(by, Ordered) and not (root.prefetches or self._deadline):
                ranked = self._ordered(by, root.filter, k, self._limits.max_batch_rows)  # a scroll
            else:
                ranked = self.rank(root, None, k)
            return [projection.encoded(self.read(ranked, list(ranked.scores)[offset:], projection))]
        answers: list[EncodedPoints] = []
        for hits, scores in self.search(by, self.options(root.filter, k, projection)):
            if root.threshold is not None:
                scores = list(takewhile(self.beats(by, root.threshold), scores))
            found = islice(projection.points(hits.rows, scores), min(offset, len(scores)), None)
            is_small = hits.rows.is_in_memory()
            answers.append(
                projection.encoded_at_once(found) if is_small else projection.encoded(found)
            )
        return answers

    def read(self, ranked: Ranked, ids: list[str], projection: Projection) -> Iterator[Point]:
        """Fetches points, with their scores. Requires distinct ids that are in `ranked`."""
        points = projection.points(
            self._index.fetch(fetch_of(ids, projection)), [ranked.scores[one] for one in ids]
        )
        for row_id, point in zip(ids, points, strict=True):
            point.order_value = ranked.order_values.get(row_id, UNSET)
            yield point

    def rank(self, step: Step, outer: Filter | None, k: int, widening: int = 1) -> Ranked:
        """The step's best k points, among those that also match `outer`.

        Its filter holds for all the prefetches below it, whose limits are multiplied by `widening`.
        """
        by, condition = step.by, joined(outer, step.filter)
        if self._prefetch_only_filters(step, condition, widening):
            prefetches, condition = [], joined(condition, step.prefetches[0].filter)
        else:
            prefetches = [
                self.rank(prefetch, condition, prefetch.limit * widening, widening).scores
                for prefetch in step.prefetches
            ]
        if isinstance(by, Fusion):
            return Ranked(_fused(by, prefetches, k, step.threshold))
        if prefetches:
            found = list({row_id: None for prefetch in prefetches for row_id in prefetch})
            condition = Filter.of(OneOf(ID_PATH, found))
        if self._deadline and (perf_counter() > self._deadline or not isinstance(by, Nearest)):
            raise NotCheap
        if isinstance(by, Nearest):
            return Ranked(self._nearest(by, condition, k, step))
        if isinstance(by, Ordered):
            return self._ordered(by, condition, k, self._limits.max_k)
        depth = self._depth(k, condition, self._limits.max_k)
        return Ranked(dict.fromkeys(self._index.draw(Matching(filter=condition), depth), UNSCORED))

    def options(
        self, condition: Filter | None, k: int, projection: Projection | None = None
    ) -> QueryOptions:
        options = QueryOptions(filter=condition, k=self._depth(k, condition, self._limits.max_k))
        options.include_metadata = bool(projection and projection.include_metadata)
        options.include_vector = bool(projection and projection.include_vector)
        return options

    def search(self, by: Nearest, options: QueryOptions) -> Iterator[tuple[Hits, list[float]]]:
        """Each vector's hits, and their scores. Only the event loop may pass several vectors."""
        options.using, options.exact = by.field or None, by.is_exact
        if isinstance(by.vector, SparseVector):
            query = Query(options, None, None, True, [encode(by.vector)])
        else:
            query = Query(options, by.vector, None, True)
        prepared, (origin, sign) = self._index.prepare(query), self._scale(by)
        for hits in run_together([prepared]) if self._deadline else [prepared.run_single()]:
            if hits is None or (self._deadline and not hits.rows.is_in_memory()):
                raise NotCheap
            yield hits, [origin + sign * distance for distance in hits.distances]

    def beats(self, by: Nearest, threshold: float | None) -> Callable[[float], bool]:
        """A test of whether a score is better than the threshold: under Euclid, smaller."""
        if threshold is None:
            return lambda _: True
        return threshold.__gt__ if self._scale(by)[1] > 0 else threshold.__lt__

    def _prefetch_only_filters(self, step: Step, condition: Filter | None, widening: int) -> bool:
        """True if the step's one prefetch has no query, and a limit that all its matches fit."""
        match step.prefetches:
            case [Step(by=Ordered(order_by=order_by), prefetches=[]) as prefetch]:
                if is_absent(order_by) and not (self._deadline or isinstance(step.by, Fusion)):
                    matching = Matching(filter=joined(condition, prefetch.filter))
                    return self._index.count(matching) <= prefetch.limit * widening
        return False

    def _scale(self, by: Nearest) -> tuple[float, float]:
        if isinstance(by.vector, SparseVector):
            return _SCALES["dot"]
        return _SCALES[self._index.snapshot.index.using(by.field).metric]

    def _nearest(self, by: Nearest, condition: Filter | None, k: int, step: Step) -> Scores:
        if by.mmr and self._deadline:
            raise NotCheap
        depth = k
        if by.mmr:
            depth = step.limit if by.mmr.candidates_limit is None else by.mmr.candidates_limit
        if not depth:
            return {}
        options = self.options(condition, depth)
        options.include_vector = by.mmr is not None
        [(hits, scores)] = self.search(by, options)
        found = list(
            zip(hits.rows.ids, takewhile(self.beats(by, step.threshold), scores), strict=False)
        )
        if by.mmr and found:
            return dict(found[place] for place in self._diverse(by, by.mmr, hits, len(found), k))
        return dict(found)

    def _diverse(self, by: Nearest, mmr: Mmr, hits: Hits, count: int, k: int) -> list[int]:
        """The positions of the hits that MMR chooses among the first `count`."""
        if min(k, count) > MOST_DIVERSE_HITS:
            raise Invalid(
                f"limit and offset come to {k}, over the limit of {MOST_DIVERSE_HITS} with mmr"
            )
        diversity = _DEFAULT_DIVERSITY if mmr.diversity is None else mmr.diversity
        stored = islice(hits.rows.vectors or (), count)
        vectors: list[Any] = [stored_vector(each, by.field) for each in stored]
        if isinstance(by.vector, SparseVector):
            return reranking.diverse_sparse(by.vector, vectors, min(k, count), diversity)
        metric = self._index.snapshot.index.using(by.field).metric
        distances = hits.distances[:count]
        return reranking.diverse_dense(
            metric, np.concatenate(vectors), distances, min(k, count), diversity
        )

    def _ordered(self, by: Ordered, condition: Filter | None, k: int, most: int) -> Ranked:
        bare = Projection(self._index.snapshot.index, False, False, Allowance(self._limits))
        points = ordered(self._index, condition, by.order_by, self._depth(k, condition, most), bare)
        values = {str(point.id): point.order_value for point in reversed(points)}
        return Ranked({str(point.id): by.score for point in points}, values)

    def _depth(self, k: int, condition: Filter | None, most: int) -> int:
        """How many points to ask the engine for, which may be at most `most`.

        Programs send a huge limit to mean every point, so it is refused only if too many match.
        """
        if k <= most:
            return k
        if self._deadline:
            raise NotCheap
        if (depth := min(k, self._index.count(Matching(filter=condition)))) > most:
            raise Invalid(
                f"limit and offset come to {k} points, over the limit of {most}; "
                "to read more, scroll"
            )
        return max(depth, 1)


def _fused(by: Fusion, prefetches: list[Scores], k: int, threshold: float | None) -> Scores:
    shares = (
        reranking.standard_scores(prefetch, weight)
        if by.rrf_k is None
        else reranking.reciprocal_ranks(prefetch, weight, by.rrf_k)
        for prefetch, weight in zip(prefetches, by.weights, strict=True)
    )
    best = list(reranking.summed(shares).items())[:k]
    return {row_id: score for row_id, score in best if threshold is None or score >= threshold}
