"""The manifest: the segments, models and samples that an index has, and the files of each."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, TypeVar

from sqlalchemy import Connection, Select, Table, bindparam, delete, func, insert, select

from nearkin.catalogue.tables import indexes, models, samples, segments
from nearkin.index_record import UNNAMED, IndexRecord
from nearkin.storage.container import FORMAT_VERSION
from nearkin.storage.model_file import model_key
from nearkin.storage.segments.descriptor import SegmentDescriptor, dense_layouts


@dataclass(frozen=True)
class SegmentSummary:
    """A stored segment's sizes. `live_rows` has yet to lose the rows that the log deletes."""

    id: str
    model_id: str | None
    has_vectors: bool
    rows: int
    live_rows: int
    bytes: int
    created_at: float = 0  # 0 until an edit has added it
    format_version: int = FORMAT_VERSION
    text_signature: str | None = None
    has_sparse: bool = False
    named_models: dict[str, str | None] = field(default_factory=dict, hash=False)

    @property
    def model_ids(self) -> dict[str, str | None]:
        """Each dense field's model, by the field's name."""
        return {UNNAMED: self.model_id, **self.named_models}

    @property
    def dead_rows(self) -> int:
        return self.rows - self.live_rows

    @property
    def live_bytes(self) -> int:
        return self.bytes * self.live_rows // self.rows

    def descriptor(self, index_id: str) -> SegmentDescriptor:
        dense = dense_layouts(self.model_ids, self.has_vectors)
        return SegmentDescriptor(
            index_id, self.id, dense, bool(self.text_signature), self.has_sparse
        )

    def files(self, index_id: str) -> list[str]:
        return self.descriptor(index_id).keys


@dataclass(frozen=True)
class SegmentRecord(SegmentSummary):
    """A stored segment, with the bitmap of its live rows."""

    live: bytes | None = None


@dataclass(frozen=True, kw_only=True)
class ModelSummary:
    """The figures that tell when a model must be calibrated or trained again."""

    id: str
    error: float
    sized_for: int
    calibrated_at_changes: int
    new_rows: int = 0
    new_error: float = 0
    field_name: str = UNNAMED


@dataclass(frozen=True, kw_only=True)
class ModelRecord(ModelSummary):
    """A stored model, with what its training and its latest calibration measured."""

    report: dict[str, Any]
    calibration: dict[str, Any]


T = TypeVar("T", bound=SegmentSummary | ModelSummary)


@cache
def _selecting(table: Table, *names: str) -> Select[Any]:
    columns = table.c.index_id, *(table.c[name] for name in names)
    order = (table.c.created_at, table.c.id) if table is segments else ()
    return select(*columns).where(table.c.index_id.in_(bindparam("ids"))).order_by(*order)


def _read(
    connection: Connection, record: type[T], table: Table, ids: list[str]
) -> dict[str, list[T]]:
    """By index. One that has none gets an empty list."""
    found, query = defaultdict(list), _selecting(table, *(each.name for each in fields(record)))
    for row in connection.execute(query, {"ids": ids}).mappings() if ids else ():
        columns = dict(row)
        found[columns.pop("index_id")].append(record(**columns))
    return found


def read_summaries_of(connection: Connection, ids: list[str]) -> dict[str, list[SegmentSummary]]:
    return _read(connection, SegmentSummary, segments, ids)


def read_summaries(connection: Connection, index_id: str) -> list[SegmentSummary]:
    return read_summaries_of(connection, [index_id])[index_id]


def read_segments(connection: Connection, index_id: str) -> list[SegmentRecord]:
    return _read(connection, SegmentRecord, segments, [index_id])[index_id]


def read_model_summaries_of(
    connection: Connection, ids: list[str]
) -> dict[str, list[ModelSummary]]:
    return _read(connection, ModelSummary, models, ids)


def read_model_summaries(connection: Connection, index_id: str) -> dict[str | None, ModelSummary]:
    """By id. An index keeps older models while rows that are only codes need them."""
    return {model.id: model for model in read_model_summaries_of(connection, [index_id])[index_id]}


def read_models(connection: Connection, index_id: str) -> list[ModelRecord]:
    return _read(connection, ModelRecord, models, [index_id])[index_id]


def sample_key(index_id: str, sample_id: str) -> str:
    return f"{index_id}-{sample_id}.samples"


def sample_keys(connection: Connection, index_id: str, **equal: str) -> list[str]:
    """The files of an index's samples, in the order of their upload."""
    ids = select(samples.c.id).filter_by(index_id=index_id, **equal).order_by(samples.c.ordinal)
    return [sample_key(index_id, sample_id) for sample_id in connection.scalars(ids)]


def count_samples_of(connection: Connection, ids: list[str]) -> Counter[tuple[str, str]]:
    """The number of samples, by the index's id and the field's name."""
    owner = samples.c.index_id, samples.c.field_name
    totals = select(*owner, func.sum(samples.c.rows)).group_by(*owner)
    rows = connection.execute(totals.where(samples.c.index_id.in_(ids)))
    return Counter({(index_id, name): int(total) for index_id, name, total in rows})


def count_samples(connection: Connection, index: IndexRecord) -> int:
    return count_samples_of(connection, [index.id])[index.id, index.field_name]


def insert_samples(connection: Connection, index: IndexRecord, file_id: str, rows: range) -> None:
    """Records a file of samples. `rows` is its place among all of the field's."""
    row = {"id": file_id, "index_id": index.id, "ordinal": rows.start, "rows": len(rows)}
    connection.execute(insert(samples).values(**row, field_name=index.field_name))


def drop_samples(connection: Connection, index: IndexRecord) -> None:
    connection.execute(delete(samples).filter_by(index_id=index.id, field_name=index.field_name))


def index_files(connection: Connection, index_id: str) -> list[str]:
    keys = sample_keys(connection, index_id)
    keys += [model_key(index_id, m.id) for m in read_model_summaries(connection, index_id).values()]
    return keys + [key for s in read_summaries(connection, index_id) for key in s.files(index_id)]


def store_files(connection: Connection) -> list[str]:
    index_ids = connection.scalars(select(indexes.c.id)).all()
    return [key for index_id in index_ids for key in index_files(connection, index_id)]
