"""ScaNN: a tree over anisotropic 4-bit codes, reordered on float32, with and without SOAR."""

import math
import shutil
from collections.abc import Iterator
from typing import Any

import scann

from bench.contenders.base import Contender, K, Searcher, cached_path, peer_rows, steps
from bench.sets import DataSet


def contenders(data: DataSet) -> Iterator[Contender]:
    usual = 2 ** round(math.log2(1.5 * math.sqrt(len(data.rows))))
    recipes = [(usual, 2, False), (2 * usual, 2, False), (usual, 4, False)]
    if data.metric != "l2":  # SOAR is for inner products
        recipes += [(usual, 2, True), (2 * usual, 2, True)]
    for leaves, width, soar in recipes:
        name = f"{leaves} leaves, {width} per block" + ", SOAR" * soar
        folder = cached_path(data, f"scann-{leaves}-{width}-{soar}")
        if not (folder / "scann_assets.pbtxt").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            _build(data, leaves, width, soar).serialize(str(folder))
        size = sum(file.stat().st_size for file in folder.iterdir()) / len(data.rows)
        yield _contender(name, scann.scann_ops_pybind.load_searcher(str(folder)), leaves, size)


def _build(data: DataSet, leaves: int, width: int, soar: bool) -> Any:
    by_product = data.metric != "l2"
    rows = peer_rows(data)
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


def _contender(name: str, index: Any, leaves: int, size: float) -> Contender:
    def at(probes: float, reorder: float) -> Searcher:
        knobs = K, int(reorder), int(probes)
        return Searcher(
            lambda q: index.search(q[0], *knobs),
            lambda qs: index.search_batched(qs, *knobs),
            lambda found: found[0],
        )

    reorders = (10, 15, 20, 30, 40, 60, 100, 160, 300)
    return Contender("ScaNN", name, size, steps(1, leaves), reorders, at)
