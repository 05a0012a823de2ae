"""The manifest: the segments, models and samples that an index has, and the files of each."""

from dataclasses import dataclass, fields
from typing import Any, TypeVar

from sqlalchemy import Connection, Table, delete, func, insert, select

from nearkin.catalogue.tables import indexes, models, samples, segments
from nearkin.storage.container import FORMAT_VERSION
from nearkin.storage.model_file import model_key
from nearkin.storage.segments.dense import DenseLayout
from nearkin.storage.segments.descriptor import SegmentDescriptor


@dataclass(frozen=True)
class SegmentSummary:
    """A stored segment's sizes. `live_rows` counts the rows whose tombstones are still logged."""

    id: str
    model_id: str | None
    has_vectors: bool
    rows: int
    live_rows: int
    bytes: int
    created_at: float = 0  # 0 until an edit has added it
    format_version: int = FORMAT_VERSION

    @property
    def dead_rows(self) -> int:
        return self.rows - self.live_rows

    @property
    def live_bytes(self) -> int:
        return self.bytes * self.live_rows // self.rows

    def descriptor(self, index_id: str) -> SegmentDescriptor:
        return SegmentDescriptor(index_id, self.id, DenseLayout(self.has_vectors, self.model_id))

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


@dataclass(frozen=True, kw_only=True)
class ModelRecord(ModelSummary):
    """A stored model, with what its training and its latest calibration measured."""

    report: dict[str, Any]
    calibration: dict[str, Any]


T = TypeVar("T", bound=SegmentSummary | ModelSummary)


def _read(
    connection: Connection, record: type[T], table: Table, index_id: str, *order: str
) -> list[T]:
    query = select(*(table.c[field.name] for field in fields(record))).filter_by(index_id=index_id)
    return [record(**row) for row in connection.execute(query.order_by(*order)).mappings()]


def read_summaries(connection: Connection, index_id: str) -> list[SegmentSummary]:
    return _read(connection, SegmentSummary, segments, index_id, "created_at", "id")


def read_segments(connection: Connection, index_id: str) -> list[SegmentRecord]:
    return _read(connection, SegmentRecord, segments, index_id, "created_at", "id")


def read_model_summaries(connection: Connection, index_id: str) -> dict[str | None, ModelSummary]:
    """By id. An index keeps older models while rows that are only codes need them."""
    return {model.id: model for model in _read(connection, ModelSummary, models, index_id)}


def read_models(connection: Connection, index_id: str) -> list[ModelRecord]:
    return _read(connection, ModelRecord, models, index_id)


def sample_key(index_id: str, sample_id: str) -> str:
    return f"{index_id}-{sample_id}.samples"


def sample_keys(connection: Connection, index_id: str) -> list[str]:
    """The files of an index's samples, in the order of their upload."""
    ids = select(samples.c.id).filter_by(index_id=index_id).order_by(samples.c.ordinal)
    return [sample_key(index_id, sample_id) for sample_id in connection.scalars(ids)]


def count_samples(connection: Connection, index_id: str) -> int:
    total = select(func.sum(samples.c.rows)).filter_by(index_id=index_id)
    return int(connection.scalar(total) or 0)


def insert_samples(connection: Connection, index_id: str, file_id: str, rows: range) -> None:
    """Records a file of samples. `rows` is its place among all of the index's."""
    row = {"id": file_id, "index_id": index_id, "ordinal": rows.start, "rows": len(rows)}
    connection.execute(insert(samples).values(row))


def drop_samples(connection: Connection, index_id: str) -> None:
    connection.execute(delete(samples).filter_by(index_id=index_id))


def index_files(connection: Connection, index_id: str) -> list[str]:
    keys = sample_keys(connection, index_id)
    keys += [model_key(index_id, m.id) for m in read_model_summaries(connection, index_id).values()]
    return keys + [key for s in read_summaries(connection, index_id) for key in s.files(index_id)]


def store_files(connection: Connection) -> list[str]:
    index_ids = connection.scalars(select(indexes.c.id)).all()
    return [key for index_id in index_ids for key in index_files(connection, index_id)]
