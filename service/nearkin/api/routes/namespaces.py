"""The routes that list and delete namespaces."""

from typing import Annotated

from fastapi import Query, Response

from nearkin.api.admission.access import Access, Scope
from nearkin.api.bodies.encoding import respond
from nearkin.api.bodies.schemas import BriefIdempotencyKey
from nearkin.api.routing import Routes
from nearkin.api.service import Using
from nearkin.catalogue.idempotency import KeyedRequest
from nearkin.engine.columns import NamespacePage
from nearkin.engine.store_requests import NamespaceListing

routes = Routes("namespaces", prefix="/v1/indexes/{name}/namespaces")


@routes.add("GET", "", Access.READ, lane="read", scope=Scope.NAMESPACE, answer=NamespacePage)
def list_namespaces(
    name: str, asked: Annotated[NamespaceListing, Query()], service: Using
) -> Response:
    """Pages through the namespaces that have rows, in the order of their names."""
    return respond(service.engine.index(name).namespaces(asked))


@routes.add("DELETE", "", Access.WRITE, lane="write", scope=Scope.NAMESPACE, status_code=204)
def delete_namespace(
    name: str,
    namespace: Annotated[str, Query(alias="name", description="Empty for the default namespace")],
    service: Using,
    idempotency_key: BriefIdempotencyKey = None,
) -> None:
    """Deletes all of a namespace's rows, if it has any."""
    retry = KeyedRequest.of(idempotency_key, "drop", b"", is_brief=True)
    service.engine.index(name).delete_namespace(namespace, retry)
