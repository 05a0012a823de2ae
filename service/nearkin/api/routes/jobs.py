import asyncio
import time
from typing import Annotated

from fastapi import Query, Request
from starlette.concurrency import run_in_threadpool

from nearkin.api.admission.access import Access
from nearkin.api.bodies import schemas
from nearkin.api.routing import Routes
from nearkin.api.service import Using
from nearkin.jobs.queue import ACTIVE, Job, read_job, read_jobs
from nearkin.storage.catalogue import resolve_name

routes = Routes("jobs", prefix="/v1/jobs")

_LOOKS_PER_SECOND = 200  # for all who wait, together


@routes.add("GET", "", Access.READ, lane="read")
def list_jobs(service: Using, asked: Annotated[schemas.JobChoice, Query()]) -> schemas.Jobs:
    """Newest first."""
    with service.store.database.read() as connection:
        wanted = {
            "index_id": None if asked.index is None else resolve_name(connection, asked.index),
            "kind": asked.kind,
            "state": asked.state,
        }
        found = read_jobs(
            connection, asked.limit, **{key: value for key, value in wanted.items() if value}
        )
    return schemas.Jobs(jobs=list(map(schemas.Job.of, found)))


@routes.add("GET", "/{id}", Access.READ, lane=None)
async def watch_job(
    id: str, service: Using, request: Request, asked: Annotated[schemas.JobWatch, Query()]
) -> schemas.Job:
    """A server that is shutting down answers at once, with the job as it stands."""

    def read() -> Job:
        with service.store.database.read() as connection:
            return read_job(connection, id)

    deadline = time.monotonic() + asked.wait
    service.watchers += 1
    try:
        while True:
            async with service.lanes["read"]:
                job = await run_in_threadpool(read)
            left = deadline - time.monotonic() if job.state in ACTIVE else 0
            if left <= 0 or service.readiness.is_stopping or await request.is_disconnected():
                return schemas.Job.of(job)
            await asyncio.sleep(min(left, max(0.1, service.watchers / _LOOKS_PER_SECOND)))
    finally:
        service.watchers -= 1


@routes.add("POST", "/{id}/cancel", Access.ADMIN, lane="write")
def cancel_job(id: str, service: Using) -> schemas.Job:
    """A cancelled training leaves the index as it was."""
    with service.store.database.write() as connection:
        return schemas.Job.of(service.scheduler.queue.cancel(connection, id))
