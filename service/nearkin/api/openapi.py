"""The OpenAPI schema. FastAPI describes the pydantic bodies, and this adds the other kinds."""

from collections.abc import Sequence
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
    """The route that describes these others."""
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
    return schema | {"security": [{"key": []}, {}]}
