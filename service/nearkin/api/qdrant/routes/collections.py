"""Qdrant's routes for collections."""

from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from nearkin.api.admission.access import Access, Scope
from nearkin.api.qdrant import configs
from nearkin.api.qdrant.bodies import decode
from nearkin.api.qdrant.envelope import QdrantRoutes
from nearkin.api.qdrant.payload_indexes import (
    NewPayloadIndex,
    payload_schema,
    with_index,
    without_index,
)
from nearkin.api.qdrant.routes.writes import COMPLETED
from nearkin.api.service import Body, Service, Using
from nearkin.catalogue.indexes import NoSuchIndex
from nearkin.engine.grants import current_grant
from nearkin.engine.requests import Matching
from nearkin.engine.store_requests import IndexChoice, refusal_of
from nearkin.errors import Conflict
from nearkin.index_record import IndexRecord

routes = QdrantRoutes("/collections")


@routes.add("GET", "", Access.READ, Scope.INDEX)
async def list_collections(body: Body, service: Using) -> dict[str, Any]:
    everything = IndexChoice(prefix="", limit=None, cursor=None)
    found = await service.on_thread("read", lambda: service.engine.indexes.find(everything))
    return {"collections": [{"name": configs.name_of(i.name, i.metadata)} for i in found.indexes]}


@routes.add("PUT", "/{collection}", Access.ADMIN, Scope.STORE, configs.NewCollection)
async def create_collection(collection: str, body: Body, service: Using) -> bool:
    def create() -> None:
        try:
            asked = configs.new_index(collection, decode(body, configs.NewCollection))
            service.engine.indexes.create(asked)
        except ValidationError as error:
            raise refusal_of(error.errors()) from None
        except Conflict:  # LlamaIndex looks for these words, in the first 200 bytes
            shown = collection[: 100 if collection.isascii() else 10]
            raise Conflict(f"Collection `{shown}` already exists!") from None

    await service.on_thread("write", create)
    return True


@routes.add("GET", "/{name}/exists", Access.READ, Scope.NAMESPACE)
async def collection_exists(name: str, body: Body, service: Using) -> dict[str, bool]:
    try:
        await service.snapshots.current(name, may_lag=True)
    except NoSuchIndex:
        return {"exists": False}
    return {"exists": True}


@routes.add("GET", "/{name}", Access.READ, Scope.NAMESPACE)
async def describe_collection(name: str, body: Body, service: Using) -> dict[str, Any]:
    """Describes a collection. A key that is bound to a namespace learns nothing of the others."""

    def describe() -> dict[str, Any]:
        index, is_tenant = service.engine.index(name), current_grant.get().namespace is not None
        record, count = index.snapshot.index, index.count(Matching())
        coded = sum(f.live_rows - f.unindexed for f in record.fields if f.dimension and f.model_id)
        return {
            "status": "green",  # every point is searchable as soon as it is written
            "optimizer_status": "ok",
            "points_count": count,
            "indexed_vectors_count": count if is_tenant else coded,
            "segments_count": 1 if is_tenant else max(1, len(index.snapshot.segments)),
            "config": configs.config_of(record, shows_metadata=not is_tenant),
            "payload_schema": payload_schema(index, service.settings),
        }

    return await service.on_thread("read", describe)


async def _revise(service: Service, name: str, edit: Callable[[IndexRecord], IndexRecord]) -> None:
    await service.on_thread("write", lambda: service.engine.indexes.revise(name, edit))


@routes.add("PATCH", "/{name}", Access.ADMIN, Scope.STORE, configs.Changes)
async def update_collection(name: str, body: Body, service: Using) -> bool:
    asked = decode(body, configs.Changes)
    await _revise(service, name, lambda index: configs.changed(index, asked))
    return True


@routes.add("DELETE", "/{name}", Access.ADMIN, Scope.STORE)
async def delete_collection(name: str, body: Body, service: Using) -> bool:
    """Deletes a collection with its aliases. False if the name is unknown, or is an alias."""

    def delete() -> bool:
        try:
            service.engine.indexes.delete(name, with_aliases=True)
        except (NoSuchIndex, Conflict):
            return False
        return True

    return await service.on_thread("write", delete)


@routes.add("PUT", "/{name}/index", Access.ADMIN, Scope.STORE, NewPayloadIndex)
async def create_payload_index(name: str, body: Body, service: Using) -> dict[str, Any]:
    asked = decode(body, NewPayloadIndex)
    await _revise(service, name, lambda index: with_index(index, asked))
    return COMPLETED


@routes.add("DELETE", "/{name}/index/{field}", Access.ADMIN, Scope.STORE)
async def delete_payload_index(name: str, field: str, body: Body, service: Using) -> dict[str, Any]:
    await _revise(service, name, lambda index: without_index(index, field))
    return COMPLETED
