"""Waits for a job to end, or for an index to settle."""

import math
import time
from collections.abc import Callable
from datetime import timedelta

from nearkin.client.answers import IndexInfo, Job
from nearkin.client.encoding import checked_name
from nearkin.client.errors import JobFailed, TimedOut
from nearkin.client.transport import Transport

# A flush is retried within this time. Other upkeep waits for minutes.
_SHORT_BACKOFF = timedelta(seconds=30)


def job_id(job: Job | str) -> str:
    return checked_name(job.id if isinstance(job, Job) else job)


def deadline_after(timeout: float | None) -> float:
    return math.inf if timeout is None else time.monotonic() + timeout


async def wait_for_job(
    transport: Transport,
    job: Job | str,
    timeout: float | None = None,
    watch: Callable[[Job], object] | None = None,
) -> Job:
    deadline = deadline_after(timeout)
    while True:
        hold = min(0.2 if watch else 10, transport.timeout / 2, deadline - time.monotonic())
        job = await transport.call("job", job_id(job), Job, {"wait": max(hold, 0)})
        if watch:
            watch(job)
        if job.state == "succeeded":
            return job
        if job.has_ended:
            raise JobFailed(job)
        if time.monotonic() >= deadline:
            raise TimedOut(f"the {job.kind} job {job.id} is still {job.state} after {timeout} s")


async def wait_for_upkeep(
    transport: Transport,
    name: str,
    timeout: float | None,
    until: Callable[[IndexInfo], object] | None,
) -> IndexInfo:
    """Waits until the index has no pending jobs, or `until` is true of it.

    Failed upkeep gets one retry if that comes soon. Otherwise its failure is raised.
    """
    deadline, first_failure = deadline_after(timeout), None
    while True:
        index = await transport.call("describe", name, IndexInfo)
        if not index.pending_jobs or (until and until(index)):
            return index
        if error := index.last_error:
            first_failure = first_failure or error.job
            if error.retry_at and (
                error.job != first_failure or error.retry_at - error.failed_at > _SHORT_BACKOFF
            ):
                failure = JobFailed(await transport.call("job", job_id(error.job), Job))
                failure.add_note(f"{index.name} has not settled: {error}.")
                raise failure
        if time.monotonic() >= deadline:
            cause = f"; {error}" if error else ""
            raise TimedOut(f"{index.name} still has work pending after {timeout} s{cause}")
        await transport.sleep(0.2)
