"""The queue of jobs: how one is added, claimed, retried and ended.

A worker claims a job for a short lease and keeps renewing it. Each claim raises the job's fence,
and whatever a job publishes first checks its fence in the same transaction, so a worker that has
lost its lease, or whose job was cancelled, can change nothing.
"""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, insert, update

from nearkin.catalogue.database import Database
from nearkin.catalogue.indexes import read_index
from nearkin.catalogue.jobs import ACTIVE, JobRecord, Kind, State, active_jobs, read_job
from nearkin.catalogue.tables import jobs, new_id
from nearkin.errors import Conflict, NotFound
from nearkin.index_record import IndexRecord

MOST_LOSSES = 3
# With waits that double from a second, these sit out an outage of eight minutes.
MOST_OUTAGES = 10


class LeaseLost(Exception):
    """The job was cancelled, or has passed to another worker."""


class Queue:
    """Moves jobs from state to state. All but `claim` work in the caller's transaction."""

    def __init__(self, database: Database, lease_seconds: float) -> None:
        self._database, self._lease_seconds = database, lease_seconds

    def add(
        self,
        connection: Connection,
        index: IndexRecord,
        kind: Kind,
        options: dict[str, Any],
        automatic: bool,
    ) -> JobRecord:
        """Queues a job. Call under the index's lock."""
        job_id = new_id()
        connection.execute(
            insert(jobs).values(
                id=job_id,
                index_id=index.id,
                index_name=index.name,
                kind=kind,
                automatic=automatic,
                options=options,
                state="queued",
                progress=0,
                fence=0,
                losses=0,
                created_at=self._database.now,
            )
        )
        return read_job(connection, job_id)

    def cancel(self, connection: Connection, job_id: str) -> JobRecord:
        read_job(connection, job_id)
        self._end(connection, (jobs.c.id == job_id) & jobs.c.state.in_(ACTIVE), "cancelled")
        job = read_job(connection, job_id)
        if job.state != "cancelled":
            raise Conflict(f"the job has already {job.state}, so it cannot be cancelled")
        return job

    def withdraw(self, connection: Connection, job: JobRecord) -> None:
        """Removes an automatic job that a user's request has made pointless."""
        connection.execute(delete(jobs).where(jobs.c.id == job.id, jobs.c.state.in_(ACTIVE)))

    @staticmethod
    def claimable(active: list[JobRecord], kinds: Collection[Kind], now: float) -> JobRecord | None:
        # A job that is waiting out an outage keeps its turn.
        busy = [job for job in active if job.state == "running" or (job.lease_expires or 0) >= now]
        for job in active:
            is_free = job.lease_expires is None or job.lease_expires < now
            if job.kind in kinds and is_free and not any(map(job.excludes, busy)):
                return job
        return None

    def claim(self, seen: JobRecord) -> JobRecord | None:
        """Takes the lease on a job like `seen`, or returns None if none can be claimed now."""
        database, now = self._database, self._database.now
        try:
            with database.write() as connection:
                read_index(connection, seen.index_id, lock=True)
                active = active_jobs(connection, index_id=seen.index_id)
                job = self.claimable(active, [seen.kind], database.clock(connection))
                if job is None:
                    return None
                if job.state == "running":
                    self.lose(connection, job, "its worker stopped answering")
                claim = update(jobs).filter_by(id=job.id, state="queued")
                claim = claim.values(state="running", fence=jobs.c.fence + 1, started_at=now)
                claimed = connection.execute(claim.values(lease_expires=now + self._lease_seconds))
                return read_job(connection, job.id) if claimed.rowcount else None
        except NotFound:  # the index was deleted, and its jobs cancelled with it
            return None

    def renew(self, connection: Connection, job: JobRecord, progress: float | None = None) -> None:
        """Extends the lease, or raises LeaseLost. No cancel can come until the transaction ends."""
        renewal = update(jobs).where(_held(job))
        renewal = renewal.values(lease_expires=self._database.now + self._lease_seconds)
        if not connection.execute(renewal.values(progress=progress or jobs.c.progress)).rowcount:
            raise LeaseLost

    def succeed(self, connection: Connection, job: JobRecord, result: dict[str, Any]) -> None:
        if not self._end(connection, _held(job), "succeeded", result=result, progress=1):
            raise LeaseLost

    def fail(self, connection: Connection, job: JobRecord, error: str) -> None:
        self._end(connection, _held(job), "failed", error=error)

    def release(
        self, connection: Connection, job: JobRecord, losses: int = 0, wait: float = 0
    ) -> None:
        """Puts the job back for any worker to start again."""
        not_before = self._database.now + wait if wait else None
        requeue = update(jobs).where(_held(job)).values(state="queued", progress=0)
        connection.execute(requeue.values(lease_expires=not_before, losses=job.losses + losses))

    def lose(self, connection: Connection, job: JobRecord, reason: str) -> None:
        """Requeues a job whose attempt neither succeeded nor failed, up to a limit."""
        if job.losses + 1 < MOST_LOSSES:
            self.release(connection, job, losses=1)
        else:
            self.fail(connection, job, f"gave up after {job.losses + 1} attempts: {reason}")

    def postpone(self, connection: Connection, job: JobRecord, reason: str) -> None:
        """Requeues a job after an outage, with a wait. Upkeep has its backoff instead."""
        if job.automatic:
            self.lose(connection, job, reason)
        elif job.losses + 1 < MOST_OUTAGES:
            self.release(connection, job, losses=1, wait=2**job.losses)
        else:
            self.fail(connection, job, f"gave up after {MOST_OUTAGES} attempts: {reason}")

    def _end(
        self, connection: Connection, which: ColumnElement[bool], state: State, **columns: Any
    ) -> bool:
        ending = update(jobs).where(which).values(state=state, finished_at=self._database.now)
        return connection.execute(ending.values(lease_expires=None, **columns)).rowcount > 0


def _held(job: JobRecord) -> ColumnElement[bool]:
    return (jobs.c.id == job.id) & (jobs.c.state == "running") & (jobs.c.fence == job.fence)
