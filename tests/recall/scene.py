"""What the scenes of `hard_scenes` are made of, and the ways in which they fill an index.

A scene is an index, filled in some way, with one or more kinds of search. Each is made from
`Material`, which is small in the test and full-sized in the benchmark.
"""

import threading
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tests.recall.filling import add_at_once
from tests.support.patches import field
from tests.support.server import wait_until


class Material(NamedTuple):
    text: np.ndarray  # embeddings of definitions, of unit length
    text_queries: np.ndarray  # of other definitions
    topics: np.ndarray  # for each row of `text`
    other_text: dict[str, np.ndarray]  # embeddings of other kinds of text, by name
    pictures: np.ndarray  # [picture][y][x]
    picture_queries: np.ndarray
    tokens: np.ndarray  # of varying length
    token_queries: np.ndarray
    other_layer: np.ndarray  # vectors in the tokens' space that are nothing like them


def small_material(embeddings):
    """Patches stand in for pictures, and definitions of varying length for tokens."""
    rng = np.random.default_rng(0)
    patches, patch_queries = (some.reshape(-1, 8, 8) for some in field(rng))
    rows, queries = embeddings.rows[:, :128], embeddings.queries[:, :128]
    tokens = rows * rng.lognormal(0, 0.25, (len(rows), 1))
    # Directions in which the tokens vary least, and which their codes therefore keep worst.
    weakest = np.linalg.eigh(np.cov(tokens.T)).eigenvectors[:, :24].T
    return Material(
        embeddings.rows,
        embeddings.queries,
        embeddings.topics,
        {"bare_words": embeddings.words},
        patches[:8000],
        patch_queries[:1000],
        tokens,
        queries,
        rng.standard_normal((1000, 24)) @ weakest,
    )


class Searches(NamedTuple):
    """Queries with one filter, which `allowed` spells out row by row."""

    queries: np.ndarray
    filter: dict | None = None
    allowed: np.ndarray | None = None
    ids: np.ndarray | None = None  # if they are stored rows, and are sent as these ids


@contextmanager
def add_all(index, scene):
    add_at_once(index, scene.rows, metadata=scene.metadata)
    index.settle(3600)
    yield


@dataclass
class Scene:
    metric: str
    rows: np.ndarray
    easy: np.ndarray  # queries that are like the rows
    kinds: dict[str, list[Searches]]
    groups: np.ndarray | None = None  # each row's "group" field
    fill: Callable = add_all  # a context manager, inside which the searches run

    def __post_init__(self):
        self.rows = self.rows.astype(np.float32)

    @property
    def metadata(self):
        return None if self.groups is None else [{"group": g} for g in self.groups.tolist()]


def plain(**queries):
    return {name.replace("_", " "): [Searches(vectors)] for name, vectors in queries.items()}


def adding_last(count):
    """The last rows arrive once the index has been trained and calibrated without them."""

    @contextmanager
    def fill(index, scene):
        first = len(scene.rows) - count
        for rows in (range(first), range(first, len(scene.rows))):
            add_at_once(index, scene.rows[rows], rows)
            assert index.settle(3600)["unindexed"] == 0
        yield

    return fill


@contextmanager
def added_beside_a_writer(index, rows, ids):
    """Five writes a second keep the index from resting, so it is not calibrated on these rows."""
    stop = threading.Event()

    def write():
        while not stop.wait(0.2):
            index.add(rows[:1], ids[:1])

    (writer := threading.Thread(target=write)).start()
    try:
        index.add(rows, ids)
        wait_until(lambda: index.describe()["unindexed"] < 50, what="the rows' codes")
        yield
    finally:
        stop.set()
        writer.join()
