"""The routes for indexes and their aliases."""

from typing import Annotated

from fastapi import Query, Response

from nearkin.api.admission.access import Access, Scope
from nearkin.api.bodies import schemas
from nearkin.api.routing import Options, Routes
from nearkin.api.service import Using
from nearkin.catalogue.idempotency import KeyedRequest
from nearkin.engine import store_requests
from nearkin.engine.descriptions import Index, Indexes, Schema

routes = Routes("indexes")


@routes.add(
    "POST",
    "/v1/indexes",
    Access.ADMIN,
    lane="write",
    body=Options(),
    status_code=201,
    responses={200: {"model": Index, "description": "It was there, and exist_ok was sent"}},
)
def create_index(body: store_requests.NewIndex, service: Using, response: Response) -> Index:
    index, is_new = service.engine.indexes.create(body)
    response.status_code = 201 if is_new else 200
    return index


@routes.add("GET", "/v1/indexes", Access.READ, lane="read", scope=Scope.INDEX)
def list_indexes(service: Using, asked: Annotated[store_requests.IndexChoice, Query()]) -> Indexes:
    """Lists the indexes, in the order of their names."""
    return service.engine.indexes.find(asked)


@routes.add("GET", "/v1/indexes/{name}", Access.READ, lane="read", scope=Scope.INDEX)
def describe_index(name: str, service: Using) -> Index:
    return service.engine.indexes.describe(name)


@routes.add("GET", "/v1/indexes/{name}/schema", Access.READ, lane="read", scope=Scope.NAMESPACE)
def describe_schema(name: str, service: Using) -> Schema:
    """The part of an index's description that every key of that index may read."""
    return service.engine.indexes.schema(name)


@routes.add("PATCH", "/v1/indexes/{name}", Access.ADMIN, lane="write", body=Options())
def change_index(
    name: str,
    body: store_requests.IndexChanges,
    service: Using,
    idempotency_key: schemas.IdempotencyKey = None,
) -> Index:
    retry = KeyedRequest.of(idempotency_key, "settings", body.model_dump_json().encode())
    return service.engine.indexes.configure(name, body, retry)


@routes.add("DELETE", "/v1/indexes/{name}", Access.ADMIN, lane="write", status_code=204)
def delete_index(name: str, service: Using) -> None:
    """Deletes the index, and cancels its jobs. An index that has an alias is refused."""
    service.engine.indexes.delete(name)


@routes.add("GET", "/v1/aliases", Access.READ, lane="read", scope=Scope.INDEX)
def list_aliases(service: Using) -> schemas.Aliases:
    aliases = service.engine.indexes.aliases()
    return schemas.Aliases(aliases=[schemas.Alias(alias=a, index=i) for a, i in aliases.items()])


@routes.add("PUT", "/v1/aliases/{alias}", Access.ADMIN, lane="write", body=Options())
def set_alias(
    alias: str,
    body: store_requests.AliasTarget,
    service: Using,
    idempotency_key: schemas.IdempotencyKey = None,
) -> schemas.Alias:
    """Creates the alias, or switches it to another index in one step."""
    retry = KeyedRequest.of(idempotency_key, "alias", alias.encode())
    return schemas.Alias(
        alias=alias, index=service.engine.indexes.set_alias(alias, body.index, retry)
    )


@routes.add("DELETE", "/v1/aliases/{alias}", Access.ADMIN, lane="write", status_code=204)
def delete_alias(alias: str, service: Using) -> None:
    service.engine.indexes.delete_alias(alias)
