"""The routes that train, compare, compact, and download a model."""

from functools import partial
from typing import Annotated

from fastapi import Query, Request, Response

from nearkin.api.admission.access import Access, Scope
from nearkin.api.admission.capacity import current_share
from nearkin.api.bodies import schemas
from nearkin.api.routing import Options, Routes
from nearkin.api.service import Using
from nearkin.api.waiting import run_and_wait
from nearkin.catalogue.idempotency import KeyedRequest
from nearkin.engine.descriptions import Job
from nearkin.engine.store_requests import Comparison, FieldChoice, TrainingRequest

routes = Routes("training", prefix="/v1/indexes/{name}")


@routes.add("POST", "/train", Access.ADMIN, lane="write", body=Options(), status_code=202)
async def train(
    name: str,
    service: Using,
    request: Request,
    watch: schemas.Watch,
    asked: TrainingRequest | None = None,
    idempotency_key: schemas.IdempotencyKey = None,
) -> Job:
    """Trains on the samples or, if there are none, on the stored rows. Searches go on meanwhile."""
    asked = asked or TrainingRequest()
    retry = KeyedRequest.of(idempotency_key, "train", asked.model_dump_json().encode())
    start = partial(service.engine.jobs.train, name, asked.options(), retry, asked.using)
    return await run_and_wait(start, watch.wait, request)


@routes.add("POST", "/compare", Access.ADMIN, lane="write", body=Options(), status_code=202)
async def compare(
    name: str,
    service: Using,
    request: Request,
    watch: schemas.Watch,
    body: Comparison | None = None,
) -> Job:
    """Trains and measures several models on this index's data, and keeps none of them."""
    start = partial(service.engine.jobs.compare, name, body or Comparison(candidates=None))
    return await run_and_wait(start, watch.wait, request)


@routes.add("POST", "/compact", Access.ADMIN, lane="write", status_code=202)
async def compact(name: str, service: Using, request: Request, watch: schemas.Watch) -> Job:
    """Removes every deleted row from the files now, without waiting for upkeep."""
    return await run_and_wait(partial(service.engine.jobs.compact, name), watch.wait, request)


@routes.add(
    "GET",
    "/model",
    Access.READ,
    lane="read",
    scope=Scope.INDEX,
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {"schema": {"format": "binary"}}}}},
)
def download_model(name: str, service: Using, asked: Annotated[FieldChoice, Query()]) -> Response:
    """The rotation, centroids and codebooks, as a .npz archive."""
    index = service.engine.index(name)
    current_share.get().take(len(archive := index.export_model(asked.using)))
    return Response(
        archive,
        media_type="application/octet-stream",
        headers={"Content-Disposition": f'attachment; filename="{index.snapshot.index.name}.npz"'},
    )
