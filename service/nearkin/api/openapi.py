"""Puts the msgspec bodies into the OpenAPI schema, beside those that FastAPI derives."""

from typing import Any

import msgspec
from fastapi import FastAPI

from nearkin.api import schemas

_REFERENCE = "#/components/schemas/{name}"
_documented: list[type[msgspec.Struct]] = []

ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": schemas.Error, "description": "Refused; nothing was stored"},
    "5XX": {"model": schemas.Error, "description": "The server could not answer"},
}


def _content(kind: type[msgspec.Struct]) -> dict[str, Any]:
    _documented.append(kind)
    return {"application/json": {"schema": {"$ref": _REFERENCE.format(name=kind.__name__)}}}


def bodies(
    request: type[msgspec.Struct], response: type[msgspec.Struct], binary_type: str | None = None
) -> dict[str, Any]:
    """For a route's `openapi_extra`."""
    accepted = _content(request)
    if binary_type:
        accepted[binary_type] = {"schema": {"type": "string", "format": "binary"}}
    return {
        "requestBody": {"required": True, "content": accepted},
        "responses": {"200": {"content": _content(response)}},
    }


def complete_schema(app: FastAPI) -> None:
    derive = app.openapi

    def openapi() -> dict[str, Any]:
        schema = derive()
        components = schema["components"]
        components["schemas"] |= msgspec.json.schema_components(
            _documented, ref_template=_REFERENCE
        )[1]
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"key": []}, {}]
        return schema

    app.openapi = openapi  # type: ignore[method-assign]
