"""Creates, changes and deletes indexes and their aliases."""

from contextlib import suppress
from typing import Any

from nearkin.arrays import Metric
from nearkin.catalogue import new_id
from nearkin.catalogue.garbage import retire
from nearkin.catalogue.idempotency import KeyedRequest, is_repeat
from nearkin.catalogue.indexes import (
    NAME,
    NameTaken,
    configure,
    drop_alias,
    drop_index,
    insert_index,
    point_alias,
    read_aliases,
    read_index,
    resolve_name,
)
from nearkin.catalogue.jobs import cancel_for_deletion, erase_orphaned_imports
from nearkin.catalogue.manifest import index_files
from nearkin.errors import Conflict, Invalid
from nearkin.index_record import IndexRecord, KeepVectors
from nearkin.indexes.store import Store
from nearkin.search.effort import DEFAULT_TARGET_RECALL


def _check_name(name: str) -> None:
    if not NAME.fullmatch(name):
        raise Invalid(
            "a name is 1 to 128 of the letters A to Z in either case, digits, '_', '-' and '.', "
            "and starts with a letter or digit"
        )


def _check_upkeep(keep_vectors: KeepVectors, changes: dict[str, Any]) -> None:
    if keep_vectors != "none":
        return
    if changes.get("target_recall") is not None:
        raise Invalid(
            "a recall target is met by reranking on stored vectors, and keep_vectors none stores "
            "none; leave target_recall out, or keep float16"
        )
    if changes.get("auto_train"):
        raise Invalid(
            "with keep_vectors none, training discards the vectors for good, so it runs only when "
            "asked to; leave auto_train out, or keep float16"
        )


def create_index(
    store: Store,
    name: str,
    dimension: int,
    metric: Metric = "cosine",
    keep_vectors: KeepVectors = "float32",
    target_recall: float | None = None,
    auto_train: bool | None = None,
    exist_ok: bool = False,
) -> tuple[IndexRecord, bool]:
    """Also returns whether the index is new."""
    _check_name(name)
    upkeep = {"target_recall": target_recall, "auto_train": auto_train}
    _check_upkeep(keep_vectors, upkeep)
    if dimension > store.settings.max_dimension:
        raise Invalid(f"dimension is {dimension}, over the limit of {store.settings.max_dimension}")
    try:
        with store.database.write() as connection:
            index = IndexRecord(
                id=new_id(),
                name=name,
                dimension=dimension,
                metric=metric,
                keep_vectors=keep_vectors,
                target_recall=target_recall or DEFAULT_TARGET_RECALL,
                auto_train=keep_vectors != "none" and auto_train is not False,
                training_options={},
                created_at=store.database.clock(connection),
            )
            insert_index(connection, index)
        return index, True
    except NameTaken:
        if not exist_ok:
            raise Conflict(
                f"the name {name!r} is taken; choose another, or send exist_ok to accept the "
                "index that has it"
            ) from None
    existing = store.record(name)
    for key, value in {
        "dimension": dimension,
        "metric": metric,
        "keep_vectors": keep_vectors,
        **upkeep,
    }.items():
        if value is not None and (actual := getattr(existing, key)) != value:
            remedy = f"; leave {key} out, or change the index's first" if key in upkeep else ""
            raise Conflict(f"{name!r} exists with {key} {actual}, not {value}{remedy}")
    return existing, False


def change_index(
    store: Store, name: str, changes: dict[str, Any], retry: KeyedRequest | None = None
) -> IndexRecord:
    """`changes` may set `target_recall` and `auto_train`."""
    with store.database.write() as connection:
        index = read_index(connection, resolve_name(connection, name), lock=True)
        _check_upkeep(index.keep_vectors, changes)
        if is_repeat(retry, store.database, connection, index.id):
            return index
        configure(connection, index, **changes)
        return read_index(connection, index.id)


def delete_index(store: Store, name: str) -> None:
    database = store.database
    with database.write() as connection:
        index = read_index(connection, resolve_name(connection, name), lock=True)
        if index.name != name:
            raise Conflict(
                f"{name!r} is an alias of {index.name!r}; delete the index by its own name, or "
                f"the alias with DELETE /v1/aliases/{name}"
            )
        if aliases := [a for a, target in read_aliases(connection).items() if target == name]:
            raise Conflict(
                f"{name!r} is in use under the alias {' and '.join(map(repr, aliases))}; first "
                "point that at another index, or delete it"
            )
        cancel_for_deletion(database, connection, index.id)
        retire(database, connection, index_files(connection, index.id))
        drop_index(connection, index.id)
        erase_orphaned_imports(connection)
    database.try_to_erase_deleted()


def set_alias(
    store: Store, alias: str, name: str, retry: KeyedRequest | None = None
) -> IndexRecord:
    _check_name(alias)
    for _ in range(2):  # another request may create the same alias between the two statements
        with suppress(NameTaken), store.database.write() as connection:
            index = read_index(connection, resolve_name(connection, name), lock=True)
            if not is_repeat(retry, store.database, connection, index.id):
                point_alias(connection, alias, index.id)
            return index
    raise Conflict(f"{alias!r} is the name of an index, so it cannot be an alias")


def delete_alias(store: Store, alias: str) -> None:
    with store.database.write() as connection:
        drop_alias(connection, alias)
