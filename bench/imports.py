"""Imports of the same rows in each format, as one file and as many, through the client."""

import csv
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench import workloads
from bench.quick import sized
from bench.report import Report, machine, table
from bench.servers import peak_memory, scratch_server, usage
from bench.sets import load_set
from nearkin import Client
from nearkin.arrays import Floats, chunks

_ROWS, _MANY = sized(30_000, quick=200), sized(300, quick=4)

Fields = list[dict[str, Any]]


def _parquet(path: Path, vectors: Floats, fields: Fields) -> None:
    lists = pa.FixedSizeListArray.from_arrays(vectors.reshape(-1), vectors.shape[1])
    pq.write_table(pa.Table.from_pylist(fields).append_column("vector", lists), f"{path}.parquet")


def _npy(path: Path, vectors: Floats, fields: Fields) -> None:
    np.save(f"{path}.npy", vectors)
    pq.write_table(pa.Table.from_pylist(fields), f"{path}.parquet")


def _as_rows(vectors: Floats, fields: Fields) -> Fields:
    lists = vectors.astype(float).round(7).tolist()
    return [row | {"vector": vector} for row, vector in zip(fields, lists, strict=True)]


def _jsonl(path: Path, vectors: Floats, fields: Fields) -> None:
    Path(f"{path}.jsonl").write_text("\n".join(map(json.dumps, _as_rows(vectors, fields))))


def _csv(path: Path, vectors: Floats, fields: Fields) -> None:
    rows = _as_rows(vectors, fields)
    with Path(f"{path}.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])


_WRITERS: dict[str, Callable[[Path, Floats, Fields], None]] = {
    "Parquet": _parquet,
    ".npy beside Parquet": _npy,
    "JSON Lines": _jsonl,
    "CSV": _csv,
}
# A format, a number of rows, and the number of shards that they are in.
_CASES = sized(
    [("Parquet", 100, 1), *((kind, _ROWS, count) for kind in _WRITERS for count in (1, _MANY))],
    quick=[(".npy beside Parquet", _ROWS, _MANY), ("CSV", _ROWS, 1)],
)


def measure(report: Report) -> None:
    vectors, rows = load_set("wordnet").rows[:_ROWS], []
    fields = [{"id": f"row-{n}"} | row for n, row in enumerate(workloads.metadata(_ROWS))]
    with scratch_server() as server, Client(server.url) as client:
        for kind, count, shards in _CASES:
            with tempfile.TemporaryDirectory(prefix="nearkin-bench-") as folder:
                for at, part in enumerate(chunks(count, count // shards)):
                    _WRITERS[kind](Path(folder, f"part-{at}"), vectors[part], fields[part])
                size = sum(file.stat().st_size for file in Path(folder).iterdir())
                index = client.create_index("imported", vectors.shape[1], auto_train=False)
                started, used = time.perf_counter(), usage(server.process.pid)[0]
                with peak_memory(server) as memory:
                    assert index.import_file(folder).result["rows"] == count
                seconds, used = time.perf_counter() - started, usage(server.process.pid)[0] - used
                client.delete_index("imported")
            figures = f"{size / 1e6:,.1f}", f"**{seconds:.1f}**", f"{used:.1f}", max(memory) >> 20
            rows.append([kind, f"{count:,}", shards, *figures])
    header = ["Format", "Rows", "Shards", "MB", "Seconds", "Processor seconds", "Peak MiB"]
    report.show("imports", f"{table(header, rows)}\n\nOn {machine()}.")
