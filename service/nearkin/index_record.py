"""An index's settings and counters, which every layer may read."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from nearkin.arrays import Metric

KeepVectors = Literal["float32", "float16", "none"]


@dataclass(frozen=True)
class IndexRecord:
    """An index's row in the catalogue, at one version. `catalogue.tables` explains the columns."""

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
    review_at: float | None = 0  # changes with no new version

    @property
    def vector_type(self) -> type[np.floating[Any]]:
        return np.float16 if self.keep_vectors == "float16" else np.float32
