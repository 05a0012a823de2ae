"""Holds a request's answer until its job has ended, for as long as `?wait=` allows."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from fastapi import Request
from starlette.concurrency import run_in_threadpool

from nearkin.api.service import Service
from nearkin.catalogue.jobs import ACTIVE
from nearkin.engine.descriptions import Job
from nearkin.errors import Overloaded

_LOOKS_PER_SECOND = 200  # for all who wait, together


async def run_and_wait(work: Callable[[], Job], seconds: float, request: Request) -> Job:
    """Runs `work` on a thread, and waits for the job that it starts or finds."""
    return await wait_for(await run_in_threadpool(work), seconds, request)


async def wait_for(job: Job, seconds: float, request: Request) -> Job:
    """Polls a job until it ends or time is up. The request gives up its lane's slot first."""
    service: Service = request.state.service
    deadline = time.monotonic() + seconds
    await request.scope["lane_slot"].aclose()
    service.watchers += 1
    try:
        while job.state in ACTIVE and (left := deadline - time.monotonic()) > 0:
            if service.readiness.is_stopping or await request.is_disconnected():
                break
            await asyncio.sleep(min(left, max(0.1, service.watchers / _LOOKS_PER_SECOND)))
            # A 429 would say that the job was not started, and the caller would start another.
            with suppress(Overloaded):
                job = await service.on_thread("read", partial(service.engine.jobs.get, job.id))
        return job
    finally:
        service.watchers -= 1
