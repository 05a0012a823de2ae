"""The routes that take a file. It goes to disk as it arrives, and is never held whole."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, TypeVar

from anyio import CapacityLimiter, from_thread, to_thread
from fastapi import Query, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from nearkin.api.admission.access import Access, Scope
from nearkin.api.bodies import schemas, wire
from nearkin.api.bodies.curl import refuse_form, refuse_stripped
from nearkin.api.bodies.encoding import respond
from nearkin.api.bodies.structs import decode_body
from nearkin.api.routing import NPY, File, Routes, Rows
from nearkin.api.service import Service, Using, read_body
from nearkin.api.waiting import wait_for
from nearkin.catalogue.idempotency import KeyedRequest
from nearkin.engine.descriptions import Job
from nearkin.engine.store_requests import FieldChoice, FileQuery
from nearkin.errors import Invalid
from nearkin.formats import FORMATS, FileOptions
from nearkin.index_record import IndexRecord
from nearkin.indexes.decoding import decode_vectors

routes = Routes("files", prefix="/v1/indexes/{name}")

T = TypeVar("T")

_CHUNK_BYTES = 2**20
_CURL_TYPE = "application/x-www-form-urlencoded"
# A file of samples is parsed within its request, by a process of its own.
_sampling = CapacityLimiter(4)


def _has_type(request: Request, content_type: str) -> bool:
    return request.headers.get("content-type", "").lower().startswith(content_type)


def _samples_are_a_file(request: Request) -> bool:
    """Every URL parameter but `using` says how to read a file."""
    return bool(request.query_params.keys() - {"using"}) or _has_type(request, NPY)


def _file_options(asked: FileQuery, request: Request) -> FileOptions:
    if not (asked.format or asked.filename or _has_type(request, NPY)):
        raise Invalid(
            f"say what the file is with ?format=, one of {', '.join(FORMATS)}, and send its bytes "
            "as they are, as curl --data-binary @FILE does"
        )
    return asked.options()


@routes.add(
    "POST",
    "/imports",
    Access.WRITE,
    lane="upload",
    scope=Scope.NAMESPACE,
    body=File(),
    status_code=202,
)
async def import_file(
    name: str,
    request: Request,
    service: Using,
    asked: Annotated[schemas.WatchedImport, Query()],
    idempotency_key: schemas.IdempotencyKey = None,
) -> Job:
    """Stores the file, and queues a job that adds all of its rows or, on any error, none."""
    index = await run_in_threadpool(service.engine.store.record, name)
    options = _file_options(asked, request)
    given = asked.model_dump(include={"namespace", "using"})
    queue = partial(service.engine.jobs.import_file, index, options, key=idempotency_key, **given)
    return await wait_for(await _with_stream(request, options, queue), asked.wait, request)


@routes.add(
    "POST",
    "/samples",
    Access.ADMIN,
    lane="write",
    body=Rows(wire.Samples, or_file=_samples_are_a_file),
    answer=wire.SampleTotal,
)
async def add_samples(
    name: str,
    request: Request,
    service: Using,
    asked: Annotated[FileQuery, Query()],
    idempotency_key: schemas.IdempotencyKey = None,
) -> Response:
    """Adds vectors to train on, as JSON or, with `format`, as a file. They are not searched."""
    index = await run_in_threadpool(service.engine.store.record, name)
    if _samples_are_a_file(request):
        field, options = index.chosen(asked.using), _file_options(asked, request)
        add = partial(service.engine.samples.import_file, field, options)
        add = partial(add, key=idempotency_key, stop_if_gone=partial(_stop_if_gone, request))
        total = await _with_stream(request, options, add, _sampling)
    else:
        body = await read_body(request)
        total = await run_in_threadpool(
            _add_json, service, index, asked.using, body, idempotency_key
        )
    return respond(wire.SampleTotal(total))


@routes.add("DELETE", "/samples", Access.ADMIN, lane="write", status_code=204)
def delete_samples(name: str, service: Using, asked: Annotated[FieldChoice, Query()]) -> None:
    service.engine.samples.delete(name, asked.using)


def _add_json(
    service: Service, index: IndexRecord, using: str | None, body: bytes, key: str | None
) -> int:
    if body.startswith(b"\x93NUMPY"):
        raise Invalid(
            f"the body is a .npy file; send it with 'Content-Type: {NPY}' and, from curl, with "
            "--data-binary @FILE"
        )
    asked = decode_body(body, wire.Samples, service.settings)
    if using and asked.using not in (None, using):
        raise Invalid("using is in both the URL and the body, and the two differ")
    field = index.chosen(using or asked.using)
    vectors = decode_vectors(asked.vectors, field, "vectors[{}]".format)
    retry = KeyedRequest.of(key, f"samples{field.field_name}", body)
    return service.engine.samples.add(field, vectors, retry)


def _stop_if_gone(request: Request) -> None:
    """Raises if the client has left. Requires the thread of `_with_stream`, and the body's end."""
    if from_thread.run(request.is_disconnected):
        raise ClientDisconnect


async def _with_stream(
    request: Request,
    options: FileOptions,
    work: Callable[[Iterator[bytes]], T],
    limiter: CapacityLimiter | None = None,
) -> T:
    """Runs `work` on a thread, which draws the body from the event loop as it needs it."""
    stream = request.stream()

    async def next_chunk() -> bytes:
        parts, size = [], 0
        while size < _CHUNK_BYTES and (part := await anext(stream, b"")):
            parts.append(part)
            size += len(part)
        return b"".join(parts)

    def chunks() -> Iterator[bytes]:
        if start := from_thread.run(next_chunk):
            refuse_form(start)
            if _has_type(request, _CURL_TYPE) or _has_type(request, NPY):
                refuse_stripped(start, options)
            yield start
            yield from iter(lambda: from_thread.run(next_chunk), b"")

    return await to_thread.run_sync(work, chunks(), limiter=limiter)
