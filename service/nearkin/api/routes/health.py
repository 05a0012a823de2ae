from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from nearkin.api import schemas
from nearkin.api.metrics import Metrics
from nearkin.api.service import Using

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def check_alive() -> schemas.Health:
    """Answers once the process is up."""
    return schemas.Health()


@router.get("/readyz")
async def check_ready(service: Using) -> schemas.Health:
    """Answers 503 if the database is out of reach, the folder replaced, or the server stopping."""
    await service.readiness.check()
    return schemas.Health()


@router.get(
    "/metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
)
def read_metrics(service: Using) -> Response:
    """For Prometheus. Covers all of the server's processes."""
    return Response(generate_latest(Metrics(service)), media_type=CONTENT_TYPE_PLAIN_0_0_4)
