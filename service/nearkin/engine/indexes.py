"""Creates, describes, changes and deletes indexes and their aliases."""

import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any, NamedTuple

from nearkin.catalogue import new_id
from nearkin.catalogue.garbage import retire
from nearkin.catalogue.idempotency import KeyedRequest, is_repeat
from nearkin.catalogue.indexes import (
    NAME,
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
from nearkin.engine.requests import IndexChanges, IndexChoice, NamedVector, NewIndex
from nearkin.errors import Conflict, Invalid, NotFound
from nearkin.index_record import FIELD_COUNTERS, IndexRecord, KeepVectors
from nearkin.indexes.audit import Auditor
from nearkin.indexes.checks import check_path
from nearkin.indexes.store import Store
from nearkin.search.effort import DEFAULT_TARGET_RECALL
from nearkin.settings import Settings
from nearkin.text.analyzer import LANGUAGES

_DESCRIBED_AT_ONCE = 500
_CHANGEABLE = [key for key in IndexChanges.model_fields if key not in ("using", "metadata")]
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
        _check_upkeep(asked.keep_vectors, asked)
        _check_fields(asked, self._store.settings)
        try:
            with self._database.write() as connection:
                insert_index(connection, _new_record(asked, self._database.clock(connection)))
        except NameTaken:
            if not asked.exist_ok:
                raise Conflict(
                    f"the name {asked.name!r} is taken; choose another, or send exist_ok to accept "
                    "the index that has it"
                ) from None
            _check_same_settings(self._store.record(asked.name), asked)
            return self.describe(asked.name), False
        return self.describe(asked.name), True

    def describe(self, name: str) -> descriptions.Index:
        with self._database.read() as connection:
            index = read_granted(connection, name)
            return descriptions.describe(connection, [index], self._store, self._auditor)[0]

    def schema(self, name: str) -> descriptions.Schema:
        with self._database.read() as connection:
            return descriptions.schema_of(read_granted(connection, name))

    def find(self, asked: IndexChoice) -> descriptions.Indexes:
        """A page of the indexes in the order of their names or, with no limit, all of them."""
        found: list[descriptions.Index] = []
        after, most = asked.cursor or "", asked.limit or sys.maxsize
        granted = current_grant.get().index_ids
        with self._database.read() as connection:
            while True:
                count = min(most - len(found), _DESCRIBED_AT_ONCE)
                indexes = read_by_name(connection, asked.prefix, after, count + 1, granted)
                found += descriptions.describe(
                    connection, indexes[:count], self._store, self._auditor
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
            _check_upkeep(field.keep_vectors, asked)
            _check_text(asked, self._store.settings)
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


def _new_record(asked: NewIndex, now: float) -> IndexRecord:
    can_train = asked.dimension is not None and asked.keep_vectors != "none"
    index = IndexRecord(
        id=new_id(),
        name=asked.name,
        dimension=asked.dimension or 0,
        metric=asked.metric,
        keep_vectors=asked.keep_vectors,
        target_recall=asked.target_recall or DEFAULT_TARGET_RECALL,
        auto_train=can_train and asked.auto_train is not False,
        training_options={},
        created_at=now,
        metadata=asked.metadata or {},
        **asked.model_dump(include={"text_fields", "language"}, exclude_none=True),
    )
    named = asked.vectors or {}
    inherited = {key: getattr(index, key) for key in ("metric", "keep_vectors", "target_recall")}
    inherited["auto_train"] = asked.auto_train is not False
    return replace(
        index,
        vectors={name: _new_field(vector, inherited) for name, vector in named.items()},
        vector_counters={
            name: dict.fromkeys(FIELD_COUNTERS, 0) for name in named if not named[name].sparse
        },
    )


def _new_field(asked: NamedVector, inherited: dict[str, Any]) -> dict[str, Any]:
    if asked.sparse:
        return {"sparse": True, "idf": bool(asked.idf)}
    untrained = dict.fromkeys(["model_id", "live_calibration", "live_recall"])
    own = asked.model_dump(exclude_none=True, exclude={"sparse"})
    return inherited | own | untrained | {"training_options": {}}


def _check_same_settings(existing: IndexRecord, asked: NewIndex) -> None:
    given = asked.model_dump() | {"dimension": asked.dimension or 0}
    for key in ("dimension", "metric", "keep_vectors", *_CHANGEABLE):
        actual, value = getattr(existing, key), given[key]
        if key == "auto_train" and existing.named_dense and not existing.dimension:
            continue  # it was only their default
        if value not in (None, actual):
            can_change = key in _CHANGEABLE
            remedy = f"; leave {key} out, or change the index's first" if can_change else ""
            raise Conflict(f"{asked.name!r} exists with {key} {actual}, not {value}{remedy}")
    for key, value in (asked.metadata or {}).items():
        if (actual := existing.metadata.get(key)) != value:
            raise Conflict(
                f"{asked.name!r} exists with a metadata field {key!r} of {actual!r}, not {value!r}"
            )
    if asked.vectors is not None:
        _check_same_vectors(existing, asked.vectors)


def _check_same_vectors(existing: IndexRecord, asked: dict[str, NamedVector]) -> None:
    """A dense one's settings that are left out may be anything."""
    actual = descriptions.schema_of(existing).model_dump()["vectors"]
    wanted = {
        name: _new_field(vector, {}) if vector.sparse else vector.model_dump(exclude_defaults=True)
        for name, vector in asked.items()
    }
    if actual.keys() != wanted.keys() or any(actual[n] | wanted[n] != actual[n] for n in wanted):
        raise Conflict(f"{existing.name!r} exists with vectors {actual}, not {wanted}")


def _check_fields(asked: NewIndex, limits: Settings) -> None:
    _check_text(asked, limits)
    for name in asked.vectors or ():
        check_name(name, "a vector's name")
    named = {f"vectors.{n}.dimension": v.dimension for n, v in (asked.vectors or {}).items()}
    for where, dimension in {"dimension": asked.dimension, **named}.items():
        if dimension and dimension > limits.max_dimension:
            raise Invalid(f"{where} is {dimension}, over the limit of {limits.max_dimension}")
    if asked.keep_vectors == "none" and any(named.values()):
        raise Invalid("an index with named dense vectors must keep its vectors; keep float16")
    if asked.dimension is not None or any(named.values()):
        return
    if not asked.text_fields and asked.vectors is None:
        raise Invalid("dimension is required, unless the index has text_fields or named vectors")
    if asked.keep_vectors != "float32" or asked.auto_train:
        raise Invalid("keep_vectors and auto_train are for dense vectors; give their dimension")


def _check_text(asked: NewIndex | IndexChanges, limits: Settings) -> None:
    if asked.language not in (None, *LANGUAGES):
        raise Invalid(f"language is {str(asked.language)[:40]!r}; there are {', '.join(LANGUAGES)}")
    paths = asked.text_fields or []
    for number, path in enumerate(paths):
        check_path(path, f"text_fields[{number}]", limits)
        if path in paths[:number]:
            raise Invalid(f"text_fields has {path!r} twice")


def check_name(name: str, what: str = "a name") -> None:
    if not NAME.fullmatch(name):
        raise Invalid(
            f"{what} is 1 to 128 of the letters A to Z in either case, digits, '_', '-' and '.', "
            "and starts with a letter or digit"
        )


def _check_upkeep(keep_vectors: KeepVectors, asked: NewIndex | IndexChanges) -> None:
    if keep_vectors != "none":
        return
    if asked.target_recall is not None:
        raise Invalid(
            "a recall target is met by reranking on stored vectors, and keep_vectors none stores "
            "none; leave target_recall out, or keep float16"
        )
    if asked.auto_train:
        raise Invalid(
            "with keep_vectors none, training discards the vectors for good, so it runs only when "
            "asked to; leave auto_train out, or keep float16"
        )
