"""Indexes that are larger than a server's memory: built, compacted and searched within 1 GiB."""

import time
from collections.abc import Callable

import numpy as np

from bench.quick import sized
from bench.report import Report, machine, table
from bench.scale import add_copies
from bench.servers import peak_memory, scratch_server
from bench.sets import DataSet, load_set
from tests.support.server import Index, b64, ok

MEMORY_BYTES = 2**30
TEXT_ROWS, TEXT_BYTES = sized(20_000, quick=300), 20_000

Fill = Callable[[Index, DataSet], None]


def _add_twice(index: Index, data: DataSet) -> None:
    add_copies(index, data, 2)


def _add_with_text(index: Index, data: DataSet) -> None:
    letters, rng = np.frombuffer(b"etaoinshrdlu  ", np.uint8), np.random.default_rng(0)
    for first in range(0, TEXT_ROWS, 100):
        rows = range(first, first + 100)
        metadata = [{"text": rng.choice(letters, TEXT_BYTES).tobytes().decode()} for _ in rows]
        index.add(data.rows[first : rows.stop], rows, metadata)


CASES: dict[str, tuple[str, Fill]] = {
    "sift, twice over": ("sift", _add_twice),
    "wordnet, with 20 kB of text a row": ("wordnet", _add_with_text),
}


def _compact(index: Index) -> None:
    """After deletes all through the index, so that every segment is written anew."""
    index.call("vectors/delete", ids=list(range(0, index.describe()["count"], 100)))
    job = ok(index.post("compact"), 202)
    index.settle(7200)
    assert index.server.finish(job)["state"] == "succeeded"


def _search(index: Index, data: DataSet) -> float:
    """Returns the recall."""
    for query in data.queries:
        index.search(query)
    return float(index.call("recall", queries=list(map(b64, data.queries)))["recall"])


def measure_case(name: str) -> list[str]:
    data, fill = load_set(CASES[name][0]), CASES[name][1]
    with scratch_server(max_memory_bytes=MEMORY_BYTES, write_wait_seconds=600) as server:
        started, index = time.perf_counter(), server.create(data.dimension, metric=data.metric)
        with peak_memory(server) as building:
            fill(index, data)
            built = index.settle(7200)
        with peak_memory(server) as compacting:
            _compact(index)
        with peak_memory(server) as searching:
            recall = _search(index, data)
        segments, seconds = index.describe()["segments"], time.perf_counter() - started
    peaks = (f"{max(samples) / 2**20:,.0f}" for samples in (building, compacting, searching))
    size = f"{built['count']:,}", f"{built['bytes'] / 2**20:,.0f}", str(segments)
    return [name, *size, *peaks, f"{recall:.3f}", f"{seconds:.0f}"]


def measure(report: Report) -> None:
    header = ["Index", "Rows", "Files, MiB", "Segments", "Building, MiB", "Compacting, MiB"]
    header += ["Searching, MiB", "Recall@10", "Seconds"]
    report.show("memory", f"{table(header, map(measure_case, CASES))}\n\nOn {machine()}.")
