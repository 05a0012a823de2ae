import io

from fastapi import Response

from nearkin.api.admission.access import Access
from nearkin.api.admission.capacity import current_share
from nearkin.api.bodies import schemas
from nearkin.api.routing import Options, Routes
from nearkin.api.service import Using
from nearkin.errors import NotFound
from nearkin.indexes.idempotency import KeyedRequest
from nearkin.quantize.archive import save
from nearkin.quantize.options import TrainingOptions

routes = Routes("training", prefix="/v1/indexes/{name}")


@routes.add("POST", "/train", Access.ADMIN, lane="write", body=Options(), status_code=202)
def train(
    name: str,
    service: Using,
    options: TrainingOptions | None = None,
    idempotency_key: schemas.IdempotencyKey = None,
) -> schemas.Job:
    """Trains on the samples or, if there are none, on the stored rows. Searches go on meanwhile."""
    options = options or TrainingOptions()
    retry = KeyedRequest.of(idempotency_key, "train", options.model_dump_json().encode())
    job = service.scheduler.request_training(name, options, retry)
    return schemas.Job.of(job)


@routes.add("POST", "/compare", Access.ADMIN, lane="write", body=Options(), status_code=202)
def compare(name: str, service: Using, body: schemas.Comparison | None = None) -> schemas.Job:
    """Trains and measures several models on this index's data, and keeps none of them."""
    job = service.scheduler.request_comparison(name, body.candidates if body else None)
    return schemas.Job.of(job)


@routes.add("POST", "/compact", Access.ADMIN, lane="write", status_code=202)
def compact(name: str, service: Using) -> schemas.Job:
    """Removes every deleted row from the files now, without waiting for upkeep."""
    return schemas.Job.of(service.scheduler.request_compaction(name))


@routes.add(
    "GET",
    "/model",
    Access.READ,
    lane="read",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {"schema": {"format": "binary"}}}}},
)
def download_model(name: str, service: Using) -> Response:
    """The rotation, centroids and codebooks, as a .npz archive."""
    snapshot = service.store.snapshot(name)
    if snapshot.model is None:
        raise NotFound(f"{name!r} has no model yet; train it with POST /v1/indexes/{name}/train")
    save(snapshot.model.model, archive := io.BytesIO())
    current_share.get().take(archive.tell())
    return Response(
        archive.getvalue(),
        media_type="application/octet-stream",
        headers={"Content-Disposition": f'attachment; filename="{snapshot.index.name}.npz"'},
    )
