"""Searches through a real server, with the vectors out of the page cache."""

import statistics
import time
from pathlib import Path

from bench.app_stores import backup_of, restored
from bench.quick import sized
from bench.report import Report, machine, table
from bench.sets import DataSet, load_set
from tests.support.cold import disk_bytes_read, evict
from tests.support.server import Index, b64

QUERIES = sized(200, quick=20)


def _search(index: Index, queries: list[str]) -> tuple[int, float]:
    """How many rows they reranked, and the median of their milliseconds."""
    reranked, times = 0, []
    for query in queries:
        started = time.perf_counter()
        reranked += index.call("search", vector=query, explain=True)["explain"]["rows_reranked"]
        times.append(time.perf_counter() - started)
    return reranked, 1000 * statistics.median(times)


def measure_index(index: Index, data: DataSet) -> list[str]:
    server, queries = index.server, list(map(b64, data.queries[: QUERIES + 1]))
    server.stop()  # mapped pages cannot be evicted
    evict((server.data_dir / "files").glob("*.vectors"))
    server.start()
    _search(index, [queries.pop()])  # opens the index
    pid = server.process.pid
    tasks = pid, f"{pid}/task/{pid}"  # the main thread runs the event loop
    before = list(map(disk_bytes_read, tasks))
    reranked, cold = _search(index, queries)
    read, by_the_loop = (disk_bytes_read(t) - was for t, was in zip(tasks, before, strict=True))
    needed, (_, warm) = reranked * data.rows[0].nbytes, _search(index, queries)
    sizes = (f"{size / len(queries) / 1000:.1f}" for size in (needed, read, by_the_loop))
    return [data.name, *sizes, f"{read / needed:.1f}×", f"{cold:.2f}", f"{warm:.2f}"]


def measure(names: list[str], stores: Path | None, report: Report) -> None:
    rows = []
    for data in map(load_set, names):
        with backup_of(data, stores) as backup, restored(backup, audit_queries=False) as index:
            rows.append(measure_index(index, data))
    header = ["Set", "Needed, kB", "Read, kB", "Read by the event loop, kB", "Read ÷ needed"]
    header += ["Cold, ms", "Warm, ms"]
    report.show("cold", f"{table(header, rows)}\n\nOn {machine()}.")
