"""The OpenAPI schema. FastAPI describes the pydantic bodies, and this adds the other kinds."""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec
from fastapi import Response
from fastapi.openapi.utils import get_openapi
from fastapi.responses import JSONResponse

from nearkin.api.admission.access import Access, Scope
from nearkin.api.routing import NPY, File, Route, Rows

_REFERENCE = "#/components/schemas/{name}"
_BINARY = {"schema": {"type": "string", "format": "binary"}}


def schema_route(routes: Sequence[Route]) -> Route:
    """The route that serves the schema of these routes."""
    schema = cache(lambda: _describe(routes))

    def openapi() -> Response:
        return JSONResponse(schema())

    return Route(openapi, "GET", "/openapi.json", Access.READ, lane="read", scope=Scope.NAMESPACE)


def _describe(routes: Sequence[Route]) -> dict[str, Any]:
    schema = get_openapi(
        title="Nearkin",
        summary="Vector search that trains its own index and measures its recall",
        version=version("nearkin"),
        routes=[route.operation for route in routes],
    )
    structs = []

    def as_json(struct: type[msgspec.Struct]) -> dict[str, Any]:
        structs.append(struct)
        return {"application/json": {"schema": {"$ref": _REFERENCE.format(name=struct.__name__)}}}

    for route in routes:
        operation = schema["paths"][route.path][route.method.lower()]
        if isinstance(route.body, Rows):
            content = as_json(route.body.shape) | ({NPY: _BINARY} if route.body.or_file else {})
            operation["requestBody"] = {"required": True, "content": content}
        elif isinstance(route.body, File):
            content = {"application/octet-stream": _BINARY}
            operation["requestBody"] = {"required": True, "content": content}
        if route.answer:
            operation["responses"]["200"]["content"] = as_json(route.answer)
    components = schema["components"]
    components["schemas"] |= msgspec.json.schema_components(structs, ref_template=_REFERENCE)[1]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    _suit_generators(schema)
    return schema | {"security": [{"key": []}, {}]}


def _suit_generators(schema: dict[str, Any]) -> None:
    """Rewrites the schema so that generators, such as openapi-typescript, make the right types.

    They take an object that lists no fields to be empty, and a field with a default to be always
    there, which is true only of answers.
    """
    for part in _parts(schema):
        if part.get("type") in ("object", ["object", "null"]) and "properties" not in part:
            part.setdefault("additionalProperties", True)
    bodies = [part["requestBody"] for part in _parts(schema["paths"]) if "requestBody" in part]
    for shape in _referred_to(bodies, schema["components"]["schemas"]):
        for name, field in shape["properties"].items():
            shape["properties"][name] = _with_inner_default(field)


def _with_inner_default(field: dict[str, Any]) -> dict[str, Any]:
    """The field, with any default on its type and not on itself."""
    if field.get("default") is None:
        return {word: value for word, value in field.items() if word != "default"}
    labels = {word: field[word] for word in ("title", "description") if word in field}
    return labels | {"anyOf": [{word: field[word] for word in field if word not in labels}]}


def _referred_to(start: Any, components: dict[str, Any]) -> list[dict[str, Any]]:
    """The components that a part of the schema leads to, in any number of steps."""
    found, pending = {}, [start]
    while pending:
        for part in _parts(pending.pop()):
            if "$ref" in part and (name := part["$ref"].rpartition("/")[2]) not in found:
                found[name] = components[name]
                pending.append(components[name])
    return list(found.values())


def _parts(value: Any) -> Iterator[dict[str, Any]]:
    """Every object within a JSON value."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from _parts(inner)
