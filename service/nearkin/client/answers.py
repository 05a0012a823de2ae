"""What calls return. A field that a newer server adds is passed over."""

from collections.abc import Iterable
from datetime import datetime
from itertools import groupby
from typing import Any, Literal, TypeVar

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from nearkin.errors import NearkinError

T = TypeVar("T")
Metric = Literal["cosine", "l2", "dot"]
KeyAccess = Literal["read", "write"]
State = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class NamedVectors(dict[str, Any]):
    """A row's vectors by name: arrays and, for sparse ones, their `indices` and `values`."""


def _decode_vector(text: str) -> NDArray[np.float32]:
    return np.frombuffer(msgspec.convert(text, bytearray), "<f4").astype(np.float32, copy=False)


def _decode_vectors(kind: type, sent: Any) -> NDArray[np.float32] | NamedVectors:
    if kind is not NamedVectors:
        return _decode_vector(sent)
    return NamedVectors(
        (k, _decode_vector(v) if isinstance(v, str) else v) for k, v in sent.items()
    )


def decode(body: bytes, kind: type[T], field: str | None = None) -> T:
    """The whole answer, or one field of it."""
    try:
        part = msgspec.json.decode(body, type=dict[str, msgspec.Raw])[field] if field else body
        return msgspec.json.decode(part, type=kind, dec_hook=_decode_vectors)
    except (msgspec.DecodeError, KeyError) as error:
        raise NearkinError(f"the answer is not Nearkin's; check the URL ({error})") from None


class Model(Struct):
    quantizer: str
    rotation: str
    subquantizers: int
    bits: int
    partition: str
    lists: int
    seed: int
    code_bytes: int
    distortion: float
    recall: float | None
    recall_queries: int
    recall_rows: int
    recall_curve: list[dict[str, float]]
    losses: list[float]
    report: dict[str, Any]
    trained_on: str
    training_rows: int
    held_out_rows: int
    trained_at: datetime
    spill: bool = False


class LiveRecall(Struct):
    recall: float
    k: int
    queries: int
    measured_at: datetime


class UpkeepError(Struct):
    job: str
    kind: str
    state: State
    message: str
    failed_at: datetime
    retry_at: datetime | None

    def __str__(self) -> str:
        when = f"at {self.retry_at:%Y-%m-%d %H:%M:%S} UTC" if self.retry_at else "now"
        return f"the last {self.kind} job did not succeed ({self.message}), and is retried {when}"


class Schema(Struct):
    name: str
    dimension: int | None
    metric: Metric
    keep_vectors: str
    text_fields: list[str] = []
    language: str = "none"
    vectors: dict[str, dict[str, Any]] = {}


class IndexInfo(Struct):
    name: str
    aliases: list[str]
    dimension: int | None
    metric: Metric
    keep_vectors: str
    target_recall: float | None
    auto_train: bool
    count: int
    samples: int
    pending_jobs: int
    unindexed: int
    segments: int
    bytes: int
    model: Model | None
    live_recall: LiveRecall | None
    created_at: datetime
    last_error: UpkeepError | None = None
    text_fields: list[str] = []
    language: str = "none"
    text_pending: int = 0
    vectors: dict[str, dict[str, Any]] = {}
    metadata: dict[str, Any] = {}


class Job(Struct):
    id: str
    index: str
    kind: str
    automatic: bool
    state: State
    progress: float
    error: str | None
    result: dict[str, Any] | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    using: str | None = None
    filename: str | None = None
    index_deleted: bool = False

    @property
    def has_ended(self) -> bool:
        return self.state not in ("queued", "running")


class Key(Struct):
    """What is known of a created key. None stands for every index, any namespace, or no end."""

    id: str
    access: KeyAccess
    indexes: list[str] | None
    namespace: str | None
    label: str | None
    created_at: datetime
    expires_at: datetime | None


class NewKey(Key):
    """A key that has just been created. Printing it does not show the `key` itself."""

    key: str

    def __repr__(self) -> str:
        return f"NewKey(id={self.id!r}, access={self.access!r}, ...)"


class Recall(Struct):
    recall: float
    standard_error: float
    queries: int
    k: int


class Explanation(Struct):
    plan: str
    rows_matching: int
    lists_probed: int
    rows_scanned: int
    rows_reranked: int
    rows_scored_exactly: int
    milliseconds: float
    postings_scored: int | None = None


class Row(Struct, omit_defaults=True, repr_omit_defaults=True):
    """A stored row. `approximate` says that the vector is not exactly the one that was sent."""

    id: str
    metadata: dict[str, Any] = {}
    vector: NDArray[np.float32] | None = None
    approximate: bool = False
    vectors: NamedVectors = {}  # type: ignore[assignment]  # msgspec omits only a plain {}


class ExportedRow(Row):
    namespace: str = ""


class Hit(Struct, omit_defaults=True, repr_omit_defaults=True, gc=False):
    """A row that a search found, with its group if it has one.

    It has a distance if a dense vector alone found it, and otherwise a score.
    """

    id: str
    distance: float | None = None
    metadata: dict[str, Any] = {}
    vector: NDArray[np.float32] | None = None
    approximate: bool = False
    group: str | int | float | bool | None = None
    score: float | None = None
    vectors: NamedVectors = {}  # type: ignore[assignment]  # msgspec omits only a plain {}


Item = TypeVar("Item", Row, ExportedRow, Hit)


class _Items(list[Item]):
    @property
    def ids(self) -> list[str]:
        return [item.id for item in self]

    @property
    def vectors(self) -> NDArray[np.float32]:
        if any(item.vector is None for item in self):
            raise AttributeError(
                "some of these lack a vector, or were read without include_vector=True"
            )
        return np.array([item.vector for item in self], np.float32)


class Rows(_Items[Row]):
    """A list of rows, which also gives their `ids` and `vectors`."""


class Hits(_Items[Hit]):
    """A list of hits, best first, with their `ids`, `vectors`, and `distances` or `scores`."""

    explain: Explanation | None = None

    def __init__(self, hits: Iterable[Hit], explain: Explanation | None = None) -> None:
        self.extend(hits)
        if explain:  # so that most have no dict of attributes for the collector to walk
            self.explain = explain

    @property
    def distances(self) -> NDArray[np.float64]:
        if any(hit.distance is None for hit in self):
            raise AttributeError("these have scores, and no distances")
        return np.array([hit.distance for hit in self])

    @property
    def scores(self) -> NDArray[np.float64]:
        if any(hit.score is None for hit in self):
            raise AttributeError("these have distances, and no scores")
        return np.array([hit.score for hit in self])

    @property
    def groups(self) -> list["Hits"]:
        """The hits of a grouped search, as a list for each group."""
        if any(hit.group is None for hit in self):
            raise AttributeError("these have no groups; ask with group_by")
        # To Python, though not to the search, true is 1.
        runs = groupby(self, lambda hit: (hit.group, isinstance(hit.group, bool)))
        return [Hits(hits) for _, hits in runs]


class IndexPage(Struct):
    indexes: list[IndexInfo]
    cursor: str | None = None


class IndexInfos(list[IndexInfo]):
    """A list of indexes, with the `cursor` of the next page, or None if there are no more."""

    def __init__(self, page: IndexPage) -> None:
        super().__init__(page.indexes)
        self.cursor = page.cursor


class Result(Struct, gc=False):
    hits: list[Hit]
    explain: Explanation | None = None


class Facet(Struct):
    """A value of a field, and how many rows have it."""

    value: bool | int | float | str
    count: int


class Alias(Struct):
    alias: str
    index: str


class NamespaceCount(Struct):
    name: str
    count: int


class NamespacePage(Struct):
    namespaces: list[NamespaceCount]
    cursor: str | None = None


class Page(Struct):
    items: list[Row]
    cursor: str | None = None
