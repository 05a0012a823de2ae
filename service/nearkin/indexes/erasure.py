"""Erases what jobs, which outlive their index, have kept of its users' files."""

from sqlalchemy import Connection, Text, cast, select, update

from nearkin.storage.tables import indexes, jobs

_ERASED = "the cause was erased when the index was deleted"


def erase_orphaned_imports(connection: Connection) -> None:
    """An import's error may quote a cell, and its options and result name the file's columns.

    Its state and its counts stay. Empty options mark an import that has been erased.
    """
    orphans = select(*jobs.c["id", "state", "error", "result"]).where(
        jobs.c.kind == "import",
        jobs.c.index_id.not_in(select(indexes.c.id)),
        cast(jobs.c.options, Text) != "{}",
    )
    for job in connection.execute(orphans.order_by(jobs.c.id)).all():
        counts = job.result and {
            name: value if isinstance(value, int) else None for name, value in job.result.items()
        }
        error = _ERASED if job.state == "failed" else job.error
        erasure = update(jobs).filter_by(id=job.id).values(options={}, result=counts, error=error)
        connection.execute(erasure)
