"""The records of indexes, and the names and aliases that lead to them."""

import re
from collections.abc import Collection
from dataclasses import asdict
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, delete, exc, insert, select, update

from nearkin.catalogue.tables import indexes, names
from nearkin.errors import Conflict, NotFound
from nearkin.index_record import FIELD_COUNTERS, UNNAMED, IndexRecord

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")
_WITH_IDS = select(indexes).where(indexes.c.id.in_(bindparam("ids")))
_VERSIONS = _WITH_IDS.with_only_columns(*indexes.c["id", "version", "layout", "tail_bytes"])
_COUNTERS = (
    "version",
    "next_number",
    "changes",
    "tail_bytes",
    "written_at",
    "live_rows",
    "unindexed",
)
# Every commit runs these, and building a statement takes longer than running it.
_READ = select(indexes).where(indexes.c.id == bindparam("index_id"))
_LOCK = _READ.with_for_update()
_UPDATE = update(indexes).where(indexes.c.id == bindparam("index_id"))


class NameTaken(Conflict):
    """An index or an alias has the name already. The transaction must be rolled back."""


class NoSuchIndex(NotFound):
    name: str


def no_such_index(name: str) -> NoSuchIndex:
    error = NoSuchIndex(f"there is no index named {name[:200]!r}; create it with POST /v1/indexes")
    error.name = name
    return error


def resolve_name(connection: Connection, name: str) -> str:
    """The id of the index with this name or alias."""
    found = select(names.c.index_id).where(names.c.name == name)
    if not NAME.fullmatch(name) or (index_id := connection.scalar(found)) is None:
        raise no_such_index(name)
    return str(index_id)


def read_index(connection: Connection, index_id: str, lock: bool = False) -> IndexRecord:
    row = connection.execute(_LOCK if lock else _READ, {"index_id": index_id}).first()
    if row is None:
        raise NotFound("the index has just been deleted")
    return IndexRecord(**row._asdict())


def read_named(connection: Connection, name: str, lock: bool = False) -> IndexRecord:
    return read_index(connection, resolve_name(connection, name), lock)


def read_indexes(
    connection: Connection, ids: Collection[str] | None = None, lock: bool = False
) -> list[IndexRecord]:
    """Those that have these ids, or else all."""
    query = select(indexes) if ids is None else _WITH_IDS
    if lock:  # in one order, so that two who lock several cannot deadlock
        query = query.order_by(indexes.c.id).with_for_update()
    rows = connection.execute(query, {"ids": list(ids or ())}).mappings()
    return [IndexRecord(**row) for row in rows]


def read_by_name(
    connection: Connection, prefix: str, after: str, limit: int, ids: Collection[str] | None
) -> list[IndexRecord]:
    """In the order of the names' bytes: those that start with `prefix`, and come after `after`.

    If there are `ids`, only those indexes are read.
    """
    if prefix and not NAME.fullmatch(prefix):
        return []
    is_sqlite = connection.dialect.name == "sqlite"
    name = names.c.name if is_sqlite else names.c.name.collate("C")
    own_names = select(indexes).join(names).where(names.c.name == indexes.c.name)
    if ids is not None:
        own_names = own_names.where(indexes.c.id.in_(ids))
    start = name > after if after >= prefix else name >= prefix
    query = own_names.where(start, name < prefix + "~").order_by(name).limit(limit)
    return [IndexRecord(**row) for row in connection.execute(query).mappings()]


def has_more_indexes_than(connection: Connection, count: int) -> bool:
    return connection.scalar(select(indexes.c.id).offset(count).limit(1)) is not None


class Versions(NamedTuple):
    """An index's latest version, that of its last change of layout, and its log's size."""

    version: int
    layout: int
    tail_bytes: int


def read_versions(connection: Connection, ids: Collection[str]) -> dict[str, Versions]:
    rows = connection.execute(_VERSIONS, {"ids": list(ids)})
    return {index_id: Versions(*columns) for index_id, *columns in rows}


def insert_index(connection: Connection, index: IndexRecord) -> None:
    columns = {name: value for name, value in asdict(index).items() if name in indexes.c}
    connection.execute(insert(indexes).values(columns))
    _insert_name(connection, index.name, index.id)


def drop_index(connection: Connection, index_id: str) -> None:
    """Deletes an index, with its names, log, segments, models, samples and idempotency keys."""
    connection.execute(delete(indexes).filter_by(id=index_id))


def save_counters(connection: Connection, index: IndexRecord) -> None:
    """Saves the columns that appending to the log changes."""
    counters = {name: getattr(index, name) for name in _COUNTERS}
    if index.vector_counters:
        counters["vector_counters"] = index.vector_counters
    connection.execute(_UPDATE, {"index_id": index.id, **counters})


def update_field(connection: Connection, locked: IndexRecord, **columns: Any) -> None:
    """Changes columns of the dense field that the record stands for, with no new version."""
    if locked.field_name == UNNAMED:
        return _update(connection, locked.id, **columns)
    stored = read_index(connection, locked.id)
    for column, value in columns.items():
        fields = stored.vector_counters if column in FIELD_COUNTERS else stored.vectors
        fields[locked.field_name][column] = value
    return _update(
        connection, locked.id, vectors=stored.vectors, vector_counters=stored.vector_counters
    )


def save_live_calibration(
    connection: Connection, locked: IndexRecord, calibration: dict[str, Any] | None
) -> None:
    update_field(connection, locked, live_calibration=calibration)
    change_layout(connection, locked)


def configure(connection: Connection, locked: IndexRecord, **settings: Any) -> None:
    """Changes the settings that are given. A new target voids the audit of the old one."""
    if own := {
        key: settings.pop(key) for key in ("target_recall", "auto_train") if key in settings
    }:
        voided = {"live_recall": None} if "target_recall" in own else {}
        update_field(connection, locked, **own, **voided)
    change_layout(connection, locked, **settings)


def _update(connection: Connection, index_id: str, **columns: Any) -> None:
    connection.execute(update(indexes).where(indexes.c.id == index_id).values(columns))


def change_layout(connection: Connection, locked: IndexRecord, **columns: Any) -> None:
    """Updates the index, and makes every process reload its settings, models and segments."""
    version = locked.version + 1
    _update(connection, locked.id, version=version, layout=version, **columns)


def read_aliases(connection: Connection, ids: Collection[str] | None = None) -> dict[str, str]:
    """Each alias, of these indexes or else of any, with its index's name."""
    found = select(names.c.name, indexes.c.name).join(indexes).where(names.c.name != indexes.c.name)
    if ids is not None:
        found = found.where(names.c.index_id.in_(ids))
    return {alias: index for alias, index in sorted(connection.execute(found))}  # noqa: C416


def point_alias(connection: Connection, alias: str, index_id: str) -> None:
    moved = update(names).where(_is_alias(alias)).values(index_id=index_id)
    if not connection.execute(moved).rowcount:
        _insert_name(connection, alias, index_id)


def drop_alias(connection: Connection, alias: str) -> None:
    removal = delete(names).where(_is_alias(alias))
    if not NAME.fullmatch(alias) or not connection.execute(removal).rowcount:
        raise NotFound(f"there is no alias named {alias[:200]!r}")


def _is_alias(alias: str) -> ColumnElement[bool]:
    own_name = select(indexes.c.name).where(indexes.c.id == names.c.index_id)
    return (names.c.name == alias) & (names.c.name != own_name.scalar_subquery())


def _insert_name(connection: Connection, name: str, index_id: str) -> None:
    try:
        connection.execute(insert(names).values(name=name, index_id=index_id))
    except exc.IntegrityError:
        raise NameTaken(f"the name {name!r} is taken") from None
