"""Ties a database to its files, since neither is of use with another's.

A worker that was given the right database and the wrong folder or bucket would move rows out of the
log into files that no server can see. So the database holds an id, and the files a mark with it.
"""

from sqlalchemy import Connection, insert, select, update

from nearkin.catalogue import new_id
from nearkin.catalogue.tables import identity, indexes
from nearkin.errors import Misconfigured
from nearkin.storage.files.base import MARK, Files


def read_identity(connection: Connection) -> str | None:
    return connection.execute(select(identity.c.id)).scalar()


def read_serving_simd(connection: Connection) -> str | None:
    return connection.execute(select(identity.c.serving_simd)).scalar()


def set_serving_simd(connection: Connection, level: str) -> None:
    differs = identity.c.serving_simd.is_distinct_from(level)
    connection.execute(update(identity).where(differs).values(serving_simd=level))


def has_indexes(connection: Connection) -> bool:
    return connection.scalar(select(indexes.c.id).limit(1)) is not None


def check_pair(connection: Connection, files: Files, is_inside: bool) -> list[str]:
    """Refuses a database and files that do not belong together, or returns the files' marks.

    `is_inside` says that the database lies in their folder.
    """
    store_id, marks = read_identity(connection), files.marks()
    if store_id is None:
        if files.names() and not has_indexes(connection):
            raise Misconfigured(
                f"{files.location} holds the files of a store, and the database is empty; set "
                f"NEARKIN_DATABASE_URL to that store's database, or {files.setting} to an empty "
                "place"
            )
        if files.is_remote and marks:  # a folder's is left by a database that was tried there
            raise Misconfigured(
                f"{files.location} belongs to another database; give each its own prefix. If none "
                f"uses it, as when a first start was cut short, delete {MARK}{marks[0]} from it"
            )
    elif store_id not in marks and not is_inside:
        raise Misconfigured(
            f"{files.location} is not this database's data folder or bucket, which holds a file "
            f"named {MARK}{store_id}; give the NEARKIN_DATA_DIR or NEARKIN_STORAGE_URL that its "
            "other processes have, or an empty database. Backup and restore move a store"
        )
    return marks


def pair(connection: Connection, files: Files, is_inside: bool) -> None:
    """Gives the database and the files one id, if they lack it. Call under the schema's lock."""
    marks, store_id = check_pair(connection, files, is_inside), read_identity(connection)
    if store_id is None:
        store_id = min(marks, default=new_id())
        connection.execute(insert(identity).values(id=store_id))
    if store_id not in marks:
        files.mark(store_id)
