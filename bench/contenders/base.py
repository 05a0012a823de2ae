"""What the benchmark needs of an index."""

import math
import shutil
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.make_sets import FOLDER
from bench.sets import DataSet
from nearkin.arrays import Array, Floats

K = 10

Recipe = dict[str, Any]  # the parameters with which a peer builds an index


@dataclass(frozen=True)
class Searcher:
    """An index at one setting. Whatever `one` and `many` do is timed; `labels` is not."""

    one: Callable[[Floats], Any]  # takes an array of one row
    many: Callable[[Floats], Any]
    labels: Callable[[Any], Array]  # turns the result of `many` into row numbers


class Knobs(NamedTuple):
    """The two ways in which a built index trades speed for recall. Both are in rising order."""

    efforts: Sequence[float]
    refinements: Sequence[float]
    at: Callable[[float, float, int], Searcher]  # takes an effort, a refinement and k


@dataclass(frozen=True, eq=False)
class Contender:
    """A built index."""

    library: str
    name: str
    bytes_per_row: float
    build_seconds: float  # of processor time
    knobs: Knobs


def steps(least: int, most: int) -> list[int]:
    """Whole numbers about 3% apart, so that no peer overshoots a target for want of a setting."""
    return np.unique(np.geomspace(least, most, 240).round().astype(int)).tolist()


def breadths() -> list[float]:
    """For a search of a graph, as multiples of k."""
    return np.geomspace(1, 400, 200).round(3).tolist()


def reranked(factor: float, k: int) -> int:
    """A factor of k at the usual k. The margin that a larger k needs grows more slowly than k."""
    return round(k + (factor - 1) * math.sqrt(K * k))


def usual_lists(data: DataSet) -> int:
    """The power of two nearest to 1.5 times the root of the number of rows."""
    return 2 ** round(math.log2(1.5 * math.sqrt(len(data.rows))))


def fingerprint(data: DataSet) -> str:
    """Tells sets apart, even those of one name and shape."""
    checksum = zlib.crc32(data.neighbours.tobytes(), zlib.crc32(data.queries.tobytes()))
    return f"{data.name}-{len(data.rows)}x{data.dimension}-{checksum:08x}"


def built_once(folder: Path, build: Callable[[Path], float]) -> float:
    """Has `build` fill the folder, unless it has done so before. Returns the seconds it gave."""
    finished = folder / "processor-seconds"
    if not finished.exists():
        print(f"building {folder}", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        finished.write_text(f"{build(folder):.3f}")
    return float(finished.read_text())


def cached_path(data: DataSet, name: str) -> Path:
    """Peers take long to build and to tune, so the results are kept beside the sets."""
    folder = FOLDER / "peers" / fingerprint(data)
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name
