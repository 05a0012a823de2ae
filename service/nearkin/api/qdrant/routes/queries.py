"""The routes that rank points: `query`, the older `search` and `recommend`, and facets."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import groupby
from time import perf_counter
from typing import Any

from nearkin._native import InMemoryOnly
from nearkin.api.admission.access import Access, Scope
from nearkin.api.bodies.encoding import Allowance
from nearkin.api.qdrant.bodies import decode, decode_each, unsupported
from nearkin.api.qdrant.envelope import QdrantRoutes, enveloped
from nearkin.api.qdrant.facets import count_values
from nearkin.api.qdrant.groups import find_groups
from nearkin.api.qdrant.projection import Projection
from nearkin.api.qdrant.query_bodies import (
    FacetRequest,
    QueryBatch,
    QueryRequest,
    RecommendRequest,
    SearchRequest,
)
from nearkin.api.qdrant.ranking import EncodedPoints, Ranker
from nearkin.api.qdrant.steps import DEFAULT_LIMIT, translate_alike, translate_query
from nearkin.api.service import Body, Service, Using
from nearkin.engine import Index
from nearkin.engine.query import check_batch
from nearkin.engine.stages.rounds import NotCheap
from nearkin.settings import Settings

routes = QdrantRoutes("/collections/{name}")
_reading = partial(routes.add, "POST", access=Access.READ, scope=Scope.NAMESPACE)

_SMALL_BODY_BYTES = 2**17


def _projection(asked: QueryRequest, index: Index, allowance: Allowance) -> Projection:
    if asked.with_prefetch_scores:
        raise unsupported("with_prefetch_scores")
    with_vector = asked.with_vector or asked.with_vectors
    return Projection(index.snapshot.index, asked.with_payload, with_vector, allowance)


class _QueryRoutes:
    """The three routes that share a kind of body: for one query, for a batch, and for groups."""

    def __init__(self, kind: type[QueryRequest], wrap: Callable[[EncodedPoints], Any]) -> None:
        self._kind, self._wrap = kind, wrap

    def declare(self, word: str) -> None:
        for ending, handler, body, at_once in (
            ("", self._single, self._kind, self._at_once),
            ("/batch", self._batch, QueryBatch, None),
            ("/groups", self._groups, self._kind, None),
        ):
            path = f"/points/{word}{ending}"
            label = f"{word}{ending}".replace("/", "_")
            _reading(path, body=body, at_once=at_once, label=label)(handler)

    def _at_once(self, index: Index, bodies: list[bytes], limits: Settings) -> list[bytes | None]:
        """Each query's answer, or None if it is not cheap. A run of alike ones is one batch."""
        started, answers = perf_counter(), list[bytes | None]()
        for _, run in groupby([decode(body, self._kind) for body in bodies], QueryRequest.likeness):
            results = self._cheap_results(alike := list(run), index, limits)
            answers += [enveloped(one, started) for one in results] or [None] * len(alike)
        return answers

    def _cheap_results(
        self, alike: list[QueryRequest], index: Index, limits: Settings
    ) -> list[Any]:
        """The results of alike queries, or none if they cannot be had on the event loop."""
        if not limits.ray_address:
            with suppress(NotCheap), InMemoryOnly():  # so the loop never waits for the disk
                root = translate_alike(alike, index, limits)
                projection = _projection(alike[0], index, Allowance(limits))
                ranker = Ranker(index, limits, on_event_loop=True)
                return list(map(self._wrap, ranker.answers(root, alike[0].offset or 0, projection)))
        return []

    def _result(
        self, asked: QueryRequest, index: Index, service: Service, allowance: Allowance
    ) -> Any:
        projection, limits = _projection(asked, index, allowance), service.settings
        root = translate_query(asked, index, limits, service.engine.index)
        [points] = Ranker(index, limits).answers(root, asked.offset or 0, projection)
        return self._wrap(points)

    async def _single(self, name: str, body: Body, service: Using) -> Any:
        index, limits = await _opened(name, service), service.settings
        if len(body) <= _SMALL_BODY_BYTES and (
            results := self._cheap_results([decode(body, self._kind)], index, limits)
        ):
            return results[0]
        return await service.on_thread(
            "search",
            lambda: self._result(decode(body, self._kind), index, service, Allowance(limits)),
        )

    async def _batch(self, name: str, body: Body, service: Using) -> list[Any]:
        index, limits = await _opened(name, service), service.settings

        def work() -> list[Any]:
            listed = decode_each(decode(body, QueryBatch).searches, self._kind, "searches", limits)
            deepest = max(((a.limit or DEFAULT_LIMIT) + (a.offset or 0) for a in listed), default=0)
            option = "limit and offset" if deepest <= limits.max_k else "a capped limit"
            check_batch(len(listed), {option: min(deepest, limits.max_k)}, limits)
            allowance = Allowance(limits)
            return [self._result(asked, index, service, allowance) for asked in listed]

        return await service.on_thread("read", work)

    async def _groups(self, name: str, body: Body, service: Using) -> Any:
        index, limits = await _opened(name, service), service.settings

        def work() -> Any:
            asked = decode(body, self._kind)
            projection = _projection(asked, index, Allowance(limits))
            return {"groups": find_groups(asked, index, limits, service.engine.index, projection)}

        return await service.on_thread("search", work)


async def _opened(name: str, service: Service) -> Index:
    return service.engine.index_at(await service.snapshots.current(name))


_QueryRoutes(QueryRequest, lambda points: {"points": points}).declare("query")
_QueryRoutes(SearchRequest, lambda points: points).declare("search")
_QueryRoutes(RecommendRequest, lambda points: points).declare("recommend")


@_reading("/facet", body=FacetRequest)
async def facet(name: str, body: Body, service: Using) -> Any:
    index, limits = await _opened(name, service), service.settings
    return await service.on_thread(
        "read", lambda: {"hits": count_values(decode(body, FacetRequest), index, limits)}
    )
