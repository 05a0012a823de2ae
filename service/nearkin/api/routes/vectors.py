from fastapi import Response

from nearkin.api.admission.access import Access
from nearkin.api.bodies import wire
from nearkin.api.bodies.decoding import decode_vectors
from nearkin.api.bodies.encoding import Encoder, respond
from nearkin.api.bodies.schemas import BriefIdempotencyKey
from nearkin.api.bodies.structs import decode_body
from nearkin.api.routing import Routes, Rows
from nearkin.api.service import Body, Using
from nearkin.catalogue.idempotency import KeyedRequest
from nearkin.engine import Batch, requests

routes = Routes("vectors", prefix="/v1/indexes/{name}/vectors")


@routes.add(
    "POST", "", Access.ADMIN, lane="write", body=Rows(wire.Upsert), answer=wire.Upserted, quiet=True
)
def upsert_vectors(
    name: str, body: Body, service: Using, idempotency_key: BriefIdempotencyKey = None
) -> Response:
    """Adds rows, replacing any with the same id. All are durable and searchable, or none is."""
    index, limits = service.engine.index(name), service.settings
    asked = decode_body(body, wire.Upsert, limits)
    raws = [item.vector for item in asked.items]
    vectors = decode_vectors(raws, index.snapshot.index, "items[{}].vector".format)
    ids, metadata = [item.id for item in asked.items], [item.metadata for item in asked.items]
    batch = Batch(ids, vectors, metadata, asked.namespace)
    retry = KeyedRequest.of(idempotency_key, "upsert", body, is_brief=True)
    if asked.delete is not None:
        return respond(wire.Upserted(*index.replace(asked.delete, batch, retry)))
    return respond(wire.Upserted(index.write(batch, retry)))


@routes.add(
    "POST", "/fetch", Access.READ, lane="read", body=Rows(requests.Fetch), answer=wire.Items
)
def fetch_vectors(name: str, body: Body, service: Using) -> Response:
    """Unknown ids are left out."""
    index, limits = service.engine.index(name), service.settings
    asked = decode_body(body, requests.Fetch, limits)
    return respond(wire.Items([]), Encoder(asked.include_vector, limits).items(index.fetch(asked)))


@routes.add(
    "POST",
    "/update",
    Access.ADMIN,
    lane="write",
    body=Rows(wire.Update),
    answer=wire.Updated,
    quiet=True,
)
def update_metadata(
    name: str, body: Body, service: Using, idempotency_key: BriefIdempotencyKey = None
) -> Response:
    """Unknown ids are passed over, and not counted."""
    index, limits = service.engine.index(name), service.settings
    asked = decode_body(body, wire.Update, limits)
    ids, patches = [item.id for item in asked.items], [item.metadata for item in asked.items]
    retry = KeyedRequest.of(idempotency_key, "update", body, is_brief=True)
    return respond(wire.Updated(index.update(ids, patches, retry, asked.namespace)))


@routes.add(
    "POST", "/delete", Access.ADMIN, lane="write", body=Rows(requests.Delete), answer=wire.Deleted
)
def delete_vectors(
    name: str, body: Body, service: Using, idempotency_key: BriefIdempotencyKey = None
) -> Response:
    """Counts the rows that were really removed."""
    index, limits = service.engine.index(name), service.settings
    asked = decode_body(body, requests.Delete, limits)
    retry = KeyedRequest.of(idempotency_key, "delete", body, is_brief=True)
    return respond(wire.Deleted(index.delete(asked, retry)))


@routes.add(
    "POST", "/count", Access.READ, lane="read", body=Rows(requests.Matching), answer=wire.Counted
)
def count_vectors(name: str, body: Body, service: Using) -> Response:
    index, limits = service.engine.index(name), service.settings
    return respond(wire.Counted(index.count(decode_body(body, requests.Matching, limits))))


@routes.add(
    "POST", "/list", Access.READ, lane="read", body=Rows(requests.Listing), answer=wire.Page
)
def list_vectors(name: str, body: Body, service: Using) -> Response:
    """Pages through the rows in the order of their ids."""
    index, limits = service.engine.index(name), service.settings
    asked = decode_body(body, requests.Listing, limits)
    rows, cursor = index.page(asked)
    return respond(wire.Page([], cursor), Encoder(asked.include_vector, limits).items(rows))
