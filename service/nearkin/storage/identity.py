"""Ties a database to its data folder, since neither is of use with another's.

A worker that was given the right database and the wrong folder would move rows out of the log into
files that no server can see. So the database holds an id, and the folder a file of that name.
"""

from pathlib import Path

from sqlalchemy import Connection, insert, select

from nearkin.errors import Misconfigured
from nearkin.storage.files import Files
from nearkin.storage.tables import identity, indexes, new_id

_PREFIX = "store-"


def read_identity(connection: Connection) -> str | None:
    found: str | None = connection.scalar(select(identity.c.id))
    return found


def has_indexes(connection: Connection) -> bool:
    return connection.scalar(select(indexes.c.id).limit(1)) is not None


def pair(connection: Connection, data_dir: Path, files: Files, is_inside: bool) -> None:
    """Call under the schema's lock. `is_inside` says that the database lies in the folder."""
    marks = [mark.name.removeprefix(_PREFIX) for mark in data_dir.glob(_PREFIX + "?" * 32)]
    store_id = read_identity(connection)
    if store_id is None:
        if files.names() and not has_indexes(connection):
            raise Misconfigured(
                f"{data_dir} holds the files of a store, and the database is empty; set "
                "NEARKIN_DATABASE_URL to that store's database, or use an empty folder"
            )
        store_id = min(marks, default=new_id())
        connection.execute(insert(identity).values(id=store_id))
    elif store_id not in marks and not is_inside:
        raise Misconfigured(
            f"{data_dir} is not this database's data folder, which holds a file named "
            f"{_PREFIX}{store_id}; set NEARKIN_DATA_DIR to that folder, or use an empty database"
        )
    if store_id not in marks:
        Files(data_dir).write(_PREFIX + store_id, [])
