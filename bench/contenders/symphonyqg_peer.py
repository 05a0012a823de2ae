"""SymphonyQG: a graph whose every node holds its vector and its neighbours' RaBitQ codes."""

from pathlib import Path

from rabitqlib import SymqgIndex

from bench.contenders.base import Knobs, Recipe, Searcher, breadths
from bench.sets import DataSet


def recipes(data: DataSet) -> list[Recipe]:
    return [{"degree": 32, "bits": 32, "ef": 400}]


def construct(data: DataSet, degree: int, bits: int, ef: int) -> SymqgIndex:
    metric = "ip" if data.metric == "dot" else "l2"
    index = SymqgIndex(
        data.dimension, nbits=bits, max_degree=degree, ef_construction=ef, metric=metric, seed=1
    )
    index.add(data.rows)
    return index


def save(index: SymqgIndex, folder: Path) -> None:
    index.save(folder / "index")


def load(data: DataSet, folder: Path) -> Knobs:
    search = SymqgIndex.load(folder / "index").search

    def at(breadth: float, _: float, k: int) -> Searcher:
        ef = round(breadth * k)
        return Searcher(lambda q: search(q, k, ef), lambda qs: search(qs, k, ef), lambda f: f[0])

    return Knobs(breadths(), (0,), at)
