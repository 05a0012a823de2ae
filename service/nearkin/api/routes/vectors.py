import base64

from fastapi import Response

from nearkin.api.admission.access import Access
from nearkin.api.bodies import wire
from nearkin.api.bodies.decoding import (
    Patches,
    as_stored,
    decode_filter,
    decode_ids,
    decode_metadata,
    decode_vectors,
)
from nearkin.api.bodies.encoding import Presenter, respond
from nearkin.api.bodies.parsing import decode_body
from nearkin.api.bodies.schemas import BriefIdempotencyKey
from nearkin.api.routing import Routes, Rows
from nearkin.api.service import Body, Using
from nearkin.errors import Invalid
from nearkin.indexes import reading
from nearkin.indexes.idempotency import KeyedRequest
from nearkin.indexes.writing import changes

routes = Routes("vectors", prefix="/v1/indexes/{name}/vectors")

_METADATA = "items[{}].metadata".format


@routes.add(
    "POST", "", Access.ADMIN, lane="write", body=Rows(wire.Upsert), answer=wire.Upserted, quiet=True
)
def upsert_vectors(
    name: str, body: Body, service: Using, idempotency_key: BriefIdempotencyKey = None
) -> Response:
    """Adds rows, replacing any with the same id. All are durable and searchable, or none is."""
    snapshot, limits = service.store.snapshot(name), service.settings
    items, naming = decode_body(body, wire.Upsert, limits).items, "items[{}].vector".format
    ids = decode_ids([item.id for item in items], limits, "items[{}].id".format)
    vectors = decode_vectors([item.vector for item in items], snapshot.index, naming)
    metadata = decode_metadata([item.metadata for item in items], limits, _METADATA)
    decide = changes.upsert(ids, as_stored(vectors, snapshot.index, naming), metadata)
    retry = KeyedRequest.of(idempotency_key, "upsert", body, is_brief=True)
    return respond(wire.Upserted(service.writer.write_once(snapshot, decide, retry).added))


@routes.add("POST", "/fetch", Access.READ, lane="read", body=Rows(wire.Fetch), answer=wire.Items)
def fetch_vectors(name: str, body: Body, service: Using) -> Response:
    """Unknown ids are left out."""
    snapshot, limits = service.store.snapshot(name), service.settings
    asked = decode_body(body, wire.Fetch, limits)
    rows = reading.find_rows(snapshot, decode_ids(asked.ids, limits, "ids[{}]".format))
    presenter = Presenter(asked.include_metadata, asked.include_vector, limits)
    return respond(wire.Items([]), presenter.items(list(rows.values())))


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
    snapshot, limits = service.store.snapshot(name), service.settings
    items = decode_body(body, wire.Update, limits).items
    ids = decode_ids([item.id for item in items], limits, "items[{}].id".format)
    patches = Patches([item.metadata for item in items], limits, _METADATA)
    decide = changes.update_metadata(ids, patches, limits)
    retry = KeyedRequest.of(idempotency_key, "update", body, is_brief=True)
    return respond(wire.Updated(service.writer.write_once(snapshot, decide, retry).removed))


@routes.add(
    "POST", "/delete", Access.ADMIN, lane="write", body=Rows(wire.Delete), answer=wire.Deleted
)
def delete_vectors(
    name: str, body: Body, service: Using, idempotency_key: BriefIdempotencyKey = None
) -> Response:
    """Counts the rows that were really removed."""
    snapshot, limits = service.store.snapshot(name), service.settings
    asked = decode_body(body, wire.Delete, limits)
    if (asked.ids is None) == (bytes(asked.filter) in (b"", b"null")):
        raise Invalid("send either ids or filter, to say which rows to delete")
    if asked.ids is not None:
        decide = changes.delete_ids(decode_ids(asked.ids, limits, "ids[{}]".format))
    elif condition := decode_filter(asked.filter, limits):
        reading.count_rows(snapshot, condition)  # caches the matches ahead of the write lock
        decide = changes.delete_matching(condition)
    else:
        raise Invalid("an empty filter would delete every row; to do that, delete the index")
    retry = KeyedRequest.of(idempotency_key, "delete", body, is_brief=True)
    return respond(wire.Deleted(service.writer.write_once(snapshot, decide, retry).removed))


@routes.add(
    "POST", "/count", Access.READ, lane="read", body=Rows(wire.Matching), answer=wire.Counted
)
def count_vectors(name: str, body: Body, service: Using) -> Response:
    snapshot, limits = service.store.snapshot(name), service.settings
    condition = decode_filter(decode_body(body, wire.Matching, limits).filter, limits)
    return respond(wire.Counted(reading.count_rows(snapshot, condition)))


@routes.add("POST", "/list", Access.READ, lane="read", body=Rows(wire.Listing), answer=wire.Page)
def list_vectors(name: str, body: Body, service: Using) -> Response:
    """Pages through the rows in the order of their ids."""
    snapshot, limits = service.store.snapshot(name), service.settings
    asked = decode_body(body, wire.Listing, limits)
    if asked.limit > limits.max_batch_rows:
        raise Invalid(f"limit is {asked.limit}, over the limit of {limits.max_batch_rows}")
    condition, after = decode_filter(asked.filter, limits), _read_cursor(asked.cursor)
    rows = reading.list_rows(snapshot, condition, after, asked.limit + 1)
    page = rows[: asked.limit]
    items = Presenter(asked.include_metadata, asked.include_vector, limits).items(page)
    cursor = _make_cursor(page[-1].id()) if len(rows) > len(page) else None
    return respond(wire.Page([], cursor), items)


_CURSOR_MARK = b"after:"


def _make_cursor(last_id: bytes) -> str:
    return base64.urlsafe_b64encode(_CURSOR_MARK + last_id).decode()


def _read_cursor(cursor: str | None) -> bytes:
    try:
        last_id = base64.urlsafe_b64decode(cursor or "").removeprefix(_CURSOR_MARK)
        if not cursor or _make_cursor(last_id) == cursor:
            return last_id
    except ValueError:
        pass
    raise Invalid("cursor is not one that a page returned; leave it out to start from the top")
