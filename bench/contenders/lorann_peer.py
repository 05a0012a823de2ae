"""LoRANN: clusters scored by 8-bit reduced-rank regression, and reranked on float32."""

from pathlib import Path

import lorann

from bench.contenders.base import Knobs, Recipe, Searcher, reranked, steps, usual_lists
from bench.sets import DataSet


def recipes(data: DataSet) -> list[Recipe]:
    """Around what its manual suggests. Under dot, fewer axes do not reach a high recall."""
    usual = usual_lists(data)
    axes = 256 if data.dimension > 1000 or data.metric == "dot" else 128
    shapes = [(usual // 2, axes // 2), (usual // 2, axes), (usual, axes), (usual, 2 * axes)]
    if data.dimension < 256:  # too few to reduce
        shapes = [(usual, data.dimension // 32 * 32)]
    return [{"clusters": n, "axes": s, "rank": 32} for n, s in shapes if s <= data.dimension]


def construct(data: DataSet, clusters: int, axes: int, rank: int) -> lorann.LorannIndex:
    distance = lorann.L2 if data.metric == "l2" else lorann.IP
    index = lorann.LorannIndex(data.rows, clusters, axes, rank=rank, distance=distance)
    index.build()
    return index


def save(index: lorann.LorannIndex, folder: Path) -> None:
    index.save(str(folder / "index"))


def load(data: DataSet, folder: Path) -> Knobs:
    index = lorann.LorannIndex.load(str(folder / "index"))
    search = index.index.search  # the compiled method, without its wrapper's cost

    def at(probes: float, factor: float, k: int) -> Searcher:
        knobs = k, int(probes), reranked(factor, k), False, 1  # no distances, and one thread
        return Searcher(lambda q: search(q[0], *knobs), lambda qs: search(qs, *knobs), lambda f: f)

    factors = (1.2, 1.6, 2, 2.5, 3, 4, 5, 7, 10, 14, 20, 30, 45, 70, 110)
    return Knobs(steps(1, index.n_clusters), factors, at)
