"""The routes that rank points: `query`, the older `search` and `recommend`, and facets."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import groupby
from time import perf_counter
from typing import Any

from nearkin._native import InMemoryOnly
from nearkin.api.admission.access import Access, Scope
from nearkin.api.qdrant.bodies import decode, decode_each, unsupported
from nearkin.api.qdrant.envelope import QdrantRoutes, enveloped, on_thread
from nearkin.api.qdrant.groups import count_values, find_groups
from nearkin.api.qdrant.query_bodies import (
    Batch,
    FacetRequest,
    QueryRequest,
    RecommendRequest,
    SearchRequest,
)
from nearkin.api.qdrant.ranking import Points, Ranker
from nearkin.api.qdrant.records import Records
from nearkin.api.qdrant.steps import DEFAULT_LIMIT, translate_alike, translate_query
from nearkin.api.service import Body, Service, Using
from nearkin.engine import Index
from nearkin.engine.query import check_batch
from nearkin.engine.stages.rounds import NotCheap
from nearkin.settings import Settings

routes = QdrantRoutes("/collections/{name}")
_reading = partial(routes.add, "POST", access=Access.READ, scope=Scope.NAMESPACE)

_SMALL_BODY_BYTES = 2**17


def _records(asked: QueryRequest, index: Index, limits: Settings) -> Records:
    if asked.with_prefetch_scores:
        raise unsupported("with_prefetch_scores")
    with_vector = asked.with_vector or asked.with_vectors
    return Records(index.snapshot.index, asked.with_payload, with_vector, limits)


class _Family:
    """The three routes that share a kind of body: for one query, for a batch, and for groups."""

    def __init__(self, kind: type[QueryRequest], wrap: Callable[[Points], Any]) -> None:
        self._kind, self._wrap = kind, wrap

    def declare(self, word: str) -> None:
        for ending, handler, body, at_once in (
            ("", self._single, self._kind, self._at_once),
            ("/batch", self._batch, Batch, None),
            ("/groups", self._groups, self._kind, None),
        ):
            path = f"/points/{word}{ending}"
            label = f"{word}{ending}".replace("/", "_")
            _reading(path, body=body, at_once=at_once, label=label)(handler)

    def _at_once(self, index: Index, bodies: list[bytes], limits: Settings) -> list[bytes | None]:
        """Each query's answer, or None if it is not cheap. Alike neighbours are batched."""
        started, answers = perf_counter(), list[bytes | None]()
        for _, run in groupby([decode(body, self._kind) for body in bodies], QueryRequest.likeness):
            results = self._cheap_results(alike := list(run), index, limits)
            answers += [enveloped(one, started) for one in results] or [None] * len(alike)
        return answers

    def _cheap_results(
        self, alike: list[QueryRequest], index: Index, limits: Settings
    ) -> list[Any]:
        """Empty unless they can be answered on the event loop."""
        if not limits.ray_address:
            with suppress(NotCheap), InMemoryOnly():  # so the loop never waits for the disk
                root, records = (
                    translate_alike(alike, index, limits),
                    _records(alike[0], index, limits),
                )
                ranker = Ranker(index, limits, is_hurried=True)
                return list(map(self._wrap, ranker.answers(root, alike[0].offset or 0, records)))
        return []

    def _result(self, asked: QueryRequest, index: Index, service: Service) -> Any:
        records = _records(asked, index, limits := service.settings)
        root = translate_query(asked, index, limits, service.engine.index)
        [points] = Ranker(index, limits).answers(root, asked.offset or 0, records)
        return self._wrap(points)

    async def _single(self, name: str, body: Body, service: Using) -> Any:
        index, limits = await _opened(name, service), service.settings
        if len(body) <= _SMALL_BODY_BYTES and (
            results := self._cheap_results([decode(body, self._kind)], index, limits)
        ):
            return results[0]
        return await on_thread(
            service, "search", lambda: self._result(decode(body, self._kind), index, service)
        )

    async def _batch(self, name: str, body: Body, service: Using) -> list[Any]:
        index, limits = await _opened(name, service), service.settings

        def work() -> list[Any]:
            listed = decode_each(decode(body, Batch).searches, self._kind, "searches", limits)
            deepest = max(((a.limit or DEFAULT_LIMIT) + (a.offset or 0) for a in listed), default=0)
            check_batch(len(listed), min(deepest, limits.max_k), limits)
            return [self._result(asked, index, service) for asked in listed]

        return await on_thread(service, "read", work)

    async def _groups(self, name: str, body: Body, service: Using) -> Any:
        index, limits = await _opened(name, service), service.settings

        def work() -> Any:
            asked = decode(body, self._kind)
            records = _records(asked, index, limits)
            return {"groups": find_groups(asked, index, limits, service.engine.index, records)}

        return await on_thread(service, "search", work)


async def _opened(name: str, service: Service) -> Index:
    return service.engine.index_at(await service.snapshots.current(name))


_Family(QueryRequest, lambda points: {"points": points}).declare("query")
_Family(SearchRequest, lambda points: points).declare("search")
_Family(RecommendRequest, lambda points: points).declare("recommend")


@_reading("/facet", body=FacetRequest)
async def facet(name: str, body: Body, service: Using) -> Any:
    index, limits = await _opened(name, service), service.settings
    return await on_thread(
        service, "read", lambda: {"hits": count_values(decode(body, FacetRequest), index, limits)}
    )
