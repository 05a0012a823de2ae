"""The routes that write, fetch, count and list rows."""

from collections.abc import Callable
from functools import partial

from fastapi import Response
from msgspec.json import encode

from nearkin._native import InMemoryOnly
from nearkin.api.admission.access import Access, Scope
from nearkin.api.bodies import wire
from nearkin.api.bodies.encoding import Encoder, filled, respond
from nearkin.api.bodies.schemas import BriefIdempotencyKey
from nearkin.api.bodies.structs import decode_body
from nearkin.api.routing import AtOnce, Routes, Rows
from nearkin.api.service import Body, Using
from nearkin.api.writing.committing import commit
from nearkin.catalogue.idempotency import KeyedRequest
from nearkin.engine import Batch, Index, requests
from nearkin.errors import Invalid
from nearkin.indexes.checks import ABSENT
from nearkin.indexes.decoding import decode_vectors
from nearkin.indexes.writing.writer import Write
from nearkin.settings import Settings

routes = Routes("vectors", prefix="/v1/indexes/{name}/vectors")
_write = partial(
    routes.add, "POST", access=Access.WRITE, lane=None, scope=Scope.NAMESPACE, direct=True
)

# A fetch or a count within these bounds may run on the event loop.
_FEW_IDS, _SHORT_BODY_BYTES = 10, 2**12


def _one_by_one(answer: Callable[[Index, bytes, Settings], bytes | None]) -> AtOnce:
    return lambda index, bodies, limits: [answer(index, body, limits) for body in bodies]


@_write("", body=Rows(wire.Upsert), answer=wire.Upserted, quiet=True)
async def upsert_vectors(
    name: str, body: Body, service: Using, idempotency_key: BriefIdempotencyKey = None
) -> bytes:
    """Adds rows, replacing any with the same id. All are durable and searchable, or none is."""
    deletes = False

    def check(index: Index) -> Write:
        nonlocal deletes
        asked = decode_body(body, wire.Upsert, service.settings)
        raws = [item.vector for item in asked.items]
        vectors = decode_vectors(raws, index.snapshot.index, "items[{}].vector".format)
        ids, metadata = [item.id for item in asked.items], [item.metadata for item in asked.items]
        retry = KeyedRequest.of(idempotency_key, "upsert", body, is_brief=True)
        deletes = asked.delete is not None
        batch = Batch(ids, vectors, metadata, asked.namespace, [i.vectors for i in asked.items])
        return index.upserting(batch, retry, asked.delete)

    counts = await commit(service, name, len(body), check)
    return encode(wire.Upserted(*counts) if deletes else wire.Upserted(counts.added))


def _fetched(index: Index, asked: requests.Fetch, limits: Settings) -> bytes:
    return filled(wire.Items([]), Encoder(asked.include_vector, limits).items(index.fetch(asked)))


def _fetch_at_once(index: Index, body: bytes, limits: Settings) -> bytes | None:
    if len(body) <= _SHORT_BODY_BYTES and not limits.ray_address:
        asked = decode_body(body, requests.Fetch, limits)
        if len(asked.ids) <= _FEW_IDS:
            with InMemoryOnly():  # so the event loop never waits for the disk
                return _fetched(index, asked, limits)
    return None


@routes.add(
    "POST",
    "/fetch",
    Access.READ,
    lane=None,
    scope=Scope.NAMESPACE,
    body=Rows(requests.Fetch),
    answer=wire.Items,
    direct=True,
    at_once=_one_by_one(_fetch_at_once),
)
async def fetch_vectors(name: str, body: Body, service: Using) -> bytes:
    """Fetches rows by id. Unknown ids are left out."""
    index, limits = service.engine.index_at(await service.snapshots.current(name)), service.settings
    if answer := _fetch_at_once(index, body, limits):
        return answer
    return await service.on_thread(
        "read", lambda: _fetched(index, decode_body(body, requests.Fetch, limits), limits)
    )


@_write("/update", body=Rows(wire.Update), answer=wire.Updated, quiet=True)
async def update_metadata(
    name: str, body: Body, service: Using, idempotency_key: BriefIdempotencyKey = None
) -> bytes:
    """Changes metadata, by id or by a filter. Unknown ids are passed over, and not counted."""

    def check(index: Index) -> Write:
        asked = decode_body(body, wire.Update, service.settings)
        retry = KeyedRequest.of(idempotency_key, "update", body, is_brief=True)
        by_filter = [raw not in ABSENT for raw in (asked.filter, asked.metadata)]
        if by_filter != [asked.items is None] * 2:
            raise Invalid("send either items, or a filter with the metadata to merge into its rows")
        if asked.items is None:
            return index.updating_matching(asked, retry)
        ids, patches = [item.id for item in asked.items], [item.metadata for item in asked.items]
        return index.updating(ids, patches, retry, asked.namespace)

    return encode(wire.Updated((await commit(service, name, len(body), check)).removed))


@_write("/delete", body=Rows(requests.Delete), answer=wire.Deleted)
async def delete_vectors(
    name: str, body: Body, service: Using, idempotency_key: BriefIdempotencyKey = None
) -> bytes:
    """Deletes rows, and counts those that were really removed."""

    def check(index: Index) -> Write:
        asked = decode_body(body, requests.Delete, service.settings)
        return index.deleting(
            asked, KeyedRequest.of(idempotency_key, "delete", body, is_brief=True)
        )

    return encode(wire.Deleted((await commit(service, name, len(body), check)).removed))


def _count_at_once(index: Index, body: bytes, limits: Settings) -> bytes | None:
    if len(body) <= _SHORT_BODY_BYTES and not limits.ray_address:
        with InMemoryOnly():
            count = index.count_if_cheap(decode_body(body, requests.Matching, limits))
            return None if count is None else encode(wire.Counted(count))
    return None


@routes.add(
    "POST",
    "/count",
    Access.READ,
    lane=None,
    scope=Scope.NAMESPACE,
    body=Rows(requests.Matching),
    answer=wire.Counted,
    direct=True,
    at_once=_one_by_one(_count_at_once),
)
async def count_vectors(name: str, body: Body, service: Using) -> bytes:
    index, limits = service.engine.index_at(await service.snapshots.current(name)), service.settings
    if answer := _count_at_once(index, body, limits):
        return answer
    count = await service.on_thread(
        "read", lambda: index.count(decode_body(body, requests.Matching, limits))
    )
    return encode(wire.Counted(count))


@routes.add(
    "POST",
    "/list",
    Access.READ,
    lane="read",
    scope=Scope.NAMESPACE,
    body=Rows(requests.Listing),
    answer=wire.Page,
)
def list_vectors(name: str, body: Body, service: Using) -> Response:
    """Pages through the rows in the order of their ids or of a field."""
    index, limits = service.engine.index(name), service.settings
    asked = decode_body(body, requests.Listing, limits)
    rows, cursor = index.page(asked)
    return respond(wire.Page([], cursor), Encoder(asked.include_vector, limits).items(rows))


@routes.add(
    "POST",
    "/facets",
    Access.READ,
    lane="read",
    scope=Scope.NAMESPACE,
    body=Rows(requests.FacetRequest),
    answer=wire.Facets,
)
def count_facets(name: str, body: Body, service: Using) -> Response:
    """A field's values, each with the number of matching rows that have it, commonest first."""
    index, limits = service.engine.index(name), service.settings
    return respond(wire.Facets(index.facets(decode_body(body, requests.FacetRequest, limits))))
