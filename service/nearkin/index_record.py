"""An index's settings and counters, which every layer may read."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from nearkin.arrays import Metric
from nearkin.errors import Invalid
from nearkin.text.analyzer import Analyzer

KeepVectors = Literal["float32", "float16", "none"]

UNNAMED = ""  # the name of the dense field that holds a row's `vector`
FIELD_COUNTERS = ("live_rows", "unindexed", "changes")


@dataclass(frozen=True)
class IndexRecord:
    """An index's row in the catalogue, at one version. `catalogue.tables` explains the columns.

    Its dimension, metric, model and the like are those of one dense field; see `using`.
    """

    id: str
    name: str
    dimension: int  # 0 if its rows have no unnamed vector
    metric: Metric
    keep_vectors: KeepVectors
    target_recall: float
    auto_train: bool
    training_options: dict[str, Any]
    created_at: float
    text_fields: list[str] = field(default_factory=list)
    language: str = "none"
    vectors: dict[str, dict[str, Any]] = field(default_factory=dict)
    vector_counters: dict[str, dict[str, int]] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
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
    review_at: float | None = 0  # changes with no new version
    field_name: str = UNNAMED  # not a column

    def using(self, name: str) -> "IndexRecord":
        """The index as if it had only this dense field, and only the rows that are in it."""
        if name == self.field_name:
            return self
        own: dict[str, Any] = self.vectors[name] | self.vector_counters[name]
        return replace(self, field_name=name, **own)

    @cached_property
    def named_dense(self) -> list[str]:
        return sorted(self.vector_counters)

    def is_dense(self, name: str) -> bool:
        return name == UNNAMED or name in self.vector_counters

    @property
    def has_sparse(self) -> bool:
        return len(self.vectors) > len(self.vector_counters)

    @property
    def fields(self) -> list["IndexRecord"]:
        """Itself, which stands for the unnamed dense field, and then each named one."""
        return [self, *map(self.using, self.named_dense)]

    @cached_property
    def dimensions(self) -> dict[str, int]:
        return {each.field_name: each.dimension for each in self.fields}

    @cached_property
    def model_ids(self) -> dict[str, str | None]:
        return {each.field_name: each.model_id for each in self.fields}

    @cached_property
    def named_models(self) -> dict[str, str | None]:
        return {name: self.model_ids[name] for name in self.named_dense}

    @property
    def trainable_rows(self) -> int:
        """The rows to train on. Before a model, `unindexed` leaves out those with no vector."""
        return self.live_rows if self.model_id else self.unindexed

    @property
    def vector_type(self) -> type[np.floating[Any]]:
        return np.float16 if self.keep_vectors == "float16" else np.float32

    @property
    def vector_bytes(self) -> int:
        """The size of one stored vector."""
        return self.dimension * np.dtype(self.vector_type).itemsize

    @cached_property
    def analyzer(self) -> Analyzer | None:
        return (
            Analyzer(tuple(sorted(self.text_fields)), self.language) if self.text_fields else None
        )

    @cached_property
    def text_signature(self) -> str | None:
        """The signature of its analyzer, which its segments' text should have."""
        return self.analyzer.signature if self.analyzer else None

    def require_dense(self, purpose: str = "this") -> None:
        if not self.dimension:
            names = " and ".join(map(repr, self.named_dense))
            raise Invalid(
                f"{purpose} needs a dense vector, and {self.name!r} was created with no dimension; "
                "its rows have only text or named vectors"
                + (
                    f". The dense ones, {names}, go in a row's vectors, or by using"
                    if names
                    else ""
                )
            )

    def require_vector(self, name: str, where: str) -> None:
        if name not in self.vectors:
            known = ", ".join(map(repr, self.vectors)) or "none"
            raise Invalid(
                f"{where} names {name[:200]!r}, which is not one of this index's vectors; it was "
                f"created with {known}"
            )

    def chosen(self, using: str | None) -> "IndexRecord":
        """The dense field that a request's `using` means."""
        if not using:
            return self
        self.require_vector(using, "using")
        if not self.is_dense(using):
            raise Invalid(f"using names {using!r}, which is sparse; this needs a dense vector")
        return self.using(using)
