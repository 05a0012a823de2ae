"""Waits for a job to end."""

import math
import time
from collections.abc import Callable

from nearkin.client.answers import Job, decode
from nearkin.client.connection import Connection
from nearkin.client.encoding import path_part
from nearkin.client.errors import JobFailed, TimedOut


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
