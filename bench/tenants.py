"""A search in one of 100,000 namespaces, against the same search in an index of its own."""

import tempfile
from collections.abc import Sequence
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from bench.load import apply_load
from bench.quick import sized
from bench.report import Report, machine, table
from bench.sets import DataSet, load_set
from bench.tuning import interleaved
from nearkin.arrays import Integers, chunks
from nearkin.formats import Page, write_rows
from tests.api.excesses import processor_seconds
from tests.support.server import Index, Server, b64, ok

NAMESPACES = sized(100_000, quick=500)
# Each line of the table is for the namespaces whose ranks by size are nearest to one of these.
RANKS = sized([50_000, 8000, 800, 80, 20, 12, 4, 1], quick=[400, 1])
_REQUESTS = 2000
_SECONDS, _ROUNDS = 2, 3


class Tenants:
    """A set's rows, dealt at random to namespaces whose sizes follow Zipf's law."""

    def __init__(self, data: DataSet) -> None:
        shares = 1 / np.arange(1, NAMESPACES + 1)
        spare = len(data.rows) - NAMESPACES  # once each has a row
        self.sizes = 1 + np.floor(spare * shares / shares.sum()).astype(np.int64)
        self.sizes[: len(data.rows) - self.sizes.sum()] += 1
        rng = np.random.default_rng(0)
        self.data, self._owners = data, rng.permutation(np.repeat(range(NAMESPACES), self.sizes))
        # Names in no order of size, so that namespaces of one size are not side by side.
        self._names = [f"tenant-{number}" for number in rng.permutation(NAMESPACES)]

    def name(self, rank: int) -> str:
        return self._names[rank - 1]

    def rows(self, rank: int) -> Integers:
        return np.flatnonzero(self._owners == rank - 1)

    def near(self, rank: int) -> range:
        """The ranks whose sizes are within a tenth of this one's."""
        return range(rank - rank // 11, min(rank + rank // 11, NAMESPACES) + 1)

    def write(self, path: Path) -> None:
        def page(part: slice) -> Page:
            ids = list(map(str, range(part.start, part.stop)))
            names = [self._names[owner] for owner in self._owners[part]]
            return Page(ids, self.data.rows[part], [None] * len(ids), names)

        pages = map(page, chunks(len(self._owners), 50_000))
        write_rows(path, "parquet", pages, self.data.dimension, has_namespaces=True)


def _index(server: Server, data: DataSet, name: str) -> Index:
    """The one from an earlier run, if the folder has it."""
    settings = {"name": name, "dimension": data.dimension, "metric": data.metric, "exist_ok": True}
    server.http.post("/v1/indexes", json=settings).raise_for_status()
    return Index(server, name)


def _shared_index(server: Server, tenants: Tenants) -> Index:
    index = _index(server, tenants.data, "shared")
    if not index.settle(3600)["count"]:
        with tempfile.TemporaryDirectory() as folder:
            tenants.write(path := Path(folder) / "rows.parquet")
            with path.open("rb") as file:
                ok(index.post("imports?format=parquet", content=file), 202)
    assert index.settle(3600)["count"] == len(tenants.data.rows)
    return index


def _own_index(server: Server, tenants: Tenants, rank: int) -> Index:
    index, rows = _index(server, tenants.data, f"own-{rank}"), tenants.rows(rank)
    if index.describe()["count"] < len(rows):
        index.add(tenants.data.rows[rows], rows)
    index.settle(3600)
    return index


def _microseconds(index: Index, bodies: Sequence[Any]) -> float:
    """Of the server's processor time for each search."""
    before = processor_seconds(index.server)
    load = apply_load(f"{index.server.url}{index.path}/search", bodies, _SECONDS)
    return 1e6 * (processor_seconds(index.server) - before) / (load.per_second * _SECONDS)


def _line(shared: Index, own: Index, tenants: Tenants, rank: int) -> list[str]:
    queries = [b64(query) for query in tenants.data.queries]
    turns = zip(range(_REQUESTS), cycle(queries), cycle(map(tenants.name, tenants.near(rank))))
    bodies = [{"vector": query, "namespace": name} for _, query, name in turns]
    timings = [
        partial(_microseconds, shared, bodies),
        partial(_microseconds, own, [{"vector": query} for query in queries]),
    ]
    timings[0]()  # the first read of each page checks its checksum
    within, alone = interleaved(timings, _ROUNDS)
    recall = shared.call("recall", queries=queries, namespace=tenants.name(rank))["recall"]
    plan = shared.call("search", **bodies[0], explain=True)["explain"]["plan"]
    sizes = f"{tenants.sizes[rank - 1]:,}", f"{len(tenants.near(rank)):,}"
    costs = f"{within:,.0f} µs", f"{alone:,.0f} µs", f"**{within / alone:.2f}×**"
    return [*sizes, plan, *costs, f"{recall:.3f}"]


def measure(stores: Path | None, report: Report) -> None:
    """Builds its indexes under `stores`, if that is given, and reuses those that are there."""
    tenants = Tenants(load_set("sift"))
    with (
        tempfile.TemporaryDirectory(prefix="nearkin-bench-") as scratch,
        Server((stores or Path(scratch)) / "tenants", audit_queries=False) as server,
    ):
        shared = _shared_index(server, tenants)
        own = {rank: _own_index(server, tenants, rank) for rank in RANKS}
        lines = [_line(shared, own[rank], tenants, rank) for rank in RANKS]
    header = ["Rows", "Namespaces in turn", "Plan", "In a namespace", "In its own index"]
    report.show("tenants", f"{table([*header, 'Ratio', 'Recall'], lines)}\n\nOn {machine()}.")
