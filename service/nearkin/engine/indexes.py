"""Creates, describes, changes and deletes indexes and their aliases."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from typing import NamedTuple

from nearkin.catalogue.garbage import retire
from nearkin.catalogue.idempotency import KeyedRequest, is_repeat
from nearkin.catalogue.indexes import (
    NameTaken,
    configure,
    drop_alias,
    drop_index,
    has_more_indexes_than,
    insert_index,
    point_alias,
    read_aliases,
    read_by_name,
    read_named,
)
from nearkin.catalogue.jobs import cancel_for_deletion, erase_orphaned_imports
from nearkin.catalogue.manifest import index_files
from nearkin.engine import descriptions, index_metadata
from nearkin.engine.grants import current_grant, read_granted
from nearkin.engine.index_settings import (
    check_fields,
    check_name,
    check_same_settings,
    check_text,
    check_upkeep,
    new_record,
)
from nearkin.engine.store_requests import IndexChanges, IndexChoice, NewIndex
from nearkin.errors import Conflict, NotFound
from nearkin.index_record import IndexRecord
from nearkin.indexes.audit import Auditor
from nearkin.indexes.store import Store

_DESCRIBED_AT_ONCE = 500
# Erasing rewrites the whole catalogue. Among more indexes, the worker does it for many deletions.
_MOST_TO_ERASE_AMONG = 200


class AliasChange(NamedTuple):
    """Points an alias at an index, removes one if it is there, or renames one: both at once."""

    added: str | None = None
    target: str | None = None
    removed: str | None = None


class Indexes:
    """A store's indexes and aliases. A change that is given a `retry` is made only once."""

    def __init__(self, store: Store, auditor: Auditor) -> None:
        self._store, self._database = store, store.database
        self._auditor = auditor

    def create(self, asked: NewIndex) -> tuple[descriptions.Index, bool]:
        """Also returns whether the index is new."""
        check_name(asked.name)
        check_upkeep(asked.keep_vectors, asked)
        check_fields(asked, self._store.settings)
        try:
            with self._database.write() as connection:
                insert_index(connection, new_record(asked, self._database.clock(connection)))
        except NameTaken:
            if not asked.exist_ok:
                raise Conflict(
                    f"the name {asked.name!r} is taken; choose another, or send exist_ok to accept "
                    "the index that has it"
                ) from None
            check_same_settings(self._store.record(asked.name), asked)
            return self.describe(asked.name), False
        return self.describe(asked.name), True

    def describe(self, name: str) -> descriptions.Index:
        read_at = time.monotonic()
        with self._database.read() as connection:
            found = [read_granted(connection, name)]
            return descriptions.describe(connection, found, self._store, self._auditor, read_at)[0]

    def schema(self, name: str) -> descriptions.Schema:
        with self._database.read() as connection:
            return descriptions.schema_of(read_granted(connection, name))

    def find(self, asked: IndexChoice) -> descriptions.Indexes:
        """A page of the indexes in the order of their names or, with no limit, all of them."""
        found: list[descriptions.Index] = []
        after, most = asked.cursor or "", asked.limit or sys.maxsize
        granted, read_at = current_grant.get().index_ids, time.monotonic()
        with self._database.read() as connection:
            while True:
                count = min(most - len(found), _DESCRIBED_AT_ONCE)
                indexes = read_by_name(connection, asked.prefix, after, count + 1, granted)
                found += descriptions.describe(
                    connection, indexes[:count], self._store, self._auditor, read_at
                )
                if len(indexes) <= count:
                    return descriptions.Indexes(indexes=found, cursor=None)
                after = found[-1].name
                if len(found) == most:
                    return descriptions.Indexes(indexes=found, cursor=after)

    def configure(
        self, name: str, asked: IndexChanges, retry: KeyedRequest | None = None
    ) -> descriptions.Index:
        with self._database.write() as connection:
            index = read_named(connection, name, lock=True)
            field = index.chosen(asked.using)
            check_upkeep(field.keep_vectors, asked)
            check_text(asked, self._store.settings)
            if asked.auto_train:
                field.require_dense("auto_train")
            if asked.target_recall and index.named_dense:
                field.require_dense("target_recall")
            if not is_repeat(retry, self._database, connection, index.id):
                changes = asked.model_dump(exclude_none=True, exclude={"using"})
                if asked.metadata is not None:
                    changes["metadata"] = index_metadata.patched(index.metadata, asked.metadata)
                configure(connection, field, **changes)
        return self.describe(index.name)

    def revise(self, name: str, edit: Callable[[IndexRecord], IndexRecord]) -> None:
        """Stores the metadata and the sparse vectors' settings that `edit` gives the index."""
        with self._database.write() as connection:
            edited = edit(index := read_named(connection, name, lock=True))
            metadata = index_metadata.checked(edited.metadata)
            if (metadata, edited.vectors) != (index.metadata, index.vectors):
                configure(connection, index, metadata=metadata, vectors=edited.vectors)

    def delete(self, name: str, with_aliases: bool = False) -> None:
        with self._database.write() as connection:
            index = read_named(connection, name, lock=True)
            if index.name != name:
                raise Conflict(
                    f"{name!r} is an alias of {index.name!r}; delete the index by its own name, or "
                    f"the alias with DELETE /v1/aliases/{name}"
                )
            if not with_aliases and (aliases := list(read_aliases(connection, [index.id]))):
                raise Conflict(
                    f"{name!r} is in use under the alias {' and '.join(map(repr, aliases))}; first "
                    "point that at another index, or delete it"
                )
            cancel_for_deletion(self._database, connection, index.id)
            retire(self._database, connection, index_files(connection, index.id))
            drop_index(connection, index.id)
            erase_orphaned_imports(connection)
            is_small = not has_more_indexes_than(connection, _MOST_TO_ERASE_AMONG)
        if is_small:
            self._database.try_to_erase_deleted()

    def aliases(self) -> dict[str, str]:
        """Each alias, with its index's name."""
        with self._database.read() as connection:
            return read_aliases(connection, current_grant.get().index_ids)

    def set_alias(self, alias: str, name: str, retry: KeyedRequest | None = None) -> str:
        """Returns the index's own name."""
        check_name(alias)
        for _ in range(2):  # another request may create the same alias between the two statements
            with suppress(NameTaken), self._database.write() as connection:
                index = read_named(connection, name, lock=True)
                if not is_repeat(retry, self._database, connection, index.id):
                    point_alias(connection, alias, index.id)
                return index.name
        raise Conflict(f"{alias!r} is the name of an index, so it cannot be an alias")

    def change_aliases(self, changes: Sequence[AliasChange]) -> None:
        """Makes all of the changes in turn, or none."""
        with self._database.write() as connection:
            for added, target, removed in changes:
                if added is not None:
                    check_name(added)
                    index_id = read_named(connection, target or removed or "", lock=True).id
                if removed is not None:
                    with nullcontext() if added else suppress(NotFound):
                        drop_alias(connection, removed)
                if added is not None:
                    point_alias(connection, added, index_id)

    def delete_alias(self, alias: str) -> None:
        with self._database.write() as connection:
            drop_alias(connection, alias)
