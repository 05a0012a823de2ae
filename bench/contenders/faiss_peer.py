"""FAISS's fastest family, the 4-bit fast scan, refined on the float32 vectors."""

import math
from collections.abc import Iterator
from functools import cache

import faiss

from bench.contenders.base import Contender, K, Searcher, cached_path, peer_rows, steps
from bench.sets import DataSet
from nearkin.cores import usable_cores


def faiss_metric(data: DataSet) -> int:
    return faiss.METRIC_INNER_PRODUCT if data.metric == "dot" else faiss.METRIC_L2


def recipes(data: DataSet) -> list[str]:
    """Three numbers of lists around the usual one, two code sizes, and codes of residuals."""
    usual = 2 ** round(math.log2(1.5 * math.sqrt(len(data.rows))))
    slices = [data.dimension // width for width in (2, 4) if data.dimension % width == 0]
    slices = slices or [data.dimension]
    plain = [f"IVF{n},PQ{m}x4fs" for n in (usual // 2, usual, 2 * usual) for m in slices]
    return plain + [f"IVF{usual},PQ{m}x4fsr" for m in slices]


def contenders(data: DataSet, only: str | None = None) -> Iterator[Contender]:
    rows = peer_rows(data)
    flat = faiss.IndexFlat(data.dimension, faiss_metric(data))
    flat.add(rows)

    @cache
    def centroids(lists: int) -> faiss.Index:
        kmeans = faiss.Kmeans(data.dimension, lists, niter=10, spherical=data.metric == "dot")
        kmeans.train(rows)
        return kmeans.centroids

    for recipe in [only] if only else recipes(data):
        path = cached_path(data, f"{recipe}.faiss")
        if not path.exists():
            faiss.omp_set_num_threads(usable_cores())
            index = faiss.index_factory(data.dimension, recipe, faiss_metric(data))
            index.quantizer.add(centroids(index.nlist))
            index.train(rows)
            index.add(rows)
            faiss.write_index(index, str(path))
        faiss.omp_set_num_threads(1)
        size = path.stat().st_size / len(rows) + 4 * data.dimension
        yield _contender(recipe, faiss.read_index(str(path)), flat, size)


def _contender(recipe: str, base: faiss.Index, flat: faiss.Index, size: float) -> Contender:
    refined = faiss.IndexRefine(base, flat)

    def at(probes: float, factor: float) -> Searcher:
        base.nprobe, refined.k_factor = int(probes), factor
        search = refined.search
        return Searcher(lambda q: search(q, K), lambda qs: search(qs, K), lambda found: found[1])

    factors = (1, 1.5, 2, 3, 4, 6, 10, 16, 30)
    return Contender("FAISS", f"{recipe},RFlat", size, steps(1, base.nlist), factors, at)
