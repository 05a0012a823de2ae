"""An index's row in the catalogue."""

import re
from typing import Any

from sqlalchemy import Connection, select, update

from nearkin.catalogue.tables import indexes, names
from nearkin.errors import NotFound
from nearkin.index_record import IndexRecord

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")


def no_such_index(name: str) -> NotFound:
    return NotFound(f"there is no index named {name[:200]!r}; create it with POST /v1/indexes")


def resolve_name(connection: Connection, name: str) -> str:
    """The id of the index with this name or alias."""
    found = select(names.c.index_id).where(names.c.name == name)
    if not NAME.fullmatch(name) or (index_id := connection.scalar(found)) is None:
        raise no_such_index(name)
    return str(index_id)


def read_index(connection: Connection, index_id: str, lock: bool = False) -> IndexRecord:
    query = select(indexes).where(indexes.c.id == index_id)
    row = connection.execute(query.with_for_update() if lock else query).mappings().first()
    if row is None:
        raise NotFound("the index has just been deleted")
    return IndexRecord(**row)


def read_indexes(connection: Connection) -> list[IndexRecord]:
    return [IndexRecord(**row) for row in connection.execute(select(indexes)).mappings()]


def update_index(connection: Connection, index_id: str, **columns: Any) -> None:
    connection.execute(update(indexes).where(indexes.c.id == index_id).values(columns))


def change_layout(connection: Connection, locked: IndexRecord, **columns: Any) -> None:
    """Updates the index, and makes every process reload its settings, models and segments."""
    version = locked.version + 1
    update_index(connection, locked.id, version=version, layout=version, **columns)
