"""The life of a file: listed as loose, reserved, written, adopted, retired, swept.

A file is listed before it is written, so a crash at any point leaves nothing behind for good, and
only listed files are removed, so a folder opened with the wrong database loses nothing.
"""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection, delete, exists, insert, select, update

from nearkin.storage.container import Contents, serialize
from nearkin.storage.database import Database
from nearkin.storage.files import Files, SweptAway
from nearkin.storage.tables import jobs, loose_files

# Time for a process that has just read the catalogue to map the files that it names.
GRACE_SECONDS = 1.0
_UPLOAD_SECONDS = 3600.0
IS_UPLOAD = loose_files.c.key.endswith(".upload")


def write_loose(
    database: Database, files: Files, contents: Mapping[str, Contents], job_id: str | None
) -> None:
    reserve_loose(database, files, contents.keys(), job_id)
    for key, content in contents.items():
        files.write(key, serialize(content), reserved=True)


def reserve_loose(
    database: Database, files: Files, keys: Collection[str], job_id: str | None
) -> None:
    """The files are kept while the job runs or, with no job, for an hour."""
    with database.write() as connection:
        deadline = database.clock(connection) + (0 if job_id else _UPLOAD_SECONDS)
        listed = [{"key": key, "job_id": job_id, "remove_after": deadline} for key in keys]
        connection.execute(insert(loose_files), listed)
    # A job that was cancelled runs on for a moment, and its files may be swept at any point.
    with database.write() as connection:
        still_listed = select(loose_files.c.key).where(loose_files.c.key.in_(list(keys)))
        if len(connection.execute(still_listed.with_for_update()).all()) != len(keys):
            raise SweptAway
        for key in keys:
            files.reserve(key)


def adopt(connection: Connection, files: Files, keys: Collection[str]) -> None:
    """Call in the transaction that first refers to the files."""
    adopted = connection.execute(delete(loose_files).where(loose_files.c.key.in_(keys)))
    if adopted.rowcount != len(keys) or not all(map(files.exists, keys)):
        raise SweptAway


def abandon(connection: Connection, key: str) -> None:
    connection.execute(update(loose_files).filter_by(key=key).values(remove_after=0))


def retire(database: Database, connection: Connection, keys: Collection[str]) -> None:
    """Call in the transaction that drops the last reference to the files."""
    if keys:
        deadline = database.clock(connection) + GRACE_SECONDS
        connection.execute(
            insert(loose_files), [{"key": k, "remove_after": deadline} for k in keys]
        )


def sweep(database: Database, files: Files) -> None:
    # What a job writes is of use to that attempt alone. What it reads must wait for the next.
    is_wanted = exists().where(
        jobs.c.id == loose_files.c.job_id,
        (jobs.c.state == "running") | ((jobs.c.state == "queued") & IS_UPLOAD),
    )
    is_due = (loose_files.c.remove_after <= database.now) & ~is_wanted
    with database.read() as connection:
        due = connection.execute(select(loose_files.c.key).where(is_due).limit(256)).scalars().all()
    if not due:
        return
    # Under the lock, so that no file is adopted while it is being removed.
    with database.write() as connection:
        chosen = loose_files.c.key.in_(due) & is_due
        gone = connection.execute(delete(loose_files).where(chosen).returning(loose_files.c.key))
        files.remove(gone.scalars())
