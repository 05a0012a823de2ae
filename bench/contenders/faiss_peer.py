"""FAISS's fastest family, the 4-bit fast scan, refined on the float32 vectors."""

from pathlib import Path

import faiss

from bench.contenders.base import Knobs, Recipe, Searcher, reranked, steps, usual_lists
from bench.sets import DataSet


def faiss_metric(data: DataSet) -> int:
    return faiss.METRIC_INNER_PRODUCT if data.metric == "dot" else faiss.METRIC_L2


def recipes(data: DataSet) -> list[Recipe]:
    """Two code sizes, in the number of lists that won on every set in a wider sweep."""
    slices = [data.dimension // width for width in (2, 4) if data.dimension % width == 0]
    return [{"lists": usual_lists(data) // 2, "slices": m} for m in slices or [data.dimension]]


def construct(data: DataSet, lists: int, slices: int) -> faiss.Index:
    description = f"IVF{lists},PQ{slices}x4fs,RFlat"
    index = faiss.index_factory(data.dimension, description, faiss_metric(data))
    index.train(data.rows)
    index.add(data.rows)
    return index


def save(index: faiss.Index, folder: Path) -> None:
    faiss.write_index(index, str(folder / "index"))


def load(data: DataSet, folder: Path) -> Knobs:
    refined = faiss.read_index(str(folder / "index"))
    base, search = faiss.extract_index_ivf(refined.base_index), refined.search

    def at(probes: float, factor: float, k: int) -> Searcher:
        base.nprobe, refined.k_factor = int(probes), reranked(factor, k) / k
        return Searcher(lambda q: search(q, k), lambda qs: search(qs, k), lambda found: found[1])

    return Knobs(steps(1, base.nlist), (1, 1.5, 2, 3, 4, 6, 10, 16, 30), at)
