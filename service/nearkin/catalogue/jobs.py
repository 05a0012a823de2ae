"""The records of jobs. `queue` changes their states."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, Text, bindparam, cast, delete, exists, func, select, update

from nearkin.catalogue.database import Database
from nearkin.catalogue.idempotency import forget_expired_keys
from nearkin.catalogue.tables import ID_PATTERN, indexes, jobs
from nearkin.errors import NotFound
from nearkin.index_record import UNNAMED

Kind = Literal["flush", "compact", "calibrate", "train", "import", "compare"]
State = Literal["queued", "running", "succeeded", "failed", "cancelled"]
ACTIVE: tuple[State, ...] = ("queued", "running")
_ACTIVE_JOBS = select(jobs).where(jobs.c.state.in_(ACTIVE)).order_by(jobs.c.created_at)
_OF_INDEXES = jobs.c.index_id.in_(bindparam("ids"))
_ACTIVE_JOBS_OF = _ACTIVE_JOBS.where(_OF_INDEXES)
_FAILED_KINDS = (
    select(jobs.c.index_id, jobs.c.kind)
    .where(_OF_INDEXES, jobs.c.state.not_in([*ACTIVE, "succeeded"]))
    .distinct()
)


@dataclass(frozen=True)
class JobRecord:
    """A piece of background work, as its row in the queue. `tables.jobs` explains the columns."""

    id: str
    index_id: str
    index_name: str
    kind: Kind
    automatic: bool
    options: dict[str, Any]
    state: State
    progress: float
    fence: int
    losses: int
    lease_expires: float | None
    result: dict[str, Any] | None
    error: str | None
    created_at: float
    started_at: float | None
    finished_at: float | None

    @property
    def using(self) -> str:
        """The name of the dense field that it trains, calibrates, compares or imports."""
        return str(self.options.get("using", UNNAMED))

    def excludes(self, other: "JobRecord") -> bool:
        """Whether the two cannot run at once. An index runs a flush, an import and one more."""
        same_lane = self.kind == other.kind or not {self.kind, other.kind} & {"flush", "import"}
        return same_lane and self.index_id == other.index_id and self.id != other.id


def options_using(name: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options of a job for the dense field of this name."""
    return options if name == UNNAMED else options | {"using": name}


def read_jobs(
    connection: Connection,
    limit: int | None = None,
    index_ids: Collection[str] | None = None,
    namespace: str | None = None,
    **equal: Any,
) -> list[JobRecord]:
    """Newest first. A namespace's jobs are the imports that named it."""
    query = select(jobs).filter_by(**equal).order_by(jobs.c.created_at.desc(), jobs.c.id)
    if index_ids is not None:
        query = query.where(jobs.c.index_id.in_(index_ids))
    if namespace is None:
        return [JobRecord(**row) for row in connection.execute(query.limit(limit)).mappings()]
    # As text first, since Postgres's JSON operators fail on any row that has a NUL.
    mentions = cast(jobs.c.options, Text).contains(json.dumps(namespace), autoescape=True)
    found = (JobRecord(**row) for row in connection.execute(query.where(mentions)).mappings())
    return [job for job in found if job.options.get("namespace") == namespace][:limit]


def read_job(connection: Connection, job_id: str, **among: Any) -> JobRecord:
    """`among` narrows the jobs as for `read_jobs`."""
    if ID_PATTERN.fullmatch(job_id) and (found := read_jobs(connection, id=job_id, **among)):
        return found[0]
    raise NotFound(f"there is no job with the id {job_id[:200]!r}")


def active_jobs(connection: Connection, **equal: Any) -> list[JobRecord]:
    """Oldest first."""
    query = _ACTIVE_JOBS.filter_by(**equal) if equal else _ACTIVE_JOBS
    return [JobRecord(*row) for row in connection.execute(query)]


def active_jobs_of(connection: Connection, ids: Collection[str]) -> dict[str, list[JobRecord]]:
    """Those of each of these indexes, oldest first."""
    rows = connection.execute(_ACTIVE_JOBS_OF, {"ids": list(ids)})
    return by_index(JobRecord(*row) for row in rows)


def by_index(records: Iterable[JobRecord]) -> dict[str, list[JobRecord]]:
    """An index that has none of the jobs gets an empty list."""
    grouped = defaultdict(list)
    for job in records:
        grouped[job.index_id].append(job)
    return grouped


def kinds_that_failed(connection: Connection, ids: list[str]) -> list[tuple[str, Kind]]:
    """Each of these indexes, with each kind of which it has a failed or cancelled job."""
    return list(connection.execute(_FAILED_KINDS, {"ids": ids})) if ids else []


def count_jobs(connection: Connection) -> dict[tuple[Kind, State], int]:
    counts = select(jobs.c.kind, jobs.c.state, func.count()).group_by(jobs.c.kind, jobs.c.state)
    return {(kind, state): count for kind, state, count in connection.execute(counts)}


def last_flush_error(connection: Connection, index_id: str) -> str | None:
    flushes = select(jobs.c.error).filter_by(index_id=index_id, kind="flush")
    latest = flushes.where(jobs.c.finished_at.is_not(None)).order_by(jobs.c.finished_at.desc())
    return connection.execute(latest.limit(1)).scalar()


def cancel_for_deletion(database: Database, connection: Connection, index_id: str) -> None:
    active = update(jobs).where(jobs.c.index_id == index_id, jobs.c.state.in_(ACTIVE))
    ending = active.values(state="cancelled", error="the index was deleted")
    connection.execute(ending.values(finished_at=database.now))


def forget_old(database: Database, connection: Connection) -> None:
    """Removes old jobs, and whatever else has been kept of requests for long enough."""
    forget_expired_keys(database, connection)
    erase_orphaned_imports(connection)
    # The latest success of a kind stays, or the failures before it would count again.
    age, later = database.now - jobs.c.finished_at, jobs.alias("later")
    is_routine = jobs.c.automatic & (jobs.c.kind != "train") & (jobs.c.state == "succeeded")
    is_superseded = exists().where(
        later.c.index_id == jobs.c.index_id,
        later.c.kind == jobs.c.kind,
        later.c.created_at > jobs.c.created_at,
        later.c.state == "succeeded",
    )
    is_stale = is_routine & (age > 600) & is_superseded
    connection.execute(delete(jobs).where((age > 30 * 86400) | is_stale))


def erase_orphaned_imports(connection: Connection) -> None:
    """Erases what the imports of deleted indexes quote of their files."""
    orphans = select(jobs).where(
        jobs.c.kind == "import",
        jobs.c.index_id.not_in(select(indexes.c.id)),
        cast(jobs.c.options, Text) != "{}",
    )
    for row in connection.execute(orphans.order_by(jobs.c.id)).all():
        _erase_import(connection, JobRecord(*row), "index")


def erase_imports_into(connection: Connection, index_id: str, namespace: str) -> None:
    """Erases what the ended imports into a namespace quote of their files, as it is deleted."""
    for job in read_jobs(connection, namespace=namespace, index_id=index_id):
        if job.state not in ACTIVE:
            _erase_import(connection, job, "namespace")


def _erase_import(connection: Connection, job: JobRecord, deleted: str) -> None:
    """Erases a job's error, options and result, which may quote cells, columns and a namespace.

    Its state and its counts stay. Empty options mark an import that has been erased.
    """
    counts = job.result and {
        name: value if isinstance(value, int) else None for name, value in job.result.items()
    }
    erased = f"the cause was erased when the {deleted} was deleted"
    error = erased if job.state == "failed" else job.error
    erasure = update(jobs).filter_by(id=job.id).values(options={}, result=counts, error=error)
    connection.execute(erasure)
