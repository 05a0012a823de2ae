"""A search of one dense field, from its query to its hits. A single search is a batch of one."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter

from nearkin.arrays import Array, Floats
from nearkin.cores import map_chunks
from nearkin.engine.columns import (
    Columns,
    Explanation,
    Hits,
    check_paths,
    only_fields,
    read_columns,
)
from nearkin.engine.query import NAMES_OF_MANY, NAMES_OF_ONE, Query, check_batch, search_options
from nearkin.engine.stages.dense import DenseRetriever
from nearkin.engine.stages.pipeline import checked_stages, read_picks
from nearkin.engine.stages.retriever import Ranking
from nearkin.engine.stages.rounds import CHEAP_BYTES, CHEAP_SECONDS, NotCheap, Rounds, cheap_plan
from nearkin.errors import Invalid
from nearkin.indexes import checks
from nearkin.indexes.audit import Auditor
from nearkin.indexes.reading import rows_at, stored_queries
from nearkin.search.answers import Answers, Work
from nearkin.search.plan import (
    CHUNK_QUERIES,
    Plan,
    plan_search,
)
from nearkin.search.snapshot import Snapshot
from nearkin.settings import Settings

# Past this much, the metadata of one vector's hits is read a row at a time.
_METADATA_BYTES = 2**20


class Search:
    """A query that has been checked against a snapshot, and is ready to run on it."""

    __slots__ = (
        "_auditor",
        "_ids",
        "_options",
        "_plan",
        "_snapshot",
        "_stages",
        "bytes_to_load",
        "query",
        "query_count",
    )

    def __init__(
        self, snapshot: Snapshot, namespace: bytes, query: Query, limits: Settings, auditor: Auditor
    ) -> None:
        self._snapshot, self.query, self._auditor = snapshot, query, auditor
        asked, vectors, ids = query.options, query.vectors, query.ids
        vector_name, id_name, _ = NAMES_OF_ONE if query.is_single else NAMES_OF_MANY
        if (vectors is None) == (ids is None):
            raise Invalid(
                "send either vector, or the id of a stored row to search by; or a text"
                if query.is_single
                else "send either vectors, or the ids of stored rows to search by; or texts"
            )
        self._options = search_options(asked, namespace, limits)
        self._stages = checked_stages(asked, limits)
        if self._stages:
            self._options = self._options._replace(k=self._stages.first_depth)
        if isinstance(asked.include_metadata, list):
            check_paths(asked.include_metadata)
        self._plan: Plan | None = snapshot.plans.get(self._options)
        self.query_count = len(ids or ()) if vectors is None else len(vectors)
        if not query.is_single:
            factors = self._stages.hit_factors if self._stages else {"k": asked.k}
            check_batch(self.query_count, factors, limits)
        if vectors is not None:
            checks.check_fit(vectors, snapshot.index, vector_name)
        self._ids = checks.stored_ids(ids, limits, id_name) if ids else []
        self.bytes_to_load = query.bytes_of_ids(snapshot.index.dimension, limits) if ids else 0

    @property
    def has_stages(self) -> bool:
        return self._stages is not None

    def is_cheap(self) -> bool:
        """Whether planning it takes a millisecond at most, and then each vector does."""
        asked = self.query.options
        if asked.include_vector or (asked.explain and self._options.filter):
            return False
        if plan := cheap_plan(self._snapshot, self._options, self._plan):
            self._plan = plan
        return plan is not None

    def run_if_cheap(self) -> Hits | None:
        """`run_single` for the event loop. It gives up if the stages need a costly round."""
        if not self.is_cheap():
            return None
        try:
            return self.run_single(is_hurried=True)
        except NotCheap:
            return None

    def run(self, checkpoint: Callable[[], None] = lambda: None) -> Iterator[Hits]:
        """Searches on all cores at the first step, and then reads one vector's hits at each."""
        started = perf_counter()
        plan, queries = self._start()

        def search(part: slice) -> tuple[Answers, Floats]:
            checkpoint()
            return plan.searcher.search(queries[part]), queries[part]

        found = map_chunks(search, len(queries), 16, CHUNK_QUERIES[plan.method])
        seconds = (perf_counter() - started) / max(len(queries), 1)
        for answers, some in found:
            checkpoint()
            if self._stages:
                rounds = Rounds(self._snapshot, self._options.filter, is_hurried=False)
                yield from self._run_stages(rounds, plan, answers, some, seconds, checkpoint)
            else:
                yield from self._read_hits(plan, answers, seconds)

    def run_single(self, is_hurried: bool = False) -> Hits:
        """`run` for a batch of one, which has no work to share out."""
        [hits] = self.run_here(is_hurried)
        return hits

    def run_here(self, is_hurried: bool = False) -> Iterator[Hits]:
        """Searches now, on this thread, and then reads one vector's hits at each step."""
        started = perf_counter()
        plan, queries = self._start()
        answers = plan.searcher.search(queries)
        seconds = perf_counter() - started
        if seconds > CHEAP_SECONDS or plan.planner.was_costly:
            self._note_cost(plan, answers)
        seconds /= len(queries)
        if self._stages:
            rounds = Rounds(self._snapshot, self._options.filter, is_hurried)
            return self._run_stages(rounds, plan, answers, queries, seconds, rounds.mind_deadline)
        return self._read_hits(plan, answers, seconds)

    def _note_cost(self, plan: Plan, answers: Answers) -> None:
        """Unusual queries come in runs, and each may scan or rerank most of the rows."""
        work, snapshot = Work(*answers.work().max(0)), self._snapshot
        code_bytes = snapshot.model.model.record_bytes if snapshot.model else 0
        cost = work.reranked * 4 * snapshot.index.dimension + work.scanned * code_bytes
        plan.planner.was_costly = bool(cost > CHEAP_BYTES)

    def _start(self) -> tuple[Plan, Floats]:
        snapshot, queries = self._snapshot, self.query.vectors
        if queries is None:
            queries = stored_queries(snapshot, self._options.namespace, self._ids)
        plan = self._plan or plan_search(snapshot, self._options)
        # Most namespaces are small enough to be scored exactly, and need no sample.
        if plan.method != "exact" or not self._options.namespace:
            self._auditor.observe(snapshot, self._options.namespace, self._options.filter, queries)
        return plan, queries

    def _read_hits(self, plan: Plan, answers: Answers, seconds: float) -> Iterator[Hits]:
        asked, fields = self.query.options, self.query.options.include_metadata
        work = answers.work() if asked.explain else None
        for number in range(len(answers)):
            ids, distances = answers.ids(number), answers.distances(number)
            stored = [] if fields is False else answers.metadata(number, _METADATA_BYTES)
            if asked.max_distance is not None:
                count = bisect_right(distances, asked.max_distance)
                ids, distances, stored = ids[:count], distances[:count], stored and stored[:count]
            explanation = None if work is None else explanation_of(plan, work[number], seconds)
            if stored is None or asked.include_vector:
                rows = rows_at(plan.segments, answers.addresses()[number, : len(ids)])
                yield Hits(read_columns(rows, asked), distances, explanation)
                continue
            if isinstance(fields, list):
                stored = list(only_fields(stored, fields))
            yield Hits(Columns(ids, stored or None), distances, explanation)

    def _run_stages(
        self,
        rounds: Rounds,
        plan: Plan,
        first: Answers,
        queries: Floats,
        seconds: float,
        checkpoint: Callable[[], None],
    ) -> Iterator[Hits]:
        """The hits of each query, given its first ranking and the mean time that those took."""
        assert self._stages
        asked, options, metric = self.query.options, self._options, self._snapshot.index.metric
        replan = partial(rounds.plan, self._snapshot.index.field_name)
        for number in range(len(first)):
            started, query, limit = perf_counter(), queries[number : number + 1], asked.max_distance
            retriever = DenseRetriever(
                plan.segments, checkpoint, replan, options, limit, metric, query, []
            )
            ranking = Ranking.of(
                first.addresses_of(number), first.distances(number), options.k, limit
            )
            hits = read_picks(retriever, self._stages.run(retriever, ranking), asked)
            if asked.explain:
                work = sum((later.work()[0] for later in retriever.rounds), first.work()[number])
                hits.explanation = explanation_of(plan, work, seconds + perf_counter() - started)
            yield hits


def explanation_of(plan: Plan, counts: Array, seconds: float) -> Explanation:
    work = Work(*counts.tolist())
    done = int(work.lists), int(work.scanned), int(work.reranked), int(work.scored_exactly)
    return Explanation(plan.method, plan.matching(), *done, 1000 * seconds)
