"""The metrics that each process keeps for itself, and how a scrape sums them over all."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

import prometheus_client
from prometheus_client import CollectorRegistry, Gauge, Histogram, Metric, multiprocess

from nearkin.api.shared_folder import shared_folder

_BUCKETS = [float(f"{step}e{power}") for power in range(-4, 2) for step in (1, 2.5, 5)]

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
_REGISTRY = CollectorRegistry()
# It also counts the requests, since a Counter beside it would add 2% to a small search.
_SECONDS = Histogram(
    "nearkin_request_seconds",
    "From a request's head to its answer",
    ["route", "status"],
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


_series = cache(_SECONDS.labels)  # since `labels` takes longer than the counting does


def count_request(route: str, status: int, seconds: float) -> None:
    _series(route, status).observe(seconds)


def collect_counters() -> Iterator[Metric]:
    for family in _collect():
        yield from _counts_and_times(family) if family.type == "histogram" else [family]


def _counts_and_times(seconds: Metric) -> list[Metric]:
    """The requests' histogram as it is published: counts by status, and times by route alone."""
    counts = Metric("nearkin_requests", "Requests that have ended", "counter")
    times = Metric(seconds.name, seconds.documentation, "histogram")
    totals: defaultdict[tuple[str, str, str], float] = defaultdict(float)
    for name, labels, value, *_ in seconds.samples:
        if name.endswith("_count"):
            counts.add_sample("nearkin_requests_total", labels, value)
        bound = labels.get("le", "").removesuffix(".0")  # as queries and alerts spell it
        totals[name, labels["route"], bound] += value
    for (name, route, bound), value in totals.items():
        times.add_sample(name, {"route": route} | ({"le": bound} if bound else {}), value)
    return [counts, times]


def _collect() -> Iterable[Metric]:
    """The sums over all processes. One that has ended stays in the counts, but not the gauges."""
    if not (folder := shared_folder()):
        return _REGISTRY.collect()
    for file in folder.glob("gauge_livesum_*.db"):
        pid = int(file.stem.rpartition("_")[2])
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            file.unlink(missing_ok=True)
    return multiprocess.MultiProcessCollector(None).collect()  # type: ignore[no-untyped-call,no-any-return]
