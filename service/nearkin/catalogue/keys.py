"""The records of the API keys that an admin has created. A key itself is never stored."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from sqlalchemy import Connection, delete, insert, select, update

from nearkin.catalogue.tables import ID_PATTERN, identity, indexes, keys
from nearkin.errors import NotFound

KeyAccess = Literal["read", "write"]


@dataclass(frozen=True)
class KeyRecord:
    """A key, as its row. `tables.keys` explains the columns."""

    id: str
    digest: str
    access: KeyAccess
    index_ids: list[str] | None
    namespace: bytes | None
    label: bytes | None
    created_at: float
    expires_at: float | None


def insert_key(connection: Connection, key: KeyRecord) -> None:
    connection.execute(insert(keys).values(asdict(key)))


def read_keys(connection: Connection, limit: int | None = None, **equal: Any) -> list[KeyRecord]:
    """Newest first."""
    query = select(keys).filter_by(**equal).order_by(keys.c.created_at.desc(), keys.c.id)
    return [KeyRecord(**row) for row in connection.execute(query.limit(limit)).mappings()]


def read_index_names(connection: Connection) -> dict[str, str]:
    """Each index's name, by its id."""
    return dict(connection.execute(select(indexes.c.id, indexes.c.name)).all())


def read_revocations(connection: Connection) -> int:
    return int(connection.execute(select(identity.c.revocations)).scalar_one())


def drop_key(connection: Connection, key_id: str) -> None:
    """Deletes a key and counts the revocation, which makes every process read its keys again."""
    removal = delete(keys).filter_by(id=key_id)
    if not ID_PATTERN.fullmatch(key_id) or not connection.execute(removal).rowcount:
        raise NotFound("there is no key with this id; give a key's id, and not the key itself")
    connection.execute(update(identity).values(revocations=identity.c.revocations + 1))
