"""The routes that create, list and revoke keys."""

from typing import Annotated

from fastapi import Query, Response

from nearkin.api.admission.access import Access
from nearkin.api.bodies import schemas
from nearkin.api.routing import Options, Routes
from nearkin.api.service import Using
from nearkin.engine.keys import KeyChoice, KeyRequest, NewKey

routes = Routes("keys", prefix="/v1/keys")


@routes.add("POST", "", Access.ADMIN, lane="write", body=Options(), status_code=201)
def create_key(body: KeyRequest, service: Using, response: Response) -> NewKey:
    """Creates a key. Only its hash is stored, so it cannot be shown again."""
    response.headers["Cache-Control"] = "no-store"
    return service.engine.keys.create(body)


@routes.add("GET", "", Access.ADMIN, lane="read", quiet=True)
def list_keys(service: Using, asked: Annotated[KeyChoice, Query()]) -> schemas.Keys:
    """Lists the keys, newest first."""
    return schemas.Keys(keys=service.engine.keys.find(asked))


@routes.add("DELETE", "/{id}", Access.ADMIN, lane="write", status_code=204)
def revoke_key(id: str, service: Using) -> None:
    """Revokes a key. Once this is answered, every server refuses the key."""
    service.engine.keys.revoke(id)
