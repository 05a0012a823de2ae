"""Copies a whole catalogue from one database to another, for backups and restores."""

from sqlalchemy import Connection, insert, select, update

from nearkin.catalogue import tables
from nearkin.catalogue.garbage import IS_UPLOAD
from nearkin.catalogue.manifest import store_files

# The only garbage worth keeping: the uploads of imports that have yet to end.
_AWAITED_UPLOADS = select(tables.garbage).where(
    IS_UPLOAD,
    tables.garbage.c.job_id.in_(select(tables.jobs.c.id).filter_by(finished_at=None)),
)


def files_to_copy(connection: Connection) -> list[str]:
    return [*store_files(connection), *connection.scalars(_AWAITED_UPLOADS)]


def copy_tables(source: Connection, target: Connection) -> None:
    """A job that was running is queued again in the copy."""
    for table in tables.metadata.sorted_tables:
        if table is tables.identity:  # the copy goes its own way from here on
            continue
        rows = _AWAITED_UPLOADS if table is tables.garbage else select(table)
        step = 1 if table is tables.log else 1000  # an entry can be as large as a request
        for some in source.execute(rows.execution_options(yield_per=step)).mappings().partitions():
            target.execute(insert(table), list(map(dict, some)))
    running = update(tables.jobs).filter_by(state="running")
    target.execute(running.values(state="queued", progress=0, lease_expires=None))
