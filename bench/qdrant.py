"""A search on the Qdrant port, against the same search as JSON on the native port."""

import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from bench.app_stores import backup_of, restored
from bench.load import apply_load
from bench.quick import sized
from bench.report import Report, machine, table
from bench.sets import load_set
from bench.tuning import interleaved
from tests.support.server import free_port

_TURNS, _TARGET = sized(4, quick=1), 0.8

Body = dict[str, Any]


def _native(vector: list[float], groups: list[int]) -> Body:
    return {"vector": vector, "k": 10} | ({"filter": {"group": {"$in": groups}}} if groups else {})


def _options(groups: list[int]) -> Body:
    """All that qdrant-client sends beside the vector."""
    options: Body = {"limit": 10, "with_vector": False, "with_payload": True}
    condition = {"must": [{"key": "group", "match": {"any": groups}}]}
    return options | ({"filter": condition} if groups else {})


_ROUTES: dict[str, Callable[[list[float], list[int]], Body]] = {
    "query": lambda vector, groups: {"query": {"nearest": vector}} | _options(groups),
    "search": lambda vector, groups: {"vector": vector} | _options(groups),
}


def _rate(url: str, bodies: list[Body]) -> float:
    return apply_load(url, bodies, 1).per_second


def measure(stores: Path | None, report: Report) -> None:
    data, port, chance, rows = load_set("wordnet"), free_port(), random.Random(0), []
    vectors = data.queries.tolist()
    with backup_of(data, stores) as backup, restored(backup, qdrant_port=port) as index:
        index.search_many(data.queries)  # so that its pages are mapped, and its audit is over
        index.settle(600)
        points = f"http://127.0.0.1:{port}/collections/{index.name}/points"
        for kind, count in (("None", 0), ("A new one each time: 5 groups in 100", 5)):
            asked = [(vector, chance.sample(range(100), count)) for vector in vectors]
            targets = {f"{index.server.url}{index.path}/search": _native}
            targets |= {f"{points}/{route}": body for route, body in _ROUTES.items()}
            loads = [
                partial(_rate, url, [body(*a) for a in asked]) for url, body in targets.items()
            ]
            base, *rates = interleaved(loads, _TURNS)
            for route, rate in zip(_ROUTES, rates, strict=True):
                figures = f"{rate:,.0f}", f"{base:,.0f}", f"**{rate / base:.2f}×**"
                is_met = "yes" if rate >= _TARGET * base else "no"
                rows.append([f"`/points/{route}`", kind, *figures, is_met])
    header = ["Route", "Filter", "Requests/s", "On the native port", "Ratio", f"≥ {_TARGET}×"]
    report.show("qdrant", f"{table(header, rows)}\n\nOn {machine()}.")
