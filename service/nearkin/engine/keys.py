"""The API keys that an admin creates and revokes while the servers run."""

import re
import secrets
from collections.abc import Mapping
from datetime import datetime
from hashlib import sha256
from typing import Annotated

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from nearkin.catalogue import new_id
from nearkin.catalogue.indexes import read_named
from nearkin.catalogue.keys import (
    KeyAccess,
    KeyRecord,
    drop_key,
    insert_key,
    read_index_names,
    read_keys,
    read_revocations,
)
from nearkin.engine.store_requests import StoreRequest
from nearkin.errors import Forbidden, Invalid
from nearkin.indexes.checks import stored_namespace
from nearkin.indexes.store import Store

_PREFIX, _RANDOM_BYTES = b"nk_", 32
_LATEST = datetime.fromisoformat("9999-01-01T00:00:00Z")


def is_created_key(key: bytes) -> bool:
    """Whether it has the form of one."""
    return len(key) == len(_PREFIX) + 2 * _RANDOM_BYTES and key.startswith(_PREFIX)


def hide_keys(text: str) -> str:
    """For a path that is logged: a key is easily sent in place of its id."""
    return re.sub(f"{_PREFIX.decode()}[0-9a-f]{{{2 * _RANDOM_BYTES}}}", "KEY", text)


def _digest(key: bytes) -> str:
    """A key has 256 random bits, so a quick hash with no salt is as safe as a slow one."""
    return sha256(key).hexdigest()


class KeyRequest(StoreRequest):
    access: KeyAccess = Field(description="`write` also adds, changes and deletes rows")
    indexes: list[str] | None = Field(
        None, min_length=1, max_length=1000, description="By default, every index"
    )
    namespace: str | int | None = Field(None, description="By default, every namespace")
    expires_at: Annotated[AwareDatetime, Field(strict=False)] | None = Field(
        None, description="A time with a zone, such as `2030-01-31T00:00:00Z`"
    )
    label: str | None = Field(None, max_length=256, description="A note for yourself")


class KeyChoice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    namespace: str | None = Field(None, description="Only the keys that are bound to this one")
    limit: int | None = Field(None, ge=1, le=1_000_000, description="With none, all are listed")


class Key(BaseModel):
    id: str
    access: KeyAccess
    indexes: list[str] | None = Field(description="Those that still exist; null for every index")
    namespace: str | None
    label: str | None
    created_at: datetime
    expires_at: datetime | None


class NewKey(Key):
    key: str = Field(description="Shown only this once")


class Keys:
    """A store's keys. They can be managed only where there is an admin key."""

    def __init__(self, store: Store) -> None:
        self._database, self._settings = store.database, store.settings

    def create(self, asked: KeyRequest) -> NewKey:
        self._require_admin_key()
        key, namespace = _PREFIX.decode() + secrets.token_hex(_RANDOM_BYTES), asked.namespace
        with self._database.write() as connection:
            now = self._database.clock(connection)
            bound = [read_named(connection, name) for name in asked.indexes or ()]
            names = {index.id: index.name for index in bound}
            record = KeyRecord(
                id=new_id(),
                digest=_digest(key.encode()),
                access=asked.access,
                index_ids=None if asked.indexes is None else list(names),
                namespace=None
                if namespace is None
                else stored_namespace(namespace, self._settings),
                label=None if asked.label is None else asked.label.encode(),
                created_at=now,
                expires_at=_expiry(asked.expires_at, now),
            )
            insert_key(connection, record)
        return NewKey(key=key, **_described(record, names).model_dump())

    def find(self, asked: KeyChoice) -> list[Key]:
        """Newest first. One that has expired is listed until it is revoked."""
        self._require_admin_key()
        wanted = {}
        if asked.namespace is not None:
            wanted["namespace"] = stored_namespace(asked.namespace, self._settings)
        with self._database.read() as connection:
            names = read_index_names(connection)
            return [_described(key, names) for key in read_keys(connection, asked.limit, **wanted)]

    def revoke(self, key_id: str) -> None:
        self._require_admin_key()
        with self._database.write() as connection:
            drop_key(connection, key_id)

    def look_up(self, key: bytes) -> tuple[KeyRecord | None, int]:
        """The key's record, and how many keys had been revoked when it was read."""
        with self._database.read() as connection:
            found = read_keys(connection, digest=_digest(key))
            return found[0] if found else None, read_revocations(connection)

    def _require_admin_key(self) -> None:
        if not self._settings.api_key:
            raise Forbidden(
                "keys exist only where there is an admin key, since without one every request is "
                "let in; set NEARKIN_API_KEY"
            )


def _expiry(asked: datetime | None, now: float) -> float | None:
    if asked is None:
        return None
    if not now < asked.timestamp() < _LATEST.timestamp():
        raise Invalid(
            f"expires_at is {asked.isoformat()}; it must be in the future, and before the year 9999"
        )
    return asked.timestamp()


def _described(key: KeyRecord, index_names: Mapping[str, str]) -> Key:
    ids = key.index_ids
    names = None if ids is None else [index_names[id] for id in ids if id in index_names]
    return Key.model_validate(vars(key) | {"indexes": names})
