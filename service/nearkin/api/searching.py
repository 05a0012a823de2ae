"""A search request, from its decoded body to its hits."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter

from starlette.concurrency import run_in_threadpool

from nearkin.api.admission.capacity import current_share
from nearkin.api.bodies import wire
from nearkin.api.bodies.decoding import (
    check_row_count,
    decode_filter,
    decode_ids,
    decode_vectors,
)
from nearkin.api.bodies.encoding import Presenter, filled
from nearkin.api.bodies.parsing import decode_body
from nearkin.api.service import Service
from nearkin.arrays import Floats
from nearkin.cores import map_stretches
from nearkin.errors import Invalid
from nearkin.indexes.reading import rows_at, stored_queries
from nearkin.quantize.options import MOST_LISTS
from nearkin.search.assembly import Answers
from nearkin.search.plan import STRETCH_QUERIES, Plan, SearchOptions, plan_search
from nearkin.search.snapshot import Snapshot
from nearkin.settings import Settings

# About a millisecond of reading, and of writing hits.
_CHEAP_BYTES = 2**25
_CHEAP_HITS = 256
_SMALL_BODY_BYTES = 2**17
# Past this much, one query's metadata is read a row at a time, and not on the event loop.
_METADATA_BYTES = 2**20


class _NotCheap(Exception):
    """The hits turned out to be too large to write on the event loop."""


async def answer_search(service: Service, name: str, body: bytes) -> bytes:
    """A cheap search runs on the event loop, since the hop to a thread costs more than it does."""
    store, prepared = service.store, None
    if store.database.is_local and len(body) <= _SMALL_BODY_BYTES:
        snapshot = service.snapshot_if_current(name)
        prepared = snapshot and PreparedSearch.single(service, snapshot, body)
        if prepared and (plan := prepared.cheap_plan()):
            try:
                return prepared.run_single(plan)
            except _NotCheap:
                prepared.is_new = False  # the auditor has seen it

    def answer() -> bytes:
        return (prepared or PreparedSearch.single(service, store.snapshot(name), body)).run_single()

    async with service.lanes["search"]:
        return await run_in_threadpool(answer)


def search_options(asked: wire.Effort, limits: Settings) -> SearchOptions:
    if asked.k > limits.max_k:
        raise Invalid(f"k is {asked.k}, over the limit of {limits.max_k}")
    if asked.rerank and asked.rerank > limits.max_batch_hits:
        raise Invalid(f"rerank is {asked.rerank}, over the limit of {limits.max_batch_hits}")
    nprobe = asked.nprobe and min(asked.nprobe, MOST_LISTS)
    condition = decode_filter(asked.filter, limits)
    return SearchOptions(asked.k, condition, asked.exact, asked.target_recall, nprobe, asked.rerank)


def check_hit_count(queries: int, k: int, limits: Settings) -> None:
    if queries * k > limits.max_batch_hits:
        raise Invalid(
            f"{queries} queries × k of {k} is over the limit of {limits.max_batch_hits} hits; "
            "send smaller batches"
        )


def _make_room_for_queries(count: int, dimension: int, limits: Settings) -> None:
    """A few bytes of id stand for a whole vector."""
    if 4 * count * dimension > limits.max_body_bytes:
        raise Invalid(
            f"the vectors of {count} ids are over the limit of {limits.max_body_bytes} bytes for "
            "one request; send smaller batches"
        )
    current_share.get().take(4 * count * dimension)


@dataclass(slots=True)
class PreparedSearch:
    service: Service
    snapshot: Snapshot
    asked: wire.Search | wire.BatchSearch
    options: SearchOptions
    queries: Floats
    is_new: bool  # not stored rows, which find themselves and would flatter the audit

    @classmethod
    def single(cls, service: Service, snapshot: Snapshot, body: bytes) -> "PreparedSearch":
        asked, limits = decode_body(body, wire.Search, service.settings), service.settings
        if (asked.id is None) != bool(len(asked.vector)):
            raise Invalid("send either vector, or the id of a stored row to search by")
        if asked.id is None:
            queries = decode_vectors([asked.vector], snapshot.index, "vector".format)
        else:
            queries = stored_queries(snapshot, decode_ids([asked.id], limits, "id".format))
        return cls(
            service, snapshot, asked, search_options(asked, limits), queries, asked.id is None
        )

    @classmethod
    def batch(cls, service: Service, snapshot: Snapshot, body: bytes) -> "PreparedSearch":
        asked, limits = decode_body(body, wire.BatchSearch, service.settings), service.settings
        if (asked.ids is None) == (asked.vectors is None):
            raise Invalid("send either vectors, or the ids of stored rows to search by")
        options, count = search_options(asked, limits), len(asked.ids or asked.vectors or ())
        check_row_count(count, limits)
        check_hit_count(count, asked.k, limits)
        if asked.ids is None:
            queries = decode_vectors(asked.vectors or [], snapshot.index, "vectors[{}]".format)
        else:
            _make_room_for_queries(count, snapshot.index.dimension, limits)
            queries = stored_queries(snapshot, decode_ids(asked.ids, limits, "ids[{}]".format))
        return cls(service, snapshot, asked, options, queries, asked.ids is None)

    def cheap_plan(self) -> Plan | None:
        """Known only once the same options have been planned on this snapshot."""
        plan: Plan | None = self.snapshot.plans.get(self.options)
        is_small = self.options.k <= _CHEAP_HITS and not self.asked.include_vector
        return plan if is_small and plan and plan.cost <= _CHEAP_BYTES else None

    def run_single(self, cheap_plan: Plan | None = None) -> bytes:
        """Given a plan, it is on the event loop, and may raise `_NotCheap`."""
        asked, started = self.asked, perf_counter()
        presenter = Presenter(asked.include_metadata, asked.include_vector, self.service.settings)
        plan = cheap_plan or plan_search(self.snapshot, self.options)
        answers = plan.searcher.search(self.queries)
        result = wire.Hits([])
        if asked.explain:
            result.explain = _explain(plan, answers.work()[0].tolist(), perf_counter() - started)
        if self.is_new:
            self.service.auditor.observe(self.snapshot, self.queries)
        return self._encode(result, plan, answers, 0, presenter, cheap_plan is not None)

    def run_batch(self, before_stretch: Callable[[], None]) -> list[bytes]:
        """Each query's encoded hits. `before_stretch` may raise, to stop the work."""
        asked, queries, started = self.asked, self.queries, perf_counter()
        presenter = Presenter(asked.include_metadata, asked.include_vector, self.service.settings)
        plan = plan_search(self.snapshot, self.options)

        def search(part: slice) -> Answers:
            before_stretch()
            return plan.searcher.search(queries[part])

        stretches = map_stretches(search, len(queries), 16, STRETCH_QUERIES[plan.method])
        seconds_each = (perf_counter() - started) / max(len(queries), 1)
        if self.is_new:
            self.service.auditor.observe(self.snapshot, queries)

        results = []
        for answers in stretches:
            before_stretch()
            work = answers.work().tolist() if asked.explain else None
            for query in range(len(answers)):
                result = wire.Hits([])
                if work:
                    result.explain = _explain(plan, work[query], seconds_each)
                results.append(self._encode(result, plan, answers, query, presenter))
        return results

    def _encode(
        self,
        result: wire.Hits,
        plan: Plan,
        answers: Answers,
        query: int,
        presenter: Presenter,
        must_be_cheap: bool = False,
    ) -> bytes:
        """The result, with one query's hits in it."""
        ids, distances = answers.ids(query), answers.distances(query)
        if self.asked.max_distance is not None:
            del distances[bisect_right(distances, self.asked.max_distance) :]
        stored = answers.metadata(query, _METADATA_BYTES) if presenter.with_metadata else []
        if stored is None and must_be_cheap:
            raise _NotCheap
        if stored is None or presenter.with_vectors:
            rows = rows_at(plan.segments, answers.places()[query, : len(distances)])
            return filled(result, presenter.complete(map(wire.Hit, ids, distances), rows))
        if stored:
            result.hits = list(map(wire.Hit, ids, distances, presenter.metadata(stored)))
        else:
            result.hits = list(map(wire.Hit, ids, distances))
        return presenter.encode(result)


def _explain(plan: Plan, work: list[int], seconds: float) -> wire.Explanation:
    lists, scanned, reranked, exactly = work
    return wire.Explanation(
        plan.method, plan.matching, lists, scanned, reranked, exactly, 1000 * seconds
    )
