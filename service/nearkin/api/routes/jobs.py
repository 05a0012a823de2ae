import asyncio
import time
from typing import Annotated

from fastapi import Query, Request
from starlette.concurrency import run_in_threadpool

from nearkin.api.admission.access import Access, Scope
from nearkin.api.bodies import schemas
from nearkin.api.routing import Routes
from nearkin.api.service import Using
from nearkin.catalogue.jobs import ACTIVE
from nearkin.engine.descriptions import Job
from nearkin.engine.requests import JobChoice

routes = Routes("jobs", prefix="/v1/jobs")

_LOOKS_PER_SECOND = 200  # for all who wait, together


@routes.add("GET", "", Access.READ, lane="read", scope=Scope.NAMESPACE)
def list_jobs(service: Using, asked: Annotated[JobChoice, Query()]) -> schemas.Jobs:
    """Newest first."""
    return schemas.Jobs(jobs=service.engine.jobs.find(asked))


@routes.add("GET", "/{id}", Access.READ, lane=None, scope=Scope.NAMESPACE)
async def watch_job(
    id: str, service: Using, request: Request, asked: Annotated[schemas.JobWatch, Query()]
) -> Job:
    """A server that is shutting down answers at once, with the job as it stands."""
    deadline = time.monotonic() + asked.wait
    service.watchers += 1
    try:
        while True:
            async with service.lanes["read"]:
                job = await run_in_threadpool(service.engine.jobs.get, id)
            left = deadline - time.monotonic() if job.state in ACTIVE else 0
            if left <= 0 or service.readiness.is_stopping or await request.is_disconnected():
                return job
            await asyncio.sleep(min(left, max(0.1, service.watchers / _LOOKS_PER_SECOND)))
    finally:
        service.watchers -= 1


@routes.add("POST", "/{id}/cancel", Access.ADMIN, lane="write")
def cancel_job(id: str, service: Using) -> Job:
    """A cancelled training leaves the index as it was."""
    return service.engine.jobs.cancel(id)
