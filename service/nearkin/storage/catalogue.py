"""An index's row in the catalogue."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sqlalchemy import Connection, select, update

from nearkin.arrays import Metric
from nearkin.errors import NotFound
from nearkin.storage.tables import indexes, names

KeepVectors = Literal["float32", "float16", "none"]
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")


@dataclass(frozen=True)
class IndexRecord:
    """The columns of `tables.indexes`."""

    id: str
    name: str
    dimension: int
    metric: Metric
    keep_vectors: KeepVectors
    target_recall: float
    auto_train: bool
    training_options: dict[str, Any]
    created_at: float
    version: int = 0
    layout: int = 0
    flushed_through: int = 0
    next_number: int = 0
    live_rows: int = 0
    unindexed: int = 0
    changes: int = 0
    tail_bytes: int = 0
    written_at: float = 0
    model_id: str | None = None
    live_calibration: dict[str, Any] | None = None
    live_recall: dict[str, Any] | None = None

    @property
    def vector_type(self) -> type[np.floating[Any]]:
        return np.float16 if self.keep_vectors == "float16" else np.float32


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
