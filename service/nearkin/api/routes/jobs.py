"""The routes that list, wait for and cancel jobs."""

from functools import partial
from typing import Annotated

from fastapi import Query, Request

from nearkin.api.admission.access import Access, Scope
from nearkin.api.bodies import schemas
from nearkin.api.routing import Routes
from nearkin.api.service import Using
from nearkin.api.waiting import run_and_wait
from nearkin.engine.descriptions import Job
from nearkin.engine.store_requests import JobChoice

routes = Routes("jobs", prefix="/v1/jobs")


@routes.add("GET", "", Access.READ, lane="read", scope=Scope.NAMESPACE)
def list_jobs(service: Using, asked: Annotated[JobChoice, Query()]) -> schemas.Jobs:
    """Lists the jobs, newest first."""
    return schemas.Jobs(jobs=service.engine.jobs.find(asked))


@routes.add("GET", "/{id}", Access.READ, lane="read", scope=Scope.NAMESPACE)
async def watch_job(id: str, service: Using, request: Request, watch: schemas.Watch) -> Job:
    """Describes a job, after any `wait` for its end. A server that is stopping does not wait."""
    return await run_and_wait(partial(service.engine.jobs.get, id), watch.wait, request)


@routes.add("POST", "/{id}/cancel", Access.ADMIN, lane="write")
def cancel_job(id: str, service: Using) -> Job:
    """Cancels a job. A cancelled training leaves the index as it was."""
    return service.engine.jobs.cancel(id)
