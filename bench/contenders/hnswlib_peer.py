"""hnswlib: a graph over the float32 vectors."""

from pathlib import Path

import hnswlib

from bench.contenders.base import Knobs, Recipe, Searcher, breadths
from bench.sets import DataSet


def recipes(data: DataSet) -> list[Recipe]:
    """More links paid only on the set of a million rows."""
    return [{"links": 16 if len(data.rows) < 500_000 else 32, "ef": 200}]


def _empty(data: DataSet) -> hnswlib.Index:
    return hnswlib.Index("l2" if data.metric == "l2" else "ip", data.dimension)


def construct(data: DataSet, links: int, ef: int) -> hnswlib.Index:
    index = _empty(data)
    index.init_index(len(data.rows), links, ef_construction=ef)
    index.add_items(data.rows)
    return index


def save(index: hnswlib.Index, folder: Path) -> None:
    index.save_index(str(folder / "index"))


def load(data: DataSet, folder: Path) -> Knobs:
    index = _empty(data)
    index.load_index(str(folder / "index"))
    index.set_num_threads(1)
    search = index.knn_query

    def at(breadth: float, _: float, k: int) -> Searcher:
        index.set_ef(round(breadth * k))
        return Searcher(lambda q: search(q, k), lambda qs: search(qs, k), lambda found: found[0])

    return Knobs(breadths(), (0,), at)
