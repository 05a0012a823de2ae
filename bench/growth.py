"""What requests cost the server: at ten times their usual size, past the limits, and many at once.

A request that is served gets a newly started server, so that it finds no memory left over.
"""

import http.client
import resource
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from bench.quick import QUICK, sized
from bench.report import Report, machine, table
from bench.servers import private_bytes, scratch_server
from tests.api.excesses import cap, excesses, processor_seconds
from tests.api.helpers import refusal
from tests.api.sockets import read_answer, send
from tests.support.server import Index, Server

_DIMENSION, _SHRINK = sized((384, 1), quick=(8, 100))
_STORED, _LARGE, _STALLERS = 100_000 // _SHRINK, 50_000 // _SHRINK, 2000 // _SHRINK
_random = np.random.default_rng(0)


@dataclass
class Cost:
    seconds: float = 0  # of the server's processor time
    megabytes: float = 0  # its peak private memory, above what it had before
    pause: float = 0  # the longest that a health check waited, in milliseconds


@contextmanager
def _cost(server: Server) -> Iterator[Cost]:
    cost, done, pid = Cost(), threading.Event(), server.process.pid
    before = private_bytes(pid)

    def sample() -> None:
        while not done.wait(0.002):
            cost.megabytes = max(cost.megabytes, (private_bytes(pid) - before) / 1e6)

    def probe() -> None:
        with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
            while True:
                started = time.perf_counter()
                connection.request("GET", "/healthz")
                assert connection.getresponse().read() == b'{"status":"ok"}'
                cost.pause = max(cost.pause, 1000 * (time.perf_counter() - started))
                if done.wait(0.02):
                    return

    with ThreadPoolExecutor() as pool:
        watchers, started = [pool.submit(sample), pool.submit(probe)], processor_seconds(server)
        try:
            yield cost
        finally:
            cost.seconds = processor_seconds(server) - started
            done.set()
        for watcher in watchers:
            watcher.result()


def _restart(server: Server, index: Index) -> None:
    if not QUICK:
        server.kill()
        server.start()
    index.call("vectors/count")


def _vectors(count: int, dimension: int = _DIMENSION) -> np.ndarray:
    return _random.standard_normal((count, dimension), np.float32)


def _as_base64(count: int) -> list[memoryview]:
    return [vector.data for vector in _vectors(count)]


def _items(vectors: list[Any], metadata: Callable[[int], Any] = lambda n: {"n": n}) -> Any:
    rows = enumerate(vectors)
    return {"items": [{"id": n, "vector": v, "metadata": metadata(n)} for n, v in rows]}


def _fields(count: int) -> Any:
    document = {f"field {n}": n for n in range(count)}
    return _items(_as_base64(20), lambda _: document)


def _patches(count: int) -> Any:
    return {"items": [{"id": n, "metadata": {"seen": True}} for n in range(count)]}


def _any_of(count: int) -> Any:
    return {"filter": {"$or": [{"n": {"$gt": n}} for n in range(count)]}}


def _queries(count: int) -> Any:
    return {"vectors": _as_base64(count), "k": 100, "filter": {"n": {"$lt": 1000}}}


# What is done, its usual size, the route and the body. What adds rows gets an empty index.
_JOBS: list[tuple[str, int, str, Callable[[int], Any]]] = [
    ("Add rows, as base64", 10_000, "vectors", lambda n: _items(_as_base64(n))),
    ("Add rows, as numbers", 3000, "vectors", lambda n: _items(_vectors(n).tolist())),
    ("Add samples, as numbers", 3000, "samples", lambda n: {"vectors": _vectors(n).tolist()}),
    ("Metadata fields in each of 20 rows", 5000, "vectors", _fields),
    ("Fetch rows", 5000, "vectors/fetch", lambda n: {"ids": list(range(n))}),
    ("List rows", 10_000, "vectors/list", lambda n: {"limit": n}),
    ("Queries in a batch, k = 100", 1000, "search/batch", _queries),
    ("k, for 20 queries", 1000, "search/batch", lambda n: {"vectors": _as_base64(20), "k": n}),
    ("Values in `$in`", 50_000, "vectors/count", lambda n: {"filter": {"n": {"$in": [*range(n)]}}}),
    ("Conditions in a filter", 100, "vectors/count", _any_of),
    ("Update rows", 10_000, "vectors/update", _patches),
    ("Delete rows", 9000, "vectors/delete", lambda n: {"ids": [*range(n // 9, n // 9 + n)]}),
]


def _growth() -> str:
    with scratch_server(max_tail_bytes=2**31) as server:
        filled, rows = server.create(_DIMENSION, auto_train=False), []
        filled.add(_vectors(_STORED), metadata=[{"n": n} for n in range(_STORED)], batch=20_000)
        server.finish(filled.post("compact").json())
        filled.settle()
        server.environment["NEARKIN_BACKGROUND_WORKER"] = "false"
        for label, usual, route, make_body in _JOBS:
            costs, usual = [], usual // _SHRINK
            for size in (usual, 10 * usual):
                index = server.create(_DIMENSION) if route in ("vectors", "samples") else filled
                body = msgspec.json.encode(make_body(size))
                _restart(server, index)
                with _cost(server) as cost:
                    index.post(route, content=body).raise_for_status()
                costs.append(cost)
            small, large = costs
            rows.append(
                [
                    label,
                    f"{usual:,} → {10 * usual:,}",
                    f"{small.seconds:.2f} → {large.seconds:.2f}",
                    f"{small.megabytes:,.0f} → {large.megabytes:,.0f}",
                    f"{large.pause:.0f}",
                ]
            )
            print(*rows[-1], sep=" | ", flush=True)
    return table(["", "Size", "Processor, s", "Memory, MB", "Longest pause, ms"], rows)


def _refusals() -> str:
    with scratch_server(background_worker=False) as server:
        index, rows = server.create(2), []
        for what, route, body, words in excesses(sized(255, quick=32) * 2**20):
            cap(server, more_bytes=2**29, more_seconds=5)
            with _cost(server) as cost:
                assert words in refusal(index.post(route, content=body))
            figures = f"{cost.seconds:.2f}", f"{cost.megabytes:,.0f}", f"{cost.pause:.0f}"
            rows.append([what.capitalize(), f"{len(body) / 1e6:,.1f}", *figures])
    return table(
        ["Too much of", "Body, MB", "Processor, s", "Memory, MB", "Longest pause, ms"], rows
    )


def _overload() -> str:
    impatient = sized({}, quick={"client_timeout_seconds": 1})
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 8192), most_files))
    with scratch_server(background_worker=False, max_tail_bytes=2**32, **impatient) as server:
        index, rows = server.create(_DIMENSION), []
        large = msgspec.json.encode(_items(_as_base64(_LARGE)))

        def at_once(route: str, body: bytes) -> list[int]:
            def status(_: int) -> int:
                with send(server, "POST", f"{index.path}/{route}", body) as connection:
                    return read_answer(connection).status_code

            with ThreadPoolExecutor(32) as pool:
                return list(pool.map(status, range(32)))

        def stalling() -> list[int]:
            with ExitStack() as held:
                start = ("POST", f"{index.path}/vectors", b" " * 200_000, 10**6)
                connections = [held.enter_context(send(server, *start)) for _ in range(_STALLERS)]
                return [read_answer(connection).status_code for connection in connections]

        listing = msgspec.json.encode({"limit": _LARGE, "include_vector": "base64"})
        for label, load in [
            (f"{_STALLERS:,} senders that stall after 200 kB", stalling),
            (f"32 writes of {len(large) / 1e6:.0f} MB", lambda: at_once("vectors", large)),
            ("32 reads of as much", lambda: at_once("vectors/list", listing)),
        ]:
            _restart(server, index)
            with _cost(server) as cost:
                statuses = sorted(Counter(load()).items())
            answers = ", ".join(f"{count:,} × {status}" for status, count in statuses)
            rows.append([label, answers, f"{cost.megabytes:,.0f}", f"{cost.pause:.0f}"])
    return table(["At once", "Answers", "Memory, MB", "Longest pause, ms"], rows)


def measure(report: Report) -> None:
    report.show("growth", f"{_growth()}\n\nOn {machine()}.")
    report.show("refusals", _refusals())
    report.show("overload", _overload())
