"""Sift on three Ray nodes, beside one process that serves the same database and bucket."""

import io
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.promise import latencies, truth_among
from bench.quick import sized
from bench.report import Report, machine, table
from bench.sets import DataSet, load_set
from nearkin.arrays import Array
from nearkin.catalogue.manifest import store_files
from nearkin.indexes.store import Store
from tests.support.fleet import Fleet, cached_files, seen_from
from tests.support.postgres import Cluster
from tests.support.ray import Node, RayCluster
from tests.support.s3 import ObjectStore
from tests.support.server import Index, ok

_SEGMENT_BYTES = sized(2**26, quick=2**19)  # or a million such rows would be one segment
_SHELVES = 16
_LOAD_SECONDS, _KILL_AFTER = sized((30, 5), quick=(3, 1))
_FILTERS = {"no filter": None, "a filter for 6%": {"shelf": 3}}


def _load(index: Index, data: DataSet) -> dict[str, Array]:
    """Deletes a tenth. Returns, for each filter, the rows that it leaves."""
    numbers, file = np.arange(len(data.rows)), io.BytesIO()
    vectors = pa.FixedSizeListArray.from_arrays(data.rows.ravel(), data.dimension)
    pq.write_table(pa.table({"vector": vectors, "shelf": numbers % _SHELVES}), file, 50_000)
    job = ok(index.post("imports?format=parquet", content=file.getvalue()), 202)
    assert index.server.finish(job)["state"] == "succeeded"
    index.settle(3600)
    deleted = np.random.default_rng(0).choice(numbers, len(numbers) // 10, replace=False)
    index.call("vectors/delete", ids=deleted.tolist())
    assert index.settle(3600)["unindexed"] == 0
    live = np.setdiff1d(numbers, deleted)
    return dict(zip(_FILTERS, (live, live[live % _SHELVES == 3]), strict=True))


def _shares(fleet: Fleet, s3: ObjectStore, folders: list[Path]) -> list[str]:
    """Of the index's files, what each folder's cache holds."""
    with closing(Store(fleet.members[0].settings())) as store, store.database.read() as connection:
        keys = store_files(connection)
    sizes = s3.files(fleet.storage_url)
    held = [sum(sizes[key] for key in keys if key in cached_files(folder)) for folder in folders]
    return [f"{size / sum(sizes[key] for key in keys):.0%}" for size in held]


def _kill_under_load(index: Index, node: Node, data: DataSet, live: Array, truth: Array) -> str:
    """Any error, dead row or wrong distance ends the run."""
    is_live, began = np.isin(np.arange(len(data.rows)), live), time.monotonic()

    def search(number: int) -> list[tuple[float, float]]:
        answers = []
        while (started := time.monotonic()) < began + _LOAD_SECONDS:
            number = (number + 4) % len(data.queries)
            hits = index.search(data.queries[number])
            seconds, rows = time.monotonic() - started, [int(hit["id"]) for hit in hits]
            distances = np.linalg.norm(data.rows[rows] - data.queries[number], axis=1)
            assert len(set(rows)) == 10 and is_live[rows].all()
            assert np.allclose([hit["distance"] for hit in hits], distances, rtol=1e-4)
            answers.append((seconds, np.isin(rows, truth[number, :10]).mean()))
        return answers

    with ThreadPoolExecutor(4) as pool:
        clients = pool.map(search, range(4))
        time.sleep(_KILL_AFTER)
        node.kill()
        seconds, recalls = zip(*(answer for client in clients for answer in client), strict=True)
    return (
        f"Four clients then searched for {_LOAD_SECONDS} s, and a node was killed after "
        f"{_KILL_AFTER}. All {len(seconds):,} requests were answered with ten live rows at their "
        f"true distances, at a recall of {statistics.mean(recalls):.3f}. The slowest took "
        f"{max(seconds):.1f} s."
    )


def compare(report: Report) -> None:
    data = load_set("sift")
    settings = {"max_segment_bytes": _SEGMENT_BYTES, "audit_queries": False}
    with (
        tempfile.TemporaryDirectory(prefix="nearkin-bench-") as folder,
        Cluster(on_disk=True) as postgres,
        ObjectStore() as s3,
        RayCluster() as ray,
        Fleet(Path(folder), postgres.new_database(), s3.new_url(), **settings) as fleet,
    ):
        fleet.worker(ray_address=ray.address)
        sharded = fleet.api(ray_address=ray.address).create(data.dimension, metric=data.metric)
        kept = _load(sharded, data)
        alone = seen_from(fleet.api(), sharded)
        started = time.perf_counter()
        alone.search(data.queries[0])
        cold_seconds, described = time.perf_counter() - started, alone.describe()

        rows, truths = [], {label: truth_among(data, kept[label]) for label in _FILTERS}
        for label, condition in _FILTERS.items():
            recalls = (
                i.recall(data.queries, truths[label], filter=condition) for i in (alone, sharded)
            )
            rows.append([f"Recall@10, {label}", *(f"{recall:.3f}" for recall in recalls)])
        cases = [(i, condition) for condition in _FILTERS.values() for i in (alone, sharded)]
        medians = iter(latencies(cases, data.queries))
        for label in _FILTERS:
            rows.append(
                [f"Median time, {label}", *(f"{1000 * next(medians):.2f} ms" for _ in "12")]
            )
        servers = [index.server.data_dir for index in (alone, sharded)]
        shares = _shares(fleet, s3, servers + [node.folder for node in ray.nodes])
        rows.append(["Of the index's bytes, on the API's disk", *shares[:2]])
        rows.append(["On each node's disk", "", ", ".join(shares[2:])])
        killed = _kill_under_load(
            sharded, ray.nodes[-1], data, kept["no filter"], truths["no filter"]
        )
    report.show(
        "shards",
        f"{table(['', 'One process', 'Three Ray nodes'], rows)}\n\n{killed}\n\n"
        f"The index is {described['bytes'] / 1e6:.0f} MB in {described['segments']} segments. With "
        f"an empty cache, the one process gave its first answer after {cold_seconds:.1f} s. "
        f"On {machine()}.",
    )
