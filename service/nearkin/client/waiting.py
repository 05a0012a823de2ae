"""Waits for a job to end, or for an index to settle."""

import math
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta

from nearkin.client.answers import IndexInfo, Job, decode
from nearkin.client.connection import Connection
from nearkin.client.encoding import path_part
from nearkin.client.errors import JobFailed, TimedOut

# A flush is retried within this time. Other upkeep waits for minutes.
_SHORT_BACKOFF = timedelta(seconds=30)


def job_path(job: Job | str) -> str:
    return f"/v1/jobs/{path_part(job.id if isinstance(job, Job) else job)}"


def deadline_after(timeout: float | None) -> float:
    return math.inf if timeout is None else time.monotonic() + timeout


async def wait_for_job(
    connection: Connection,
    job: Job | str,
    timeout: float | None = None,
    watch: Callable[[Job], object] | None = None,
) -> Job:
    deadline = deadline_after(timeout)
    while True:
        hold = min(0.2 if watch else 10, connection.timeout / 2, deadline - time.monotonic())
        answer = await connection.request("GET", job_path(job), query={"wait": max(hold, 0)})
        job = decode(answer, Job)
        if watch:
            watch(job)
        if job.state == "succeeded":
            return job
        if job.has_ended:
            raise JobFailed(job)
        if time.monotonic() >= deadline:
            raise TimedOut(f"the {job.kind} job {job.id} is still {job.state} after {timeout} s")


async def wait_for_upkeep(
    connection: Connection,
    describe: Callable[[], Awaitable[IndexInfo]],
    timeout: float | None,
    until: Callable[[IndexInfo], object] | None,
) -> IndexInfo:
    """Failed upkeep gets one retry if that comes soon. Otherwise its failure is raised."""
    deadline, first_failure = deadline_after(timeout), None
    while (index := await describe()).pending_jobs and not (until and until(index)):
        if error := index.last_error:
            first_failure = first_failure or error.job
            if error.retry_at and (
                error.job != first_failure or error.retry_at - error.failed_at > _SHORT_BACKOFF
            ):
                failure = JobFailed(
                    decode(await connection.request("GET", job_path(error.job)), Job)
                )
                failure.add_note(f"{index.name} has not settled: {error}.")
                raise failure
        if time.monotonic() >= deadline:
            cause = f"; {error}" if error else ""
            raise TimedOut(f"{index.name} still has work pending after {timeout} s{cause}")
        await connection.sleep(0.2)
    return index
