"""The bodies of the routes that carry no vectors."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import Header
from pydantic import BaseModel, ConfigDict, Field, model_validator

from nearkin.arrays import Metric
from nearkin.jobs import queue
from nearkin.jobs.compare import MOST_CANDIDATES
from nearkin.jobs.queue import Kind, State
from nearkin.quantize.options import TrainingOptions
from nearkin.quantize.quantizer import Rotation
from nearkin.quantize.report import Report
from nearkin.storage.catalogue import NAME, KeepVectors

Name = Annotated[str, Field(json_schema_extra={"pattern": f"^{NAME.pattern}$"})]
Target = Annotated[
    float, Field(gt=0, le=1, description="The recall that searches must reach; 0.95 by default")
]
IdempotencyKey = Annotated[str | None, Header(description="Makes a retry safe for 24 hours")]
BriefIdempotencyKey = Annotated[str | None, Header(description="Makes a retry safe for an hour")]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _null_means_default(cls, sent: Any) -> Any:
        if not isinstance(sent, dict):
            return sent
        optional = {name for name, field in cls.model_fields.items() if not field.is_required()}
        return {name: v for name, v in sent.items() if v is not None or name not in optional}


class NewIndex(_Request):
    name: Name
    dimension: int = Field(ge=1)
    metric: Metric = "cosine"
    target_recall: Target | None = None
    keep_vectors: KeepVectors = "float32"
    auto_train: bool | None = Field(None, description="On by default, unless keep_vectors is none")
    exist_ok: bool = Field(False, description="Accept an index of this name and these settings")


class IndexChanges(_Request):
    target_recall: Target | None = None
    auto_train: bool | None = None


class AliasTarget(_Request):
    index: str


class Comparison(_Request):
    candidates: list[TrainingOptions] | None = Field(
        None, min_length=1, max_length=MOST_CANDIDATES, description="By default, each method"
    )


class Alias(BaseModel):
    alias: str
    index: str


class Aliases(BaseModel):
    aliases: list[Alias]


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
    seed: int
    code_bytes: int = Field(description="Per row; each row has 4 more for its offset and scale")
    distortion: float = Field(description="Mean squared error per vector held out of training")
    recall: float = Field(description="Measured at k = 10, at the index's default effort")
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
    message: str
    failed_at: datetime
    retry_at: datetime | None = Field(description="Null once the retry is due or under way")


class Index(BaseModel):
    name: str
    aliases: list[str]
    dimension: int
    metric: Metric
    keep_vectors: KeepVectors
    target_recall: float | None = Field(description="Null when only codes are kept")
    auto_train: bool
    count: int
    samples: int
    pending_jobs: int = Field(description="Queued, running, due or waiting to be retried")
    last_error: UpkeepError | None = Field(description="Why needed upkeep has not been done")
    unindexed: int = Field(description="Rows that are searched exactly, having no codes yet")
    segments: int
    bytes: int = Field(description="Held by the segments and the write log")
    model: Model | None
    live_recall: LiveRecall | None = Field(description="The latest audit of real queries")
    created_at: datetime


class Indexes(BaseModel):
    indexes: list[Index]


class Job(BaseModel):
    id: str
    index: str = Field(validation_alias="index_name")
    kind: Kind
    automatic: bool
    state: State
    progress: float
    error: str | None
    result: dict[str, Any] | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @classmethod
    def of(cls, job: queue.Job) -> "Job":
        return cls.model_validate(job, from_attributes=True)


class JobChoice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    index: str | None = None
    kind: Kind | None = None
    state: State | None = None
    limit: int = Field(1000, ge=1, le=10_000)


class JobWatch(BaseModel):
    model_config = ConfigDict(extra="forbid")

    wait: float = Field(0, ge=0, le=3600, description="Seconds to wait for its end")


class Jobs(BaseModel):
    jobs: list[Job]


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Problem(BaseModel):
    code: str
    message: str


class Error(BaseModel):
    error: Problem
