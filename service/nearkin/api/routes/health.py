"""The routes for health checks and metrics."""

from fastapi import Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from nearkin.api.admission.access import Access
from nearkin.api.bodies import schemas
from nearkin.api.monitoring.metrics import Metrics
from nearkin.api.routing import Routes
from nearkin.api.service import Using

routes = Routes("health")


@routes.add("GET", "/healthz", Access.HEALTH, lane=None)
async def check_alive() -> schemas.Health:
    """Answers once the process is up."""
    return schemas.Health()


@routes.add("GET", "/readyz", Access.HEALTH, lane=None)
async def check_ready(service: Using) -> schemas.Health:
    """Answers 503 if the database, the folder or the worker fails, or the server is stopping."""
    await service.readiness.check()
    return schemas.Health()


@routes.add(
    "GET",
    "/metrics",
    Access.READ,
    lane=None,
    response_class=Response,
    responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
)
def read_metrics(service: Using) -> Response:
    """The metrics of all the server's processes, for Prometheus."""
    return Response(generate_latest(Metrics(service)), media_type=CONTENT_TYPE_PLAIN_0_0_4)
