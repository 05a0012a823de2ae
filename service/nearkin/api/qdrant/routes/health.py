"""Qdrant's routes for the version and for health checks."""

import re

from fastapi import Request
from fastapi.responses import PlainTextResponse

from nearkin.api.admission.access import Access
from nearkin.api.routes.health import read_metrics
from nearkin.api.routing import Routes
from nearkin.api.service import Using

routes = Routes("qdrant")

_MINOR_VERSIONS = range(10, 22)  # of Qdrant's API, that this port can stand in for
_CLIENT = re.compile(r"(?:python-client|qdrant-js)/1\.(\d{1,3})\.")


@routes.add("GET", "/", Access.HEALTH, lane=None)
async def qdrant_version(request: Request) -> dict[str, str]:
    """Gives the version nearest the client's, since a client warns if they differ by over 0.1."""
    client = _CLIENT.search(request.headers.get("user-agent", ""))
    wanted = int(client[1]) if client else _MINOR_VERSIONS[-1]
    minor = min(_MINOR_VERSIONS, key=lambda spoken: abs(spoken - wanted))
    return {"title": "Nearkin, with Qdrant's API", "version": f"1.{minor}.0"}


@routes.add("GET", "/healthz", Access.HEALTH, lane=None)
@routes.add("GET", "/livez", Access.HEALTH, lane=None)
async def qdrant_check_alive() -> PlainTextResponse:
    return PlainTextResponse("healthz check passed")


@routes.add("GET", "/readyz", Access.HEALTH, lane=None)
async def qdrant_check_ready(service: Using) -> PlainTextResponse:
    await service.readiness.check()
    return PlainTextResponse("all shards are ready")


routes.add("GET", "/metrics", Access.READ, lane=None)(read_metrics)
