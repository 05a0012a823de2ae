"""Qdrant's routes that read points without ranking them."""

from typing import Any

from msgspec import Raw

from nearkin.api.admission.access import Access, Scope
from nearkin.api.bodies.encoding import Allowance
from nearkin.api.qdrant.bodies import WithoutShardKey, decode, raw
from nearkin.api.qdrant.envelope import QdrantRoutes
from nearkin.api.qdrant.filters import translate_filter
from nearkin.api.qdrant.ids import PointId, shown_id, stored_id, stored_ids
from nearkin.api.qdrant.projection import Projection, WithPayload, WithVector, columns_of, fetch_of
from nearkin.api.qdrant.scrolling import ordered, rows_by_id
from nearkin.api.qdrant.steps import DEFAULT_LIMIT
from nearkin.api.service import Body, Service, Using
from nearkin.engine import Index
from nearkin.engine.requests import Positive
from nearkin.errors import Invalid, NotFound
from nearkin.indexes.decoding import is_absent
from nearkin.indexes.reading import count_rows, find_rows

routes = QdrantRoutes("/collections/{name}/points")


class _Retrieval(WithoutShardKey):
    ids: list[PointId]
    with_payload: WithPayload | None = None
    with_vector: WithVector | None = None
    with_vectors: WithVector | None = None  # its other spelling


class _Scroll(WithoutShardKey):
    offset: PointId | None = None
    limit: Positive | None = None
    filter: Raw = raw()
    order_by: Raw = raw()
    with_payload: WithPayload | None = None
    with_vector: WithVector | None = None
    with_vectors: WithVector | None = None


class _Count(WithoutShardKey):
    filter: Raw = raw()


def _projection(service: Service, index: Index, asked: _Retrieval | _Scroll) -> Projection:
    with_payload = True if asked.with_payload is None else asked.with_payload
    with_vector = asked.with_vector or asked.with_vectors
    return Projection(index.snapshot.index, with_payload, with_vector, Allowance(service.settings))


def _retrieved(service: Service, name: str, asked: _Retrieval) -> list[Raw]:
    projection = _projection(service, index := service.engine.index(name), asked)
    return projection.encoded(
        projection.points(index.fetch(fetch_of(stored_ids(asked.ids), projection)))
    )


@routes.add("POST", "", Access.READ, Scope.NAMESPACE, _Retrieval)
async def retrieve_points(name: str, body: Body, service: Using) -> list[Raw]:
    return await service.on_thread(
        "read", lambda: _retrieved(service, name, decode(body, _Retrieval))
    )


@routes.add("GET", "/{point}", Access.READ, Scope.NAMESPACE)
async def get_point(name: str, point: str, body: Body, service: Using) -> Raw:
    asked = _Retrieval(ids=[point], with_vector=True)
    if not (found := await service.on_thread("read", lambda: _retrieved(service, name, asked))):
        raise NotFound(f"Point with id {point} does not exist!")
    return found[0]


@routes.add("POST", "/count", Access.READ, Scope.NAMESPACE, _Count)
async def count_points(name: str, body: Body, service: Using) -> dict[str, int]:
    """Counts exactly, whatever `exact` says."""

    def count() -> int:
        index, asked = service.engine.index(name), decode(body, _Count)
        condition = translate_filter(asked.filter, index.snapshot.index, service.settings)
        return count_rows(index.snapshot, index.namespace(None), condition)

    return {"count": await service.on_thread("read", count)}


@routes.add("POST", "/scroll", Access.READ, Scope.NAMESPACE, _Scroll)
async def scroll_points(name: str, body: Body, service: Using) -> dict[str, Any]:
    return await service.on_thread("read", lambda: _page(service, name, decode(body, _Scroll)))


def _first_id(index: Index, offset: PointId) -> bytes:
    """The id at which a page starts. A UUID keeps its spelling if the native port stored that."""
    spelt = str(offset).encode()
    is_there = find_rows(index.snapshot, index.namespace(None), [spelt])
    return spelt if is_there else stored_id(offset).encode()


def _page(service: Service, name: str, asked: _Scroll) -> dict[str, Any]:
    index, limit, following = service.engine.index(name), asked.limit or DEFAULT_LIMIT, None
    projection, most = _projection(service, index, asked), service.settings.max_batch_rows
    condition = translate_filter(asked.filter, index.snapshot.index, service.settings)
    if limit > most and count_rows(index.snapshot, index.namespace(None), condition) > most:
        raise Invalid(f"limit is {limit}, and a page has at most {most} points")
    limit = min(limit, most)  # programs send a huge limit to mean every point
    if is_absent(asked.order_by):
        first = b"" if asked.offset is None else _first_id(index, asked.offset)
        rows = rows_by_id(index, condition, first, limit + 1)
        following = shown_id(rows.pop().id().decode()) if len(rows) > limit else None
        points = projection.encoded(projection.points(columns_of(rows, projection)))
    elif asked.offset is None:
        points = projection.encoded(ordered(index, condition, asked.order_by, limit, projection))
    else:
        raise Invalid("offset cannot go with order_by; page with its start_from")
    return {"points": points, "next_page_offset": following}
