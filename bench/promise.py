"""Is the recall target a floor? Everything here goes through a real server, on default settings."""

import http.client
import json
import statistics
import time
from typing import Any

import numpy as np

from bench.quick import sized
from bench.report import Report, table
from bench.servers import folder_bytes, load, scratch_server
from bench.sets import DataSet, load_set
from bench.tuning import TARGETS
from nearkin.arrays import Array
from tests.support.embeddings import exact_neighbours
from tests.support.server import Index, Server, b64, ok

KS = sized((1, 3, 10, 30, 100), quick=(10,))
_HEADER = ["", *(f"k = {k}" for k in KS)]


def truth_among(data: DataSet, kept: Array) -> Array:
    rows = data.rows[kept]
    parts = np.array_split(data.queries, 10)
    return kept[np.vstack([exact_neighbours(rows, part, data.metric, 100) for part in parts])]


def recall_row(label: str, index: Index, queries: Array, truth: Array, **options: Any) -> list[str]:
    def cell(k: int) -> str:
        recalls = (index.recall(queries, truth, k, target_recall=t, **options) for t in TARGETS)
        return " / ".join(f"{recall:.3f}" for recall in recalls)

    row = [label, *map(cell, KS)]
    print(*row, sep=" | ", flush=True)
    return row


def targets(names: list[str], report: Report) -> None:
    """With the audit off, so that the test queries teach the service nothing."""
    rows = []
    for data in map(load_set, names):
        with scratch_server(audit_queries=False) as server:
            rows.append(recall_row(data.name, load(server, data), data.queries, data.neighbours))
    report.show("targets", table(_HEADER, rows))


def filters(report: Report) -> None:
    data = load_set("wordnet")
    assert data.metadata
    pos, topic = (np.array([record[key] for record in data.metadata]) for key in ("pos", "topic"))
    rarest = int(np.abs(np.bincount(topic) - len(topic) / 1000).argmin())
    cases = {
        "none": (None, np.ones(len(pos), bool)),
        "`pos` is noun": ({"pos": "noun"}, pos == "noun"),
        "`pos` is not noun": ({"pos": {"$ne": "noun"}}, pos != "noun"),
        "`topic` is 5": ({"topic": 5}, topic == 5),
        "`pos` is adv": ({"pos": "adv"}, pos == "adv"),
        f"`topic` is {rarest}": ({"topic": rarest}, topic == rarest),
    }
    with scratch_server(audit_queries=False) as server:
        index, rows = load(server, data), []
        medians = latencies([(index, condition) for condition, _ in cases.values()], data.queries)
        for (label, (condition, kept)), latency in zip(cases.items(), medians, strict=True):
            truth = truth_among(data, np.flatnonzero(kept))
            row = recall_row(
                f"{label} ({kept.mean():.1%})", index, data.queries, truth, filter=condition
            )
            rows.append([*row, f"{1e6 * latency:.0f} µs ({latency / medians[0]:.1f}×)"])
    report.show("filters", table([*_HEADER, "Median over HTTP"], rows))


def latencies(cases: list[tuple[Index, Any]], queries: Array) -> list[float]:
    """For each index and filter, with a client whose own overhead hides less than httpx's."""
    connections = [http.client.HTTPConnection("127.0.0.1", i.server.port) for i, _ in cases]
    timings: list[list[float]] = [[] for _ in cases]
    for query in queries:
        for (index, condition), connection, taken in zip(cases, connections, timings, strict=True):
            body = json.dumps({"vector": b64(query), "filter": condition}).encode()
            started = time.perf_counter()
            connection.request("POST", f"{index.path}/search", body)
            response = connection.getresponse()
            response.read()
            taken.append(time.perf_counter() - started)
            assert response.status == 200
    for connection in connections:
        connection.close()
    return list(map(statistics.median, timings))


def codes_only(report: Report) -> None:
    data = load_set("sift")
    with scratch_server() as server:
        index = load(server, data, keep_vectors="none")
        index.train()
        model = index.settle()["model"]
        size = folder_bytes(server) / len(data.rows)
        row = [
            data.name,
            f"{size:.1f}",
            f"{model['recall']:.3f}",
            f"{index.recall(data.queries, data.neighbours):.3f}",
        ]
    header = [
        "",
        "Bytes per row, whole data folder",
        "`model.recall`",
        "Recall@10 of the test queries",
    ]
    report.show("codes-only", table(header, [row]))


def churn(report: Report) -> None:
    data = load_set("wordnet")
    assert data.metadata
    by_topic = np.argsort([record["topic"] for record in data.metadata], kind="stable")
    kept, rows = np.sort(by_topic[::2]), []

    def add(index: Index, which: Array) -> None:
        index.add(data.rows[which], which, [data.metadata[row] for row in which])

    def note(label: str, server: Server, index: Index, present: Array) -> int:
        index.settle(3600)
        jobs = ok(server.http.get("/v1/jobs", params={"kind": "train"}))["jobs"]
        recall, size = index.recall(data.queries, truth_among(data, present)), folder_bytes(server)
        rows.append(
            [label, f"{len(present):,}", len(jobs), f"{recall:.3f}", f"{size / 1e6:.0f} MB"]
        )
        return size

    with scratch_server(audit_queries=False) as server:
        index, done = server.create(data.dimension), 0
        for quarter, part in enumerate(np.array_split(by_topic, 4), 1):
            add(index, part)
            done += len(part)
            note(f"{quarter}/4 loaded, sorted by topic", server, index, by_topic[:done])
        add(index, by_topic)
        note("every row replaced", server, index, by_topic)
        index.call("vectors/delete", ids=by_topic[1::2].tolist())
        churned = note("half deleted", server, index, kept)
    with scratch_server(audit_queries=False) as server:
        add(index := server.create(data.dimension), kept)
        fresh = note("a fresh load of that half", server, index, kept)
    summary = f"\n\nThe churned folder is {churned / fresh:.2f}× the fresh one."
    report.show(
        "churn", table(["", "Rows", "Trainings", "Recall@10", "Data folder"], rows) + summary
    )
