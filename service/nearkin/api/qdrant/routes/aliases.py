"""Qdrant's routes for aliases."""

from typing import Any

from nearkin.api.admission.access import Access, Scope
from nearkin.api.qdrant.bodies import Shape, decode
from nearkin.api.qdrant.envelope import QdrantRoutes
from nearkin.api.qdrant.names import new_name, shown_name, stored_name
from nearkin.api.service import Body, Using
from nearkin.engine.indexes import AliasChange
from nearkin.errors import Invalid

routes = QdrantRoutes()


class _Create(Shape):
    alias_name: str
    collection_name: str


class _Delete(Shape):
    alias_name: str


class _Rename(Shape):
    old_alias_name: str
    new_alias_name: str


class _Action(Shape):
    create_alias: _Create | None = None
    delete_alias: _Delete | None = None
    rename_alias: _Rename | None = None


class _Actions(Shape):
    actions: list[_Action]


def _change(action: _Action) -> AliasChange:
    if create := action.create_alias:
        alias = new_name(create.alias_name, "an alias")
        return AliasChange(added=alias, target=stored_name(create.collection_name))
    if delete := action.delete_alias:
        return AliasChange(removed=stored_name(delete.alias_name))
    if rename := action.rename_alias:
        alias = new_name(rename.new_alias_name, "an alias")
        return AliasChange(added=alias, removed=stored_name(rename.old_alias_name))
    raise Invalid("an action is create_alias, delete_alias or rename_alias")


@routes.add("POST", "/collections/aliases", Access.ADMIN, Scope.STORE, _Actions)
async def change_aliases(body: Body, service: Using) -> bool:
    changes = list(map(_change, decode(body, _Actions).actions))
    await service.on_thread("write", lambda: service.engine.indexes.change_aliases(changes))
    return True


def _listed(aliases: dict[str, str]) -> dict[str, Any]:
    pairs = (map(shown_name, pair) for pair in aliases.items())
    return {"aliases": [{"alias_name": alias, "collection_name": name} for alias, name in pairs]}


@routes.add("GET", "/aliases", Access.READ, Scope.INDEX)
async def list_aliases(body: Body, service: Using) -> dict[str, Any]:
    return _listed(await service.on_thread("read", service.engine.indexes.aliases))


@routes.add("GET", "/collections/{name}/aliases", Access.READ, Scope.INDEX)
async def list_collection_aliases(name: str, body: Body, service: Using) -> dict[str, Any]:
    own = (await service.snapshots.current(name, may_lag=True)).index.name
    aliases = await service.on_thread("read", service.engine.indexes.aliases)
    return _listed({alias: index for alias, index in aliases.items() if index == own})
