"""Benchmark sets, as ann-benchmarks HDF5 files: `train`, `test`, `neighbors` and `distance`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from bench.make_sets import ensure_set
from nearkin.arrays import Array, Floats, Metric

_METRICS: dict[str, Metric] = {"angular": "cosine", "euclidean": "l2", "dot": "dot"}


@dataclass(frozen=True)
class DataSet:
    name: str
    metric: Metric
    rows: Floats
    queries: Floats
    neighbours: Array
    metadata: list[dict[str, Any]] | None

    @property
    def dimension(self) -> int:
        return int(self.rows.shape[1])


def load_set(name: str) -> DataSet:
    """`name` is one that `bench.make_sets` builds, or the path of any such file."""
    path = Path(name) if name.endswith(".hdf5") else ensure_set(name)
    metadata = None
    if (described := path.with_suffix(".jsonl")).exists():
        metadata = [json.loads(line) for line in described.read_text().splitlines()]
    with h5py.File(path) as file:
        rows, queries = (np.asarray(file[key], np.float32) for key in ("train", "test"))
        metric, neighbours = _METRICS[file.attrs["distance"]], file["neighbors"][:1000]
    return DataSet(path.stem, metric, rows, queries[:1000], neighbours, metadata)
