"""Real embeddings (see tests/data/README.md), and exact search on them in float64."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Embeddings(NamedTuple):
    rows: np.ndarray  # 11,000 × 384, of unit length
    queries: np.ndarray  # 1,000 others
    words: np.ndarray  # 1,000 bare words: queries that are unlike the rows
    topics: np.ndarray  # per row, WordNet's lexicographer file, 0 to 44


@cache
def load_embeddings():
    with np.load(Path(__file__).parents[1] / "data" / "wordnet.npz") as stored:
        vectors, words = (stored[name].astype(np.float32) for name in ("definitions", "words"))
        topics = stored["topics"]
    vectors, words = (v / np.linalg.norm(v, axis=1, keepdims=True) for v in (vectors, words))
    return Embeddings(vectors[1000:], vectors[:1000], words, topics[1000:])


def exact_distances(rows, queries, metric):
    rows, queries = np.asarray(rows, np.float64), np.asarray(queries, np.float64)
    if metric == "l2":
        rows, queries = rows - rows.mean(0), queries - rows.mean(0)
        squares = (queries**2).sum(1)[:, None] + (rows**2).sum(1) - 2 * queries @ rows.T
        return np.sqrt(np.maximum(squares, 0))
    products = queries @ rows.T
    if metric == "dot":
        return -products
    return 1 - products / np.outer(np.linalg.norm(queries, axis=1), np.linalg.norm(rows, axis=1))


def exact_neighbours(rows, queries, metric, k=10):
    distances = exact_distances(rows, queries, metric)
    nearest = np.argpartition(distances, min(k, len(rows)) - 1, axis=1)[:, :k]
    return np.take_along_axis(nearest, np.take_along_axis(distances, nearest, 1).argsort(1), 1)
