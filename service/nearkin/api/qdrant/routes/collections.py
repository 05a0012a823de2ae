from typing import Any, Literal

import msgspec

from nearkin.api.admission.access import Access, Scope
from nearkin.api.qdrant.bodies import Shape, decode, unsupported
from nearkin.api.qdrant.envelope import QdrantRoutes, on_thread
from nearkin.api.qdrant.names import new_name, shown_name
from nearkin.api.qdrant.vectors import METRICS, Distance
from nearkin.api.service import Body, Using
from nearkin.catalogue.indexes import NoSuchIndex
from nearkin.engine.requests import NewIndex
from nearkin.errors import Conflict

routes = QdrantRoutes("/collections")


class _Dense(Shape):
    size: int
    distance: Distance


class _Sparse(Shape):
    modifier: Literal["none", "idf"] | None = None


class _NewCollection(Shape):
    vectors: dict[str, Any] | None = None
    sparse_vectors: dict[str, _Sparse] | None = None


def _dense(sent: Any) -> dict[str, Any]:
    asked = decode(msgspec.json.encode(sent), _Dense, "vectors")
    if asked.distance not in METRICS:
        raise unsupported(f"the {asked.distance} distance")
    return {"dimension": asked.size, "metric": METRICS[asked.distance]}


@routes.add("PUT", "/{name}", Access.ADMIN, Scope.STORE, _NewCollection)
async def create_collection(name: str, body: Body, service: Using) -> bool:
    asked = decode(body, _NewCollection)
    dense = dict(asked.vectors or {})
    dense = {"": dense} if isinstance(dense.get("size"), int) else dense
    unnamed = _dense(dense.pop("")) if "" in dense else {}
    named = {new_name(key, "a vector"): _dense(one) for key, one in dense.items()}
    for key, sparse in (asked.sparse_vectors or {}).items():
        named[new_name(key, "a vector")] = {"sparse": True, "idf": sparse.modifier == "idf"}
    index = NewIndex.model_validate({"name": name, "vectors": named, **unnamed})
    try:
        await on_thread(service, "write", lambda: service.engine.indexes.create(index))
    except Conflict:
        raise Conflict(f"Collection `{shown_name(name)[:80]}` already exists!") from None
    return True


@routes.add("DELETE", "/{name}", Access.ADMIN, Scope.STORE)
async def delete_collection(name: str, body: Body, service: Using) -> bool:
    try:
        await on_thread(service, "write", lambda: service.engine.indexes.delete(name))
    except NoSuchIndex:
        return False
    return True


@routes.add("GET", "/{name}/exists", Access.READ, Scope.NAMESPACE)
async def collection_exists(name: str, body: Body, service: Using) -> dict[str, bool]:
    try:
        await service.snapshots.current(name, may_lag=True)
    except NoSuchIndex:
        return {"exists": False}
    return {"exists": True}
