"""A thousand indexes against ten thousand, through a real server."""

import statistics
import sys
import time
from pathlib import Path

from bench.quick import sized
from bench.report import Report, machine, table
from bench.servers import private_bytes, scratch_server, usage
from bench.sets import DataSet, load_set
from tests.support.server import Index, Server

COUNTS = sized((1000, 10_000), quick=(10, 20))
# Every tenth index has enough rows to need a flush.
HANDFUL, MORE, EVERY = 5, 120, 10
BULK_ROWS, IDLE_SECONDS = sized((50_000, 5), quick=(1000, 0.5))

Figures = dict[str, float]


def _milliseconds(server: Server, **choice: int | str) -> float:
    started = time.perf_counter()
    server.http.get("/v1/indexes", params=choice).raise_for_status()
    return 1000 * (time.perf_counter() - started)


def _fill(server: Server, data: DataSet, count: int) -> tuple[list[Index], Figures]:
    started, indexes = time.perf_counter(), []
    for number in range(count):
        indexes.append(index := server.create(data.dimension, f"tenant-{number:05}"))
        index.add(data.rows[number:][: HANDFUL if number % EVERY else MORE])
    seconds = time.perf_counter() - started
    return indexes, {"Create an index and write to it, ms": 1000 * seconds / count}


def _settle(server: Server, data: DataSet, indexes: list[Index]) -> Figures:
    """The worker starts with every flush waiting, and a bulk load begins at that moment."""
    started = time.perf_counter()
    with server.beside(sys.executable, "-m", "nearkin", "worker") as worker:
        bulk = server.create(data.dimension, "bulk", auto_train=False)
        bulk.add(data.rows[:BULK_ROWS])  # which fails on a 429
        loaded = time.perf_counter() - started
        for index in (bulk, *indexes[::EVERY]):
            index.settle(3600)
        settled = time.perf_counter() - started
        busy, _ = usage(worker.pid)
        time.sleep(sized(7, quick=0))  # until the last indexes have been put to sleep
        before, _ = usage(worker.pid)
        time.sleep(IDLE_SECONDS)
        idle = (usage(worker.pid)[0] - before) / IDLE_SECONDS
    flushes = len(indexes[::EVERY])
    return {
        f"A load of {BULK_ROWS:,} rows behind the waiting flushes, s": loaded,
        "Until all have settled, s": settled,
        "The CPU of the worker and its jobs, ms per flush": 1000 * busy / flushes,
        "The idle worker's CPU, % of a core": 100 * idle,
    }


def _serve(server: Server, data: DataSet, indexes: list[Index]) -> Figures:
    server.stop()
    server.start()
    times, process = [], Path(f"/proc/{server.process.pid}")
    for index in indexes:
        started = time.perf_counter()
        assert index.search(data.queries[0])
        times.append(time.perf_counter() - started)
    return {
        "A search of a closed index, median ms": 1000 * statistics.median(times),
        "After searching each: open descriptors": len(list((process / "fd").iterdir())),
        "Mapped files": (process / "maps").read_text().count(f"{server.data_dir}/files/"),
        "Private memory, MB": private_bytes(server.process.pid) / 1e6,
        "List a page of 50, ms": min(_milliseconds(server, limit=50) for _ in range(5)),
        "List all, ms": _milliseconds(server),
        "Delete an index, ms": _deleting(indexes[-1]),
    }


def _deleting(index: Index) -> float:
    started = time.perf_counter()
    index.drop()
    return 1000 * (time.perf_counter() - started)


def measure(report: Report) -> None:
    data, columns = load_set("wordnet"), []
    for count in COUNTS:
        with scratch_server(background_worker=False) as server:
            indexes, figures = _fill(server, data, count)
            columns.append(figures | _settle(server, data, indexes) | _serve(server, data, indexes))
    rows = [[name, *(f"{round(column[name], 1):,}" for column in columns)] for name in columns[0]]
    header = ["", *(f"{count:,} indexes" for count in COUNTS)]
    report.show("many", f"{table(header, rows)}\n\nOn {machine()}.")
