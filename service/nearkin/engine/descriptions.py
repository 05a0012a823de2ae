"""How an index and a job are described to users."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field

from nearkin.arrays import Metric
from nearkin.catalogue import Connection
from nearkin.catalogue.indexes import read_aliases, read_versions
from nearkin.catalogue.jobs import JobRecord, Kind, State
from nearkin.catalogue.manifest import (
    SegmentSummary,
    count_samples_of,
    read_models,
    read_summaries_of,
)
from nearkin.index_record import IndexRecord, KeepVectors
from nearkin.indexes.audit import Auditor
from nearkin.indexes.store import Store
from nearkin.jobs.pending import Pending, read_pending
from nearkin.quantize.quantizer import Rotation
from nearkin.quantize.training.report import Report
from nearkin.search.effort import Calibration

Dimension = Annotated[
    int | None,
    Field(description="Null if rows have no dense vector"),
    AfterValidator(lambda stored: stored or None),
]

_MOST_UNSEEN_SHARE = 0.1


class RecallPoint(BaseModel):
    recall: float
    rows_scanned: float
    rows_reranked: float


class Model(BaseModel):
    quantizer: str
    rotation: Rotation
    subquantizers: int
    bits: int
    partition: str
    lists: int
    spill: bool = Field(False, description="Whether each row is also stored in a second list")
    seed: int
    code_bytes: int = Field(description="Per row; each row has 4 more for its offset and scale")
    distortion: float = Field(description="Mean squared error per vector held out of training")
    recall: float | None = Field(
        description="Measured at k = 10, at the index's default effort. Null if only codes are "
        "kept, and the rows are no longer those that it was measured on"
    )
    recall_queries: int = Field(description="How many held-out queries measured it")
    recall_rows: int = Field(description="Among how many rows, or samples, they searched")
    recall_curve: list[RecallPoint] = Field(description="At k = 10, per query, in rising effort")
    report: Report
    losses: list[float] = Field(description="The training loss after each round of learning")
    trained_on: Literal["samples", "rows"]
    training_rows: int
    held_out_rows: int
    trained_at: datetime


class LiveRecall(BaseModel):
    recall: float
    k: int
    queries: int
    measured_at: datetime


class UpkeepError(BaseModel):
    job: str = Field(description="The id of the job that failed or was cancelled")
    kind: Kind
    state: Literal["failed", "cancelled"]
    message: str
    failed_at: datetime
    retry_at: datetime | None = Field(description="Null once the retry is due or under way")


class SparseSettings(BaseModel):
    sparse: Literal[True]
    idf: bool


class DenseSettings(BaseModel):
    dimension: int
    metric: Metric
    keep_vectors: KeepVectors
    target_recall: float
    auto_train: bool


class DenseVector(DenseSettings):
    """A named dense vector, with the figures that an index has for its unnamed one."""

    count: int = Field(description="Rows that have it")
    samples: int
    unindexed: int
    model: Model | None
    live_recall: LiveRecall | None


class Schema(BaseModel):
    """What a row must fit. It says nothing of the rows that there are."""

    name: str
    dimension: Dimension
    metric: Metric
    keep_vectors: KeepVectors
    text_fields: list[str]
    language: str
    vectors: dict[str, SparseSettings | DenseSettings]


class Index(BaseModel):
    name: str
    aliases: list[str]
    dimension: Dimension
    metric: Metric
    keep_vectors: KeepVectors
    target_recall: float | None = Field(description="Null when only codes are kept")
    auto_train: bool
    text_fields: list[str]
    language: str
    vectors: dict[str, SparseSettings | DenseVector]
    metadata: dict[str, Any]
    count: int
    text_pending: int = Field(description="Rows whose text is yet to be indexed")
    samples: int
    pending_jobs: int = Field(description="Queued, running, due or waiting to be retried")
    last_error: UpkeepError | None = Field(description="Why needed upkeep has not been done")
    unindexed: int = Field(description="Rows that are searched exactly, having no codes yet")
    segments: int
    bytes: int = Field(description="Held by the segments, the write log and the samples")
    model: Model | None
    live_recall: LiveRecall | None = Field(description="The latest audit of real queries")
    created_at: datetime


class Indexes(BaseModel):
    indexes: list[Index]
    cursor: str | None = Field(description="Send it back for the next page; null on the last")


class Job(BaseModel):
    id: str
    index: str = Field(validation_alias="index_name")
    kind: Kind
    using: Annotated[
        str | None,
        Field(description="The named dense vector that it is for"),
        AfterValidator(lambda name: name or None),
    ]
    automatic: bool
    state: State
    progress: float
    error: str | None
    result: dict[str, Any] | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    filename: str | None = Field(description="That of an import, if its request gave one")
    index_deleted: bool = Field(description="If so, any index that now has the name is another")


def describe_jobs(connection: Connection, jobs: list[JobRecord]) -> list[Job]:
    existing = read_versions(connection, {job.index_id for job in jobs})

    def describe_job(job: JobRecord) -> Job:
        derived = {
            "using": job.using,
            "filename": job.options.get("filename"),
            "index_deleted": job.index_id not in existing,
        }
        return Job.model_validate(vars(job) | derived)

    return list(map(describe_job, jobs))


def schema_of(index: IndexRecord) -> Schema:
    return Schema.model_validate(vars(index))


def describe(
    connection: Connection,
    indexes: list[IndexRecord],
    store: Store,
    auditor: Auditor,
    read_at: float,
) -> list[Index]:
    """Requires that `read_at` is a monotonic time from before the connection's transaction."""
    ids, aliases, described = [index.id for index in indexes], defaultdict(list), []
    for alias, name in read_aliases(connection, ids).items():
        aliases[name].append(alias)
    summaries_of, samples = read_summaries_of(connection, ids), count_samples_of(connection, ids)
    pending_of = read_pending(connection, indexes, store)
    for index in indexes:
        summaries, pending = summaries_of[index.id], pending_of[index.id]
        auditing = any(auditor.is_pending(field, read_at) for field in index.fields)
        named = {
            field.field_name: vars(field) | _figures(connection, field, samples)
            for field in index.fields[1:]
        }
        derived = {
            "aliases": aliases[index.name],
            "target_recall": None if index.keep_vectors == "none" else index.target_recall,
            "vectors": index.vectors | named,
            "text_pending": _text_pending(index, summaries),
            "pending_jobs": pending.jobs + auditing,
            "last_error": _describe_error(pending),
            "segments": len(summaries),
            "bytes": _stored_bytes(index, summaries, samples),
            **_figures(connection, index, samples),
        }
        described.append(Index.model_validate(vars(index) | derived))
    return described


def _figures(
    connection: Connection, field: IndexRecord, samples: Mapping[tuple[str, str], int]
) -> dict[str, Any]:
    return {
        "count": field.live_rows,
        "samples": samples[field.id, field.field_name],
        "model": _describe_model(connection, field) if field.model_id else None,
    }


def _stored_bytes(
    index: IndexRecord, summaries: list[SegmentSummary], samples: Mapping[tuple[str, str], int]
) -> int:
    of_samples = sum(
        samples[index.id, field.field_name] * field.vector_bytes for field in index.fields
    )
    return index.tail_bytes + sum(summary.bytes for summary in summaries) + of_samples


def _text_pending(index: IndexRecord, summaries: list[SegmentSummary]) -> int:
    wanted = index.text_signature
    return sum(s.live_rows for s in summaries if s.text_signature != wanted) if wanted else 0


def _describe_error(pending: Pending) -> dict[str, object] | None:
    if pending.backoff is None:
        return None
    job = pending.backoff.job
    return {
        "job": job.id,
        "kind": job.kind,
        "state": job.state,
        "message": job.error or "the job was cancelled",
        "failed_at": job.finished_at,
        "retry_at": pending.backoff.retry_at if pending.is_backing_off else None,
    }


def _describe_model(connection: Connection, index: IndexRecord) -> Model:
    """Where rows remain under older models, the recall is the lowest of them all."""
    rows = [row for row in read_models(connection, index.id) if row.field_name == index.field_name]
    [report] = [row.report for row in rows if row.id == index.model_id]
    calibrations = [Calibration.decode(row.calibration, row.calibrated_at_changes) for row in rows]
    worst = min(calibrations, key=lambda found: found.expected_recall(index.target_recall))
    entries_per_row = 2 if rows[calibrations.index(worst)].report.get("spill") else 1
    unseen = max(found.unseen_share(index.changes, index.live_rows) for found in calibrations)
    # Without vectors, recall depends on how close the rows lie, and cannot be measured again.
    is_known = index.keep_vectors != "none" or unseen < _MOST_UNSEEN_SHARE
    recall = worst.expected_recall(index.target_recall) if is_known else None
    curve = [
        RecallPoint(
            recall=point.recall,
            rows_scanned=point.scanned * worst.rows * entries_per_row,
            rows_reranked=point.reranked,
        )
        for point in worst.curves[10].points
    ]
    measured = {"recall": recall, "recall_queries": worst.queries, "recall_rows": worst.rows}
    return Model.model_validate(report | measured | {"recall_curve": curve})
