from fastapi.responses import PlainTextResponse

from nearkin.api.admission.access import Access
from nearkin.api.routes.health import read_metrics
from nearkin.api.routing import Routes
from nearkin.api.service import Using

routes = Routes("qdrant")

# That of the API which is spoken. Clients warn unless theirs is within one minor version.
_API_VERSION = "1.20.0"


@routes.add("GET", "/", Access.HEALTH, lane=None)
async def qdrant_version() -> dict[str, str]:
    return {"title": "Nearkin, with Qdrant's API", "version": _API_VERSION}


@routes.add("GET", "/healthz", Access.HEALTH, lane=None)
@routes.add("GET", "/livez", Access.HEALTH, lane=None)
async def qdrant_check_alive() -> PlainTextResponse:
    return PlainTextResponse("healthz check passed")


@routes.add("GET", "/readyz", Access.HEALTH, lane=None)
async def qdrant_check_ready(service: Using) -> PlainTextResponse:
    await service.readiness.check()
    return PlainTextResponse("all shards are ready")


routes.add("GET", "/metrics", Access.READ, lane=None)(read_metrics)
