"""Benchmark sets, as ann-benchmarks HDF5 files: `train`, `test`, `neighbors` and `distance`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from bench.make_sets import ensure_set, exact_neighbors
from bench.quick import QUICK
from nearkin.arrays import Array, Floats, Metric
from tests.support.embeddings import load_embeddings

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


def _unit(vectors: Floats) -> Floats:
    """Vectors that already have unit length keep their very bits."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors if np.allclose(lengths, 1, atol=1e-4) else vectors / lengths


def _stand_in(name: str) -> DataSet:
    """For quick runs: a corner of the tests' embeddings, under the named set's metric."""
    distance = {"sift": "euclidean", "fashion": "euclidean", "vocabulary": "dot"}.get(
        name, "angular"
    )
    embeddings = load_embeddings()
    rows, queries = embeddings.rows[:6000, :64].copy(), embeddings.queries[:100, :64].copy()
    if distance == "angular":
        rows, queries = _unit(rows), _unit(queries)
    # WordNet numbers its topics by their part of speech.
    topics = embeddings.topics[: len(rows)]
    parts = np.array(["adj", "adv", "noun", "verb", "adj"])[np.digitize(topics, [2, 3, 29, 44])]
    pairs = zip(parts.tolist(), topics.tolist(), strict=True)
    metadata = [{"pos": pos, "topic": topic} for pos, topic in pairs] if name == "wordnet" else None
    neighbours = exact_neighbors(rows, queries, distance)
    return DataSet(name, _METRICS[distance], rows, queries, neighbours, metadata)


def load_set(name: str) -> DataSet:
    """`name` is one that `bench.make_sets` builds, or the path of any such file."""
    if QUICK:
        return _stand_in(name)
    path = Path(name) if name.endswith(".hdf5") else ensure_set(name)
    metadata = None
    if (described := path.with_suffix(".jsonl")).exists():
        metadata = [json.loads(line) for line in described.read_text().splitlines()]
    with h5py.File(path) as file:
        rows, queries = (np.asarray(file[key], np.float32) for key in ("train", "test"))
        metric, neighbours = _METRICS[file.attrs["distance"]], file["neighbors"][:1000]
    if metric == "cosine":  # the peers search these by other metrics, which agree on unit vectors
        rows, queries = _unit(rows), _unit(queries)
    return DataSet(path.stem, metric, rows, queries[:1000], neighbours, metadata)
