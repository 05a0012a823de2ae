"""hnswlib: a graph over the float32 vectors."""

from collections.abc import Iterator

import hnswlib

from bench.contenders.base import Contender, K, Searcher, cached_path, peer_rows, steps
from bench.sets import DataSet


def contenders(data: DataSet) -> Iterator[Contender]:
    for links in (16, 32):
        path = cached_path(data, f"hnswlib-{links}")
        index = hnswlib.Index("l2" if data.metric == "l2" else "ip", data.dimension)
        if path.exists():
            index.load_index(str(path))
        else:
            index.init_index(len(data.rows), links, ef_construction=200)
            index.add_items(peer_rows(data))
            index.save_index(str(path))
        index.set_num_threads(1)
        yield _contender(f"M = {links}", index, path.stat().st_size / len(data.rows))


def _contender(name: str, index: hnswlib.Index, size: float) -> Contender:
    def at(breadth: float, _: float) -> Searcher:
        index.set_ef(int(breadth))
        search = index.knn_query
        return Searcher(lambda q: search(q, K), lambda qs: search(qs, K), lambda found: found[0])

    return Contender("hnswlib", name, size, steps(K, 2000), (0,), at)
