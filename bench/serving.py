"""The server on wordnet: against a bare FastAPI route, against Chroma, and while it is busy."""

import io
import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from typing import Any

import httpx
import numpy as np

from bench import chroma
from bench.load import apply_load
from bench.promise import truth_among
from bench.report import Report, machine, table
from bench.servers import listening, scratch_server
from bench.sets import DataSet, load_set
from bench.tuning import interleaved
from nearkin.arrays import Array, chunks
from tests.support.server import Index, b64, free_port, ok

_BATCH = 5000  # about the most that Chroma accepts
_JSON = {"Content-Type": "application/json"}


def _upsert_bodies(data: DataSet, batch: int) -> Iterator[dict[str, Any]]:
    for part in chunks(len(data.rows), batch):
        rows = zip(range(part.start, part.stop), data.rows[part], data.metadata[part], strict=True)
        yield {"items": [{"id": str(n), "vector": b64(v), "metadata": m} for n, v, m in rows]}


def _encoded(bodies: Iterable[Any]) -> list[bytes]:
    return [json.dumps(body).encode() for body in bodies]


def _send_all(url: str, bodies: Iterable[bytes]) -> None:
    with httpx.Client(headers=_JSON, timeout=600, trust_env=False) as client:
        for body in bodies:
            client.post(url, content=body).raise_for_status()


def _rates(*loads: tuple[str, list[Any]]) -> list[float]:
    return interleaved([lambda load=load: apply_load(*load, 2).per_second for load in loads], 5)


def _search_url(index: Index) -> str:
    return f"{index.server.url}{index.path}/search"


def _against_bare_route(index: Index, data: DataSet) -> str:
    port, rows = free_port(), []
    command = [sys.executable, "-m", "uvicorn", "bench.bare_route:app", "--port", str(port)]
    with listening(
        [*command, "--log-level", "error", "--no-proxy-headers"], port, os.environ
    ) as url:
        for form, encode in (("JSON numbers", np.ndarray.tolist), ("base64", b64)):
            bodies = [{"vector": encode(query)} for query in data.queries]
            ours, bare = _rates((_search_url(index), bodies), (f"{url}/search", bodies))
            rows.append([form, f"{ours:,.0f}", f"{bare:,.0f}", f"**{ours / bare:.2f}×**"])
    return table(["Query as", "Nearkin, requests/s", "A route that only parses", "Ratio"], rows)


def _against_chroma(index: Index, data: DataSet, seconds: float) -> str:
    with chroma.chroma_collection() as url:
        bodies, started = _encoded(chroma.add_bodies(data, _BATCH)), time.perf_counter()
        _send_all(f"{url}/add", bodies)
        theirs = time.perf_counter() - started
        times = f"{seconds:.1f} s", f"{theirs:.1f} s", f"**{theirs / seconds:.1f}×**"
        rows = [["Empty to indexed", *times]]

        topical = np.flatnonzero([record["topic"] == 5 for record in data.metadata])
        for condition, truth in (
            (None, data.neighbours),
            ({"topic": 5}, truth_among(data, topical)),
        ):
            options = {"filter": condition, "target_recall": 0.99}
            asked = [chroma.query_body(query, condition) for query in data.queries]
            ours, theirs = _rates(
                (_search_url(index), [{"vector": q.tolist(), **options} for q in data.queries]),
                (f"{url}/query", asked),
            )
            rows.append(
                [
                    "Requests/s" + (", 6% filter" if condition else ""),
                    f"{ours:,.0f} at recall {index.recall(data.queries, truth, **options):.3f}",
                    f"{theirs:,.0f} at recall {_chroma_recall(url, asked[:200], truth):.3f}",
                    f"**{ours / theirs:.1f}×**",
                ]
            )
    return table(["", "Nearkin", "Chroma", "Ratio"], rows)


def _chroma_recall(url: str, bodies: list[Any], truth: Array) -> float:
    with httpx.Client(timeout=60, trust_env=False) as client:
        found = [ok(client.post(f"{url}/query", json=body))["ids"][0] for body in bodies]
    pairs = zip(found, truth, strict=False)
    return float(
        np.mean([np.isin(nearest[:10], list(map(int, ids))).mean() for ids, nearest in pairs])
    )


@contextmanager
def _training(index: Index) -> Iterator[None]:
    jobs = [ok(index.post("train", {}), 202) for _ in range(6)]
    yield
    for job in reversed(jobs):  # the last must still be waiting, or the load outlasted them
        cancelled = index.server.http.post(f"/v1/jobs/{job['id']}/cancel")
        assert cancelled.status_code == 200 or job is not jobs[-1]


@contextmanager
def _filling_another(index: Index, fill: Callable[[Index], None]) -> Iterator[None]:
    """Again and again, as fast as one client can."""
    other, done = index.server.create(index.describe()["dimension"]), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        filling = pool.submit(lambda: [fill(other) for _ in iter(done.is_set, True)])
        yield
        done.set()
    filling.result()
    other.drop()


def _adding(index: Index, bodies: Iterator[bytes]) -> None:
    ok(index.post("vectors", content=next(bodies)))


def _importing(index: Index, file: bytes) -> None:
    job = ok(index.post("imports?format=npy", content=file), 202)
    assert index.server.finish(job)["state"] == "succeeded"


def _while_busy(index: Index, data: DataSet) -> str:
    bodies = [{"vector": query.tolist()} for query in data.queries]
    search = partial(apply_load, _search_url(index), bodies, 15)
    idle, rows = search(), []
    adding = partial(_adding, bodies=cycle(_encoded(_upsert_bodies(data, 1000))))
    np.save(file := io.BytesIO(), data.rows)
    importing = partial(_importing, file=file.getvalue())
    troubles = {
        "training": _training,
        "importing a file": partial(_filling_another, fill=importing),
        "adding rows": partial(_filling_another, fill=adding),
    }
    for label, busy in troubles.items():
        with busy(index):
            rows.append((label, search()))
        index.settle()
    return table(
        ["While", "Requests/s", "p99", "÷ idle"],
        [
            [label, f"{rate:,.0f}", f"{p99:.2f} ms", f"{p99 / idle.p99_milliseconds:.1f}×"]
            for label, (rate, p99) in [("idle", idle), *rows]
        ],
    )


def measure(report: Report, with_chroma: bool) -> None:
    data = load_set("wordnet")
    with scratch_server() as server:
        bodies, started = _encoded(_upsert_bodies(data, _BATCH)), time.perf_counter()
        index = server.create(data.dimension)
        _send_all(f"{server.url}{index.path}/vectors", bodies)
        assert index.settle(600)["unindexed"] == 0
        seconds = time.perf_counter() - started
        print(f"indexed in {seconds:.1f} s")
        report.show("bare", f"{_against_bare_route(index, data)}\n\nOn {machine()}.")
        report.show("busy", _while_busy(index, data))
        if with_chroma:
            report.show("chroma", _against_chroma(index, data, seconds))
