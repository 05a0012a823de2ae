"""ScaNN: a tree over anisotropic 4-bit codes, reordered on float32."""

import math
from pathlib import Path
from typing import Any

import scann

from bench.contenders.base import K, Knobs, Recipe, Searcher, reranked, steps, usual_lists
from bench.sets import DataSet


def recipes(data: DataSet) -> list[Recipe]:
    """What won in a wider sweep. SOAR is for inner products."""
    width = 2 if data.dimension <= 768 else 4
    return [{"leaves": usual_lists(data), "width": width, "soar": data.metric != "l2"}]


def construct(data: DataSet, leaves: int, width: int, soar: bool) -> Any:
    rows, by_product = data.rows, data.metric != "l2"
    # The threshold is a share of a typical row's length.
    threshold = 0.2 * math.sqrt((rows[:10_000] ** 2).sum(1).mean()) if by_product else math.nan
    builder = scann.scann_ops_pybind.builder(rows, K, "dot_product" if by_product else "squared_l2")
    tree = builder.tree(
        leaves,
        leaves // 10,
        training_sample_size=min(len(rows), 250_000),
        quantize_centroids=True,
        spherical=data.metric == "cosine",
        soar_lambda=1.5 if soar else None,
    )
    return tree.score_ah(width, anisotropic_quantization_threshold=threshold).reorder(100).build()


def save(index: Any, folder: Path) -> None:
    index.serialize(str(folder))


def load(data: DataSet, folder: Path) -> Knobs:
    index = scann.scann_ops_pybind.load_searcher(str(folder))

    def at(probes: float, factor: float, k: int) -> Searcher:
        knobs = k, reranked(factor, k), int(probes)
        return Searcher(
            lambda q: index.search(q[0], *knobs),
            lambda qs: index.search_batched(qs, *knobs),
            lambda found: found[0],
        )

    return Knobs(steps(1, usual_lists(data)), (1, 1.5, 2, 3, 4, 6, 10, 16, 30), at)
