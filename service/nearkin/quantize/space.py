"""The space that a model works in: centred and of unit size, whatever the data's own units."""

from dataclasses import dataclass
from typing import get_args

import numpy as np

from nearkin._native import LARGEST_MODEL_VALUE
from nearkin.arrays import Array, Floats, Metric, squared_lengths, unit_rows
from nearkin.errors import Invalid
from nearkin.vectors import check_vectors


def checked_vectors(vectors: Array, metric: Metric) -> Floats:
    """For the library's users; the service has checked its own on their way in."""
    if metric not in get_args(Metric):
        raise Invalid(f"metric must be one of {', '.join(get_args(Metric))}")
    with np.errstate(over="ignore"):
        rows = np.ascontiguousarray(vectors, np.float32)
    if rows.ndim != 2 or not rows.shape[1]:
        raise Invalid(f"vectors must be an array of rows, but has the shape {rows.shape}")
    check_vectors(rows, metric, "vectors[{}]".format)
    return rows


def _compared(vectors: Array, metric: Metric) -> Floats:
    """A float32 copy of what the metric compares."""
    rows = np.array(vectors, np.float32, order="C")
    return unit_rows(rows) if metric == "cosine" else rows


@dataclass(frozen=True)
class Space:
    metric: Metric
    mean: Floats
    scale: float

    @classmethod
    def fit(cls, vectors: Array, metric: Metric) -> "Space":
        rows = _compared(vectors, metric)
        mean = rows.mean(0, dtype=np.float64).astype(np.float32)
        rows -= mean
        spread = float(np.sqrt(squared_lengths(rows).mean(dtype=np.float64)))
        return cls(metric, mean, float(np.float32(max(spread, 1e-15) if spread else 1)))

    def enter(self, vectors: Array) -> Floats:
        if np.shape(vectors)[1:] != self.mean.shape:
            raise Invalid(
                f"the model takes rows of {len(self.mean)} values, but the vectors have the shape "
                f"{np.shape(vectors)}"
            )
        if not np.isfinite(vectors).all():
            checked_vectors(vectors, self.metric)  # names the value
        rows = _compared(vectors, self.metric)
        rows -= self.mean
        rows /= self.scale
        return rows.clip(-LARGEST_MODEL_VALUE, LARGEST_MODEL_VALUE, out=rows)

    def origin(self) -> Floats:
        """Where the zero vector lies."""
        return (-self.mean / np.float32(self.scale)).clip(-LARGEST_MODEL_VALUE, LARGEST_MODEL_VALUE)

    def leave(self, rows: Floats) -> Floats:
        return rows * np.float32(self.scale) + self.mean
