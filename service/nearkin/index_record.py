"""An index's settings and counters, which every layer may read."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from nearkin.arrays import Metric
from nearkin.errors import Invalid
from nearkin.text.analyzer import Analyzer

KeepVectors = Literal["float32", "float16", "none"]


@dataclass(frozen=True)
class IndexRecord:
    """An index's row in the catalogue, at one version. `catalogue.tables` explains the columns."""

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
    vectors: dict[str, dict[str, Any]] = field(default_factory=dict)  # settings, by name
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

    @property
    def vector_type(self) -> type[np.floating[Any]]:
        return np.float16 if self.keep_vectors == "float16" else np.float32

    @cached_property
    def analyzer(self) -> Analyzer | None:
        return (
            Analyzer(tuple(sorted(self.text_fields)), self.language) if self.text_fields else None
        )

    @cached_property
    def text_signature(self) -> str | None:
        """That of the text which its segments should have."""
        return self.analyzer.signature if self.analyzer else None

    def require_dense(self, purpose: str = "this") -> None:
        if not self.dimension:
            raise Invalid(
                f"{purpose} needs a dense vector, and {self.name!r} was created with no dimension; "
                "its rows have only text or named vectors"
            )
