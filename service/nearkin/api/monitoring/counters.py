"""The metrics that each process keeps for itself, and how a scrape sums them over all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, multiprocess

_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"  # which the library reads as it is imported
_IN_MEMORY = "/dev/shm"  # so that a full or read-only disk cannot stop the counting
_BUCKETS = [float(f"{step}e{power}") for power in range(-4, 2) for step in (1, 2.5, 5)]

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
_REGISTRY = CollectorRegistry()
_REQUESTS = Counter(
    "nearkin_requests", "Requests that have ended", ["route", "status"], registry=_REGISTRY
)
_SECONDS = Histogram(
    "nearkin_request_seconds",
    "From a request's head to its answer",
    ["route"],
    registry=_REGISTRY,
    buckets=_BUCKETS,
)
BUFFERED_BYTES = Gauge(
    "nearkin_buffered_bytes",
    "Large bodies and answers in memory",
    registry=_REGISTRY,
    multiprocess_mode="livesum",
)
LANE_REQUESTS = Gauge(
    "nearkin_lane_requests",
    "Requests that need a thread",
    ["lane", "state"],
    registry=_REGISTRY,
    multiprocess_mode="livesum",
)


@cache  # since `labels` takes longer than the counting does
def _series(route: str, status: int) -> tuple[Counter, Histogram]:
    return _REQUESTS.labels(route, status), _SECONDS.labels(route)


def count_request(route: str, status: int, seconds: float) -> None:
    requests, times = _series(route, status)
    requests.inc()
    times.observe(seconds)


@contextmanager
def shared_counters(processes: int) -> Iterator[None]:
    """If several processes are started within this, they keep their counts in one folder."""
    if processes == 1:
        yield
        return
    parent = _IN_MEMORY if os.access(_IN_MEMORY, os.W_OK) else None
    with TemporaryDirectory(prefix="nearkin-metrics-", dir=parent) as folder:
        os.environ[_FOLDER_VARIABLE] = folder
        yield


def collect_counters() -> Iterable[Metric]:
    """A process that has ended keeps its part in the counts, but not in the gauges."""
    if not (folder := os.environ.get(_FOLDER_VARIABLE)):
        return _REGISTRY.collect()
    for file in Path(folder).glob("gauge_livesum_*.db"):
        pid = int(file.stem.rpartition("_")[2])
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            file.unlink(missing_ok=True)
    return multiprocess.MultiProcessCollector(None).collect()  # type: ignore[no-untyped-call,no-any-return]
