"""One million rows against ten million, through a real server and in one process.

The ten million are not real: they are sift, then nine copies of it with Gaussian noise added.
"""

import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from bench import goals
from bench.contenders import nearkin_engine
from bench.contenders.base import K
from bench.quick import sized
from bench.report import Report, machine, table
from bench.servers import peak_memory, private_bytes, scratch_server
from bench.sets import DataSet, load_set
from bench.tuning import interleaved, one_by_one, recall_of
from nearkin.arrays import Floats, chunks
from nearkin.engine import Engine
from nearkin.engine.store_requests import IndexChanges
from nearkin.quantize.options import TrainingOptions
from nearkin.search.answers import Work
from nearkin.search.plan import SearchOptions, plan_search
from nearkin.search.snapshot import Snapshot
from tests.support.server import Index, Server, b64, ok

# Moves a copy about as far as a row's nearest neighbours are.
_NOISE = sized(16, quick=0.01)
_COPIES = sized(10, quick=2)

Figures = dict[str, float]


def _copies(data: DataSet, copies: int) -> Iterator[tuple[int, Floats]]:
    """The rows and then their noisy copies, in batches, each with the number of its first row."""
    rng = np.random.default_rng(0)
    for copy in range(copies):
        for part in chunks(len(data.rows), 10_000):
            rows = data.rows[part]
            rows = rows + _NOISE * rng.standard_normal(rows.shape, np.float32) if copy else rows
            yield copy * len(data.rows) + part.start, rows


def add_copies(index: Index, data: DataSet, copies: int) -> None:
    for first, rows in _copies(data, copies):
        items = [{"id": number, "vector": row.data} for number, row in enumerate(rows, first)]
        ok(index.post("vectors", content=msgspec.json.encode({"items": items})))


def _build(server: Server, data: DataSet, copies: int) -> tuple[Index, Figures]:
    started, index = time.perf_counter(), server.create(data.dimension, metric=data.metric)
    with peak_memory(server) as memory:
        add_copies(index, data, copies)
        described = index.settle(7200)
    build_seconds = time.perf_counter() - started
    assert described["unindexed"] == 0

    server.kill()
    started = time.perf_counter()
    server.start()
    index.search(data.queries[0])
    return index, {
        "From `kill -9` to the first answer, s": time.perf_counter() - started,
        "Build, µs per row": 1e6 * build_seconds / described["count"],
        "Peak private memory of all processes while building, MB": max(memory) / 1e6,
        "Segments": described["segments"],
    }


def _mean(index: Index, queries: list[str], measure: str) -> float:
    answers = (index.call("search", vector=query, explain=True) for query in queries)
    return statistics.mean(answer["explain"][measure] for answer in answers)


def compare(report: Report) -> None:
    data = load_set("sift")
    queries = list(map(b64, data.queries))
    with ExitStack() as servers:
        start = partial(scratch_server, audit_queries=False, write_wait_seconds=600)
        built = [_build(servers.enter_context(start()), data, copies) for copies in (1, _COPIES)]
        times = interleaved([partial(_mean, index, queries, "milliseconds") for index, _ in built])
        for (index, figures), milliseconds in zip(built, times, strict=True):
            figures |= {
                "Private memory of the serving process, MB": (
                    private_bytes(index.server.process.pid) / 1e6
                ),
                "Query, mean µs in the engine": 1000 * milliseconds,
                "Rows scanned, thousands": _mean(index, queries, "rows_scanned") / 1000,
                "Recall@10, %": 100 * index.call("recall", queries=queries)["recall"],
            }
    small, large = (figures for _, figures in built)
    header = ["", "One million", "Ten million"]
    rows = [
        [key, f"{round(one, 1):,}", f"{round(large[key], 1):,} ({large[key] / one:.2f}×)"]
        for key, one in small.items()
    ]
    report.show("scale", f"{table(header, rows)}\n\nOn {machine()}.")


def _load_copies(engine: Engine, data: DataSet) -> None:
    """Trains once, at the end, as the million are. Until then, upkeep only moves rows to files."""
    engine.indexes.configure(nearkin_engine.INDEX, IndexChanges(auto_train=False))
    for first, rows in _copies(data, _COPIES):
        nearkin_engine.add(engine, rows, first)
        if (first + len(rows)) % len(data.rows) == 0:
            nearkin_engine.settle(engine)
    engine.jobs.train(nearkin_engine.INDEX, TrainingOptions())
    nearkin_engine.settle(engine)


def _describe(snapshot: Snapshot, queries: Floats) -> list[str]:
    """Recall is measured on a quarter of the queries, since exact search is slow here."""
    some, exact = (
        queries[::4].copy(),
        nearkin_engine.planned(snapshot, SearchOptions(K, exact=True)),
    )
    searcher = nearkin_engine.planned(snapshot, SearchOptions(K))
    recall = recall_of(searcher, some, exact.labels(exact.many(some)))
    work = Work(*plan_search(snapshot, SearchOptions(K)).searcher.search(queries).work().mean(0))
    counts = snapshot.count, len(snapshot.segments), snapshot.model.model.lists, work.scanned
    return [*(f"{count:,.0f}" for count in counts), f"{recall:.3f}"]


def in_one_process(stores: Path | None, report: Report) -> None:
    """One query a call at the default target, in a tight loop."""
    data = load_set("sift")
    with (
        nearkin_engine.build(data, stores) as small,
        nearkin_engine.build(replace(data, name="sift-copies"), stores, _load_copies) as large,
    ):
        snapshots = small.snapshot, large.snapshot
        rows = [_describe(snapshot, data.queries) for snapshot in snapshots]
        searchers = [nearkin_engine.planned(snapshot, SearchOptions(K)) for snapshot in snapshots]
        speeds = interleaved([partial(one_by_one, each, data.queries) for each in searchers])
    for row, speed in zip(rows, speeds, strict=True):
        row.append(f"{1e6 / speed:.0f} µs ({speeds[0] / speed:.2f}×)")
    header = ["Rows", "Segments", "Lists", "Rows scanned", "Recall@10", "A query"]
    report.show("tenfold", f"{table(header, rows)}\n\nOn {machine()}.")
    goals.TENFOLD.judge([speeds[1] / speeds[0]], [data.name], report)
