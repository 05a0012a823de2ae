"""A search whose hits have scores: by text, by sparse vectors, or by several parts, fused."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import starmap
from time import perf_counter

import numpy as np

from nearkin.cores import map_chunks
from nearkin.engine.columns import Explanation, Hits, check_paths
from nearkin.engine.parts import DensePart, Part, implied_parts, listed_parts
from nearkin.engine.query import Query, check_batch, search_options
from nearkin.engine.search import explanation_of
from nearkin.engine.stages.dense import DenseRetriever
from nearkin.engine.stages.pipeline import Picks, checked_stages, read_picks
from nearkin.engine.stages.retriever import Retriever
from nearkin.engine.stages.rounds import CHEAP_HITS, NotCheap, Rounds
from nearkin.engine.stages.scored import SparseRetriever, fuse_each
from nearkin.errors import Invalid
from nearkin.index_record import UNNAMED
from nearkin.indexes.audit import Auditor
from nearkin.search.snapshot import Snapshot
from nearkin.search.sparse_plan import is_quick_to_plan, plan_sparse
from nearkin.settings import Settings

# About a millisecond of scoring, where a usual share of them can be skipped.
_CHEAP_POSTINGS = 2**20
_CHUNK_QUERIES = 64

_Found = tuple[Retriever, Picks, Explanation | None]


class ScoredSearch:
    """The counterpart of `Search`. Inside it, a row's distance is its score, negated."""

    def __init__(
        self, snapshot: Snapshot, namespace: bytes, query: Query, limits: Settings, auditor: Auditor
    ) -> None:
        self._snapshot, self.query, self._auditor = snapshot, query, auditor
        asked, index = query.options, snapshot.index
        self._options = search_options(asked, namespace, limits)
        self._stages = checked_stages(asked, limits, is_scored=True)
        self._depth = self._stages.first_depth if self._stages else asked.k
        if isinstance(asked.include_metadata, list):
            check_paths(asked.include_metadata)
        self.bytes_to_load = 0 if query.is_single else self._check_batch(limits)
        if query.parts is None:
            self._parts = implied_parts(query, snapshot, namespace, limits)
        else:
            self._parts = listed_parts(query, query.parts, index)
        # Diversity compares the rows by the vectors of the first dense part.
        dense = (part.field for part in self._parts if isinstance(part, DensePart))
        self._compared = snapshot.using(next(dense, UNNAMED)) if asked.diversity else snapshot
        if asked.diversity:
            self._compared.index.require_dense("diversity")
        if (asked.nprobe, asked.rerank, asked.max_distance) != (None, None, None):
            self._require_dense_part()

    def _require_dense_part(self) -> None:
        for option in ("nprobe", "rerank", "max_distance"):
            is_given = getattr(self.query.options, option) is not None
            if is_given and DensePart not in map(type, self._parts):
                raise Invalid(f"{option} is for a dense vector, and this search has none")

    def _check_batch(self, limits: Settings) -> int:
        """Checks the batch's size before it is decoded. Returns the bytes of its ids' vectors."""
        query, index = self.query, self._snapshot.index
        columns = (query.vectors, query.named, query.ids, query.texts)
        count = max((len(column) for column in columns if column is not None), default=0)
        factors = self._stages.hit_factors if self._stages else {"k": query.options.k}
        check_batch(count, factors, limits)
        return query.bytes_of_ids(index.dimensions.get(query.options.using or UNNAMED, 0), limits)

    def run_if_cheap(self) -> Hits | None:
        """`run_single` for the event loop. It gives up before any step that would be costly."""
        [hits] = self.run_each_if_cheap()
        return hits

    def run_each_if_cheap(self) -> Iterable[Hits | None]:
        """Searches now, on this thread, and then reads one query's hits at each step."""
        asked, count = self.query.options, len(self._parts[0].queries)
        if self._depth <= CHEAP_HITS and not (asked.include_vector or asked.explain):
            rounds = Rounds(self._snapshot, self._options.filter, is_hurried=True, queries=count)
            with suppress(NotCheap):
                return starmap(self._read, self._search(range(count), rounds, rounds.mind_deadline))
        return [None] * count

    def run_single(self) -> Hits:
        rounds = Rounds(self._snapshot, self._options.filter, is_hurried=False)
        [found] = self._search(range(1), rounds, lambda: None)
        return self._read(*found)

    def run(self, checkpoint: Callable[[], None] = lambda: None) -> Iterator[Hits]:
        """Searches on all cores at the first step, and then reads one query's hits at each."""

        def search(part: slice) -> list[_Found]:
            rounds = Rounds(self._snapshot, self._options.filter, is_hurried=False)
            numbers = range(part.start, part.stop)
            return self._search(numbers, rounds, checkpoint) if numbers else []

        for found in map_chunks(search, len(self._parts[0].queries), 16, _CHUNK_QUERIES):
            checkpoint()
            yield from starmap(self._read, found)

    def _search(
        self, numbers: range, rounds: Rounds, checkpoint: Callable[[], None]
    ) -> list[_Found]:
        """Takes these queries through each step together, which keeps its code and data cached."""
        started, options = perf_counter(), self._options
        by_part = [self._retrievers(part, numbers, rounds, checkpoint) for part in self._parts]
        retrievers = by_part[0]
        if len(by_part) > 1 or self.query.parts:
            segments, weights = self._compared.selector.segments, [p.weight for p in self._parts]
            retrievers = fuse_each(segments, checkpoint, by_part, weights)
        picks = [self._pick(retriever) for retriever in retrievers]
        for part in self._parts:
            if isinstance(part, DensePart) and rounds.latest[part.field].method != "exact":
                field = self._snapshot.using(part.field)
                queries = part.queries[numbers.start : numbers.stop]
                self._auditor.observe(field, options.namespace, options.filter, queries)
        explanations: Sequence[Explanation | None] = [None] * len(numbers)
        if self.query.options.explain:
            seconds, by_query = (
                (perf_counter() - started) / len(numbers),
                zip(*by_part, strict=True),
            )
            explanations = [self._explain(parts, rounds, seconds) for parts in by_query]
        return list(zip(retrievers, picks, explanations, strict=True))

    def _pick(self, retriever: Retriever) -> Picks:
        ranking = retriever.retrieve(self._depth)
        if self._stages:
            return self._stages.run(retriever, ranking)
        return Picks(ranking.addresses, ranking.distances)

    def _retrievers(
        self, part: Part, numbers: range, rounds: Rounds, checkpoint: Callable[[], None]
    ) -> list[Retriever]:
        snapshot, options = self._snapshot, self._options
        segments, namespace = snapshot.selector.segments, options.namespace
        if isinstance(part, DensePart):
            field, replan = snapshot.using(part.field), partial(rounds.plan, part.field)
            segments, metric = field.selector.segments, field.index.metric
            most = self.query.options.max_distance
            dense = partial(DenseRetriever, segments, checkpoint, replan, options, most, metric)
            return [dense(part.queries[at : at + 1], []) for at in numbers]
        if rounds.deadline and not is_quick_to_plan(snapshot, part.field, namespace):
            raise NotCheap
        plan = plan_sparse(snapshot, part.field, namespace)
        select = partial(rounds.select, namespace)
        most_postings = _CHEAP_POSTINGS if rounds.deadline else sys.maxsize
        return [
            SparseRetriever(segments, checkpoint, plan, select, part.queries[at], most_postings)
            for at in numbers
        ]

    def _explain(self, parts: Sequence[Retriever], rounds: Rounds, seconds: float) -> Explanation:
        if rounds.latest:
            dense = (part for part in parts if isinstance(part, DenseRetriever))
            work = np.sum([answers.work()[0] for part in dense for answers in part.rounds], axis=0)
            explanation = explanation_of(next(iter(rounds.latest.values())), work, seconds)
        else:
            selected = rounds.select(self._options.namespace, None).rows()
            matching = sum(rows.count() for rows in selected)
            explanation = Explanation("exact", matching, 0, 0, 0, 0, 1000 * seconds)
        sparse = (part for part in parts if isinstance(part, SparseRetriever))
        explanation.postings_scored = sum(part.postings_scored for part in sparse)
        return explanation

    def _read(self, retriever: Retriever, picks: Picks, explanation: Explanation | None) -> Hits:
        hits = read_picks(retriever, picks, self.query.options)
        hits.explanation, hits.is_scored = explanation, True
        return hits
