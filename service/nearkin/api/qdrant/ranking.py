"""Has the engine carry out a query's steps, and gives its distances as Qdrant's scores."""

from collections.abc import Callable, Iterator
from itertools import islice, takewhile
from time import perf_counter
from typing import Any

import numpy as np
from msgspec import UNSET, Raw, Struct, UnsetType, field
from msgspec.json import encode

from nearkin.api.qdrant.query_bodies import Mmr
from nearkin.api.qdrant.records import Point, Records
from nearkin.api.qdrant.scrolling import fetch_of, ordered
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

Points = Raw | list[Raw]  # encoded

# A score is the first of these, plus the second times the engine's distance.
_SCALES = {"cosine": (1.0, -1.0), "dot": (0.0, -1.0), "l2": (0.0, 1.0)}
_DEFAULT_DIVERSITY = 0.5


class Ranked(Struct):
    scores: Scores
    order_values: dict[str, int | float | UnsetType] = field(default_factory=dict)


class Ranker:
    """For one query. In a hurry, it raises NotCheap in place of any costly step."""

    __slots__ = ("_deadline", "_index", "_limits")

    def __init__(self, index: Index, limits: Settings, is_hurried: bool = False) -> None:
        self._index, self._limits = index, limits
        self._deadline = perf_counter() + CHEAP_SECONDS if is_hurried else 0

    def answers(self, root: Step, offset: int, records: Records) -> list[Points]:
        """One for the query or, if it is a plain search by several vectors, one for each.

        A plain search reads its hits itself, and so needs no fetch.
        """
        if self._deadline and records.include_vector:
            raise NotCheap
        if (by := root.by) == "random" and not root.sources:  # a new draw has no pages
            offset = 0
        k = root.limit + offset
        if root.sources or not isinstance(by, Nearest) or by.mmr:
            if isinstance(by, Ordered) and not (root.sources or self._deadline):
                ranked = self._ordered(by, root.filter, k, self._limits.max_batch_rows)  # a scroll
            else:
                ranked = self.rank(root, None, k)
            return [records.encoded(self.read(ranked, list(ranked.scores)[offset:], records))]
        answers: list[Points] = []
        for hits, scores in self.search(by, self.options(root.filter, k, records)):
            if root.threshold is not None:
                scores = list(takewhile(self.beats(by, root.threshold), scores))
            found = islice(records.points(hits.rows, scores), min(offset, len(scores)), None)
            is_small = hits.rows.is_in_memory()
            answers.append(records.encoded_at_once(found) if is_small else records.encoded(found))
        return answers

    def read(self, ranked: Ranked, ids: list[str], records: Records) -> Iterator[Point]:
        """Requires distinct ids, of points that were ranked."""
        points = records.points(
            self._index.fetch(fetch_of(ids, records)), [ranked.scores[one] for one in ids]
        )
        for row_id, point in zip(ids, points, strict=True):
            point.order_value = ranked.order_values.get(row_id, UNSET)
            yield point

    def rank(self, step: Step, outer: Filter | None, k: int, widening: int = 1) -> Ranked:
        """A filter holds for all the steps below it, whose limits are multiplied by `widening`."""
        by, condition = step.by, joined(outer, step.filter)
        if self._is_only_filtered(step, condition, widening):
            sources, condition = [], joined(condition, step.sources[0].filter)
        else:
            sources = [
                self.rank(source, condition, source.limit * widening, widening).scores
                for source in step.sources
            ]
        if isinstance(by, Fusion):
            return Ranked(_fused(by, sources, k, step.threshold))
        if sources:
            found = list({row_id: None for source in sources for row_id in source})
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
        self, condition: Filter | None, k: int, records: Records | None = None
    ) -> QueryOptions:
        options = QueryOptions(filter=condition, k=self._depth(k, condition, self._limits.max_k))
        options.include_metadata = bool(records and records.include_metadata)
        options.include_vector = bool(records and records.include_vector)
        return options

    def search(self, by: Nearest, options: QueryOptions) -> Iterator[tuple[Hits, list[float]]]:
        """Each vector's hits, and their scores. There may be several only in a hurry."""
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
        if threshold is None:
            return lambda _: True
        return threshold.__gt__ if self._scale(by)[1] > 0 else threshold.__lt__

    def _is_only_filtered(self, step: Step, condition: Filter | None, widening: int) -> bool:
        """True if its one prefetch has no query, and passes on every point that it matches."""
        match step.sources:
            case [Step(by=Ordered(order_by=order_by), sources=[]) as source]:
                if is_absent(order_by) and not (self._deadline or isinstance(step.by, Fusion)):
                    matching = Matching(filter=joined(condition, source.filter))
                    return self._index.count(matching) <= source.limit * widening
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
        if min(k, count) > MOST_DIVERSE_HITS:
            raise Invalid(
                f"limit and offset come to {k}, over the limit of {MOST_DIVERSE_HITS} with mmr"
            )
        diversity = _DEFAULT_DIVERSITY if mmr.diversity is None else mmr.diversity
        stored = islice(hits.rows.vectors or (), count)
        vectors: list[Any] = [stored_vector(each, by.field) for each in stored]
        if isinstance(by.vector, SparseVector):
            return reranking.diverse_sparse(by.vector, vectors, min(k, count), diversity)
        metric, distances = (
            self._index.snapshot.index.using(by.field).metric,
            hits.distances[:count],
        )
        return reranking.diverse_dense(
            metric, np.concatenate(vectors), distances, min(k, count), diversity
        )

    def _ordered(self, by: Ordered, condition: Filter | None, k: int, most: int) -> Ranked:
        bare = Records(self._index.snapshot.index, False, False, self._limits)
        points = ordered(self._index, condition, by.order_by, self._depth(k, condition, most), bare)
        values = {str(point.id): point.order_value for point in reversed(points)}
        return Ranked({str(point.id): by.score for point in points}, values)

    def _depth(self, k: int, condition: Filter | None, most: int) -> int:
        """Programs ask for all points with a huge limit, which is refused only if many match."""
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


def _fused(by: Fusion, sources: list[Scores], k: int, threshold: float | None) -> Scores:
    shares = (
        reranking.standard_scores(source, weight)
        if by.rrf_k is None
        else reranking.reciprocal_ranks(source, weight, by.rrf_k)
        for source, weight in zip(sources, by.weights, strict=True)
    )
    best = list(reranking.summed(shares).items())[:k]
    return {row_id: score for row_id, score in best if threshold is None or score >= threshold}
