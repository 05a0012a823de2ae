"""Garbage: the files that the catalogue does not refer to, either not yet or no longer.

A new file is staged as garbage, adopted by the transaction that first refers to it, retired by the
one that last does, and swept. A bucket is swept of it twice, since a write that timed out may still
land after the first sweep.

A file is listed before it is written, so a crash at any point leaves nothing behind for good, and
only listed files are removed, so a folder opened with the wrong database loses nothing.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, exists, insert, select, true, update

from nearkin.catalogue.database import Database
from nearkin.catalogue.tables import garbage, jobs
from nearkin.errors import NearkinError
from nearkin.storage.container import Contents, serialize
from nearkin.storage.files.base import Files, SweptAway

# Time for a process that has just read the catalogue to map the files that it names.
GRACE_SECONDS = 1.0
# And more, if it has to fetch them first.
FETCH_SECONDS = 30.0
_UPLOAD_SECONDS = 3600.0
_SECOND_SWEEP_SECONDS = 600.0
IS_UPLOAD = garbage.c.key.endswith(".upload")
# Added to a file's key between its two sweeps, so that nothing can adopt it.
_SWEPT = ".swept"


def stage_files(
    database: Database, files: Files, contents: Mapping[str, Contents], job_id: str | None
) -> None:
    with staging(database, files, contents.keys(), job_id):
        for key, content in contents.items():
            files.write(key, serialize(content), reserved=True)


@contextmanager
def staging(
    database: Database, files: Files, keys: Collection[str], job_id: str | None
) -> Iterator[None]:
    """Lists new files as garbage. They are kept while the job runs or, with no job, an hour."""
    with database.write() as connection:
        deadline = database.clock(connection) + (0 if job_id else _UPLOAD_SECONDS)
        listed = [{"key": key, "job_id": job_id, "remove_after": deadline} for key in keys]
        if listed:
            connection.execute(insert(garbage), listed)
    # A job that was cancelled runs on for a moment, and its files may be swept at any point.
    with database.write() as connection:
        if not _are_listed(connection, keys):
            raise SweptAway
        for key in keys:
            files.reserve(key)
    yield
    if files.is_remote:  # an upload that ends after a sweep has brought its file back
        with database.write() as connection:
            if not _are_listed(connection, keys):
                files.remove(keys)
                raise SweptAway


def _are_listed(connection: Connection, keys: Collection[str]) -> bool:
    return len(_lock(connection, garbage.c.key.in_(list(keys)))) == len(keys)


def _lock(connection: Connection, which: ColumnElement[bool]) -> Sequence[Row[Any]]:
    return connection.execute(select(garbage).where(which).order_by("key").with_for_update()).all()


def _unlist(connection: Connection, which: ColumnElement[bool]) -> Sequence[Row[Any]]:
    """Deletes these rows, and returns them."""
    if rows := _lock(connection, which):
        connection.execute(delete(garbage).where(garbage.c.key.in_([row.key for row in rows])))
    return rows


def adopt(connection: Connection, files: Files, keys: Collection[str]) -> None:
    """Takes staged files off the list. Call in the transaction that first refers to them."""
    adopted = _unlist(connection, garbage.c.key.in_(keys))
    # A sweep may have failed to commit. None takes a running job's files, and a bucket is slow.
    in_doubt = [row.key for row in adopted if not (row.job_id and files.is_remote)]
    if len(adopted) != len(keys) or not all(map(files.exists, in_doubt)):
        raise SweptAway


def hand_to_job(connection: Connection, key: str, job_id: str) -> None:
    """Keeps a staged upload until the job ends. Call in the transaction that queues the job."""
    handover = update(garbage).filter_by(key=key).values(job_id=job_id, remove_after=0)
    if not connection.execute(handover).rowcount:
        raise SweptAway


def renew(database: Database, keys: Collection[str]) -> None:
    """Gives staged files that have no job their whole hour again."""
    staged = update(garbage).where(garbage.c.key.in_(keys))
    with database.write() as connection:
        connection.execute(staged.values(remove_after=database.now + _UPLOAD_SECONDS))


def abandon(database: Database, keys: Collection[str]) -> None:
    """Lets a sweep take staged files at once, but for any that were adopted or handed to a job.

    It is for cleaning up, and ignores a database that is down: the files then go within an hour.
    """
    if keys:
        with suppress(NearkinError), database.write() as connection:
            for key in keys:
                connection.execute(update(garbage).filter_by(key=key).values(remove_after=0))


def garbage_files(connection: Connection) -> list[str]:
    return [key.removesuffix(_SWEPT) for key in connection.scalars(select(garbage.c.key))]


def forget_garbage(connection: Connection) -> None:
    """Empties the list, so that its keys can be used again. Requires that there are no files."""
    _lock(connection, true())  # waits for a sweep, or the delete would miss what that lists again
    connection.execute(delete(garbage))


def retire(database: Database, connection: Connection, keys: Collection[str]) -> None:
    """Lists files as garbage. Call in the transaction that drops the last reference to them."""
    _list_for(GRACE_SECONDS, database, connection, keys)


def _list_for(
    seconds: float, database: Database, connection: Connection, keys: Collection[str]
) -> None:
    if keys:
        deadline = database.clock(connection) + seconds
        connection.execute(insert(garbage), [{"key": k, "remove_after": deadline} for k in keys])


def sweep(database: Database, files: Files) -> None:
    # What a job writes is of use to that attempt alone. What it reads must wait for the next.
    is_wanted = exists().where(
        jobs.c.id == garbage.c.job_id,
        (jobs.c.state == "running") | ((jobs.c.state == "queued") & IS_UPLOAD),
    )
    cutoff = database.now - FETCH_SECONDS * files.is_remote
    is_due = (garbage.c.remove_after <= cutoff) & ~is_wanted
    with database.read() as connection:
        due = connection.execute(select(garbage.c.key).where(is_due).limit(256)).scalars().all()
    if not due:
        return
    # Under the lock, so that no file is adopted while it is being removed.
    with database.write() as connection:
        keys = [row.key for row in _unlist(connection, garbage.c.key.in_(due) & is_due)]
        files.remove(key.removesuffix(_SWEPT) for key in keys)
        if files.is_remote:
            again = [key + _SWEPT for key in keys if not key.endswith(_SWEPT)]
            _list_for(_SECOND_SWEEP_SECONDS, database, connection, again)
