"""The routes that take a file. It goes to disk as it arrives, and is never held whole."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, TypeVar

from anyio import CapacityLimiter, from_thread, to_thread
from fastapi import Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field
from starlette.concurrency import run_in_threadpool

from nearkin.api.admission.access import Access
from nearkin.api.bodies import schemas, wire
from nearkin.api.bodies.decoding import as_stored, check_row_count, decode_vectors
from nearkin.api.bodies.encoding import respond
from nearkin.api.bodies.parsing import decode_body
from nearkin.api.routing import NPY, File, Routes, Rows
from nearkin.api.service import Service, Using, read_body
from nearkin.errors import Invalid
from nearkin.formats import FORMATS, FileOptions
from nearkin.indexes import samples, uploads
from nearkin.indexes.idempotency import KeyedRequest
from nearkin.storage.catalogue import IndexRecord

routes = Routes("files", prefix="/v1/indexes/{name}")

T = TypeVar("T")

_CHUNK_BYTES = 2**20
# A file of samples is parsed within its request, by a process of its own.
_sampling = CapacityLimiter(4)


def _is_npy(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith(NPY)


def _option(description: str) -> Any:
    return Field(None, description=description, max_length=256)


class FileQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: str | None = _option(f"{', '.join(FORMATS)}; add .gz to a gzipped text format")
    id_column: str | None = _option("By default the column called id. Empty numbers the rows")
    vector_column: str | None = _option(
        "A name, a path such as result.embedding, a pattern such as dim_*, or a range such as x..z"
    )
    metadata_column: str | None = _option("A column of objects, whose fields become the row's own")
    ignore: tuple[str, ...] = Field((), description="A column or a pattern to leave out")
    text_column: tuple[str, ...] = Field(
        (), description="A CSV column or a pattern to keep as text, though it looks like numbers"
    )
    header: bool | None = Field(None, description="Whether a CSV file names its columns")
    delimiter: str | None = _option("Of a CSV file")
    decimal: str | None = _option("A CSV file's decimal mark: a point or a comma")
    encoding: str | None = _option("Of a text file; UTF-8 by default")
    escapes: bool | None = Field(
        None, description="Whether a backslash starts an escape, as in Postgres's text format"
    )

    def options(self, request: Request) -> FileOptions:
        if not (self.format or _is_npy(request)):
            raise Invalid(f"say what the file is with ?format=, one of {', '.join(FORMATS)}")
        return FileOptions(self.format or "npy", **self.model_dump(exclude={"format"}))


@routes.add("POST", "/imports", Access.ADMIN, lane="upload", body=File(), status_code=202)
async def import_file(
    name: str,
    request: Request,
    service: Using,
    asked: Annotated[FileQuery, Query()],
    idempotency_key: schemas.IdempotencyKey = None,
) -> schemas.Job:
    """Stores the file, and queues a job that adds all of its rows or, on any error, none."""
    index, options = await run_in_threadpool(service.store.record, name), asked.options(request)

    def queue(chunks: Iterator[bytes]) -> schemas.Job:
        with uploads.receive(service.store, index, options, chunks) as upload:
            retry = KeyedRequest.of(idempotency_key, "imports", upload.fingerprint())
            job = service.scheduler.request_import(index.id, upload, retry)
        return schemas.Job.of(job)

    return await _with_stream(request, queue)


@routes.add(
    "POST",
    "/samples",
    Access.ADMIN,
    lane="write",
    body=Rows(wire.Samples, or_file=True),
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
    index = await run_in_threadpool(service.store.record, name)

    def add_file(chunks: Iterator[bytes]) -> int:
        with (
            uploads.receive(service.store, index, asked.options(request), chunks) as upload,
            upload.read(service.store, index) as rows,
        ):
            retry = KeyedRequest.of(idempotency_key, "samples", upload.fingerprint())
            vectors = (batch.vectors for batch in rows.batches)
            return samples.add_sample_batches(service.store, index, vectors, retry)

    if request.query_params or _is_npy(request):
        total = await _with_stream(request, add_file, _sampling)
    else:
        body = await read_body(request)
        total = await run_in_threadpool(_add_json, service, index, body, idempotency_key)
    return respond(wire.SampleTotal(total))


@routes.add("DELETE", "/samples", Access.ADMIN, lane="write", status_code=204)
def delete_samples(name: str, service: Using) -> None:
    samples.delete_samples(service.store, name)


def _add_json(service: Service, index: IndexRecord, body: bytes, key: str | None) -> int:
    if body.startswith(b"\x93NUMPY"):
        raise Invalid(f"the body is a .npy file; send it with 'Content-Type: {NPY}'")
    naming, raws = "vectors[{}]".format, decode_body(body, wire.Samples, service.settings).vectors
    check_row_count(len(raws), service.settings)
    vectors = as_stored(decode_vectors(raws, index, naming), index, naming)
    return samples.add_samples(service.store, index, vectors, KeyedRequest.of(key, "samples", body))


async def _with_stream(
    request: Request, work: Callable[[Iterator[bytes]], T], limiter: CapacityLimiter | None = None
) -> T:
    """Runs `work` on a thread, which draws the body from the event loop as it needs it."""
    stream = request.stream()

    async def next_chunk() -> bytes:
        parts, size = [], 0
        while size < _CHUNK_BYTES and (part := await anext(stream, b"")):
            parts.append(part)
            size += len(part)
        return b"".join(parts)

    chunks = iter(lambda: from_thread.run(next_chunk), b"")
    return await to_thread.run_sync(work, chunks, limiter=limiter)
