"""What the benchmark needs of an index."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.make_sets import FOLDER
from bench.sets import DataSet
from nearkin.arrays import Array, Floats

K = 10


@dataclass(frozen=True)
class Searcher:
    """An index at one setting. Whatever `one` and `many` do is timed; `labels` is not."""

    one: Callable[[Floats], Any]  # takes an array of one row
    many: Callable[[Floats], Any]
    labels: Callable[[Any], Array]  # turns the result of `many` into row numbers


@dataclass(frozen=True)
class Contender:
    """A built index with two knobs: `efforts`, in rising order of recall, and `refinements`."""

    library: str
    name: str
    bytes_per_row: float
    efforts: Sequence[float]
    refinements: Sequence[float]
    at: Callable[[float, float], Searcher]


def steps(least: int, most: int) -> list[int]:
    """Whole numbers about 3% apart, so that no peer overshoots a target for want of a setting."""
    return np.unique(np.geomspace(least, most, 240).round().astype(int)).tolist()


def peer_rows(data: DataSet) -> Floats:
    """On unit vectors, every metric gives cosine's order."""
    if data.metric != "cosine":
        return data.rows
    return data.rows / np.linalg.norm(data.rows, axis=1, keepdims=True)


def cached_path(data: DataSet, name: str) -> Path:
    """Peers take long to build, so they are kept beside the sets."""
    folder = FOLDER / "peers" / f"{data.name}-{len(data.rows)}x{data.dimension}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name
