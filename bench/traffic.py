"""The server under an app's traffic: new filters, writes beside reads, Postgres, and the client."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

from bench import vector_sets
from bench.app_stores import backup_of, restored
from bench.load import apply_load
from bench.quick import sized
from bench.report import Report, machine, table
from bench.servers import usage
from bench.sets import DataSet, load_set
from bench.tuning import interleaved
from bench.workloads import Workloads
from nearkin import Client
from tests.support.postgres import Cluster
from tests.support.server import Index

SETS = ("wordnet", "sift")
_ROUNDS = 3
_MORE_WORKERS = sized(4, quick=2)
_TRICKLE_SECONDS, _TRICKLE_PAUSE = sized(120, quick=2), 0.6


class Figure(NamedTuple):
    """A line of a table."""

    workload: str
    measured: str
    result: str
    target: str
    is_met: bool


def _at_least(workload: str, rate: float, base: float, target: float, note: str = "") -> Figure:
    measured = f"{rate:,.0f}/s against {base:,.0f}/s{note}"
    return Figure(workload, measured, f"{rate / base:.2f}×", f"≥ {target}×", rate >= target * base)


def _at_most(workload: str, measured: str, value: float, target: float, unit: str) -> Figure:
    return Figure(workload, measured, f"{value:.1f} {unit}", f"≤ {target} {unit}", value <= target)


def _show(report: Report, marker: str, figures: list[Figure]) -> None:
    rows = [[*f[:2], f"**{f.result}**", f.target, "yes" if f.is_met else "no"] for f in figures]
    header = ["Workload", "Measured", "Result", "Target", "Met"]
    report.show(marker, f"{table(header, rows)}\n\nOn {machine()}.")


def _rate(index: Index, route: str, bodies: Sequence[Any], seconds: int = 1, **load: int) -> float:
    url = f"{index.server.url}{index.path}/{route}"
    return apply_load(url, bodies, seconds, **load).per_second


def _in_turns(*rates: Callable[[], float]) -> list[float]:
    return interleaved(rates, _ROUNDS)


def _warmed_up(index: Index, asked: Workloads) -> Callable[..., float]:
    """Gives the rate of plain searches, once their pages are mapped and their audit is over."""
    plain = partial(_rate, index, "search", asked.plain())
    plain()
    index.settle(600)
    return plain


@contextmanager
def _writing(index: Index, asked: Workloads, pause: float) -> Iterator[list[int]]:
    """Adds a row at each interval. The list has the status of each write so far."""
    done, statuses = threading.Event(), []

    def write() -> None:
        started = time.monotonic()
        for body in cycle(asked.new_rows()):
            item = body["items"][0] | {"id": uuid.uuid4().hex}
            statuses.append(index.post("vectors", {"items": [item]}).raise_for_status().status_code)
            if done.wait(started + pause * len(statuses) - time.monotonic()):
                return

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            yield statuses
        finally:
            done.set()
    writing.result()


def _filters(index: Index, asked: Workloads, plain: Callable[[], float]) -> list[Figure]:
    kinds = {
        "one owner in 1,000": asked.owner,
        "a tenth of the times, as numbers": asked.period,
        "a tenth of the times, as text": asked.period_as_text,
        "`$in` of 5 groups in 100": asked.groups,
        "`$and` of an owner, times and groups": asked.all_three,
    }
    loads = [partial(_rate, index, "search", asked.filtered(new, 5000)) for new in kinds.values()]
    long = partial(_rate, index, "search", asked.filtered(asked.long_list, 200), connections=1)
    base, one_at_a_time, *rates = _in_turns(plain, long, *loads)
    return [
        *(
            _at_least(f"A new filter each time: {kind}", rate, base, 0.7)
            for kind, rate in zip(kinds, rates, strict=True)
        ),
        _at_most("`$in` with 5,000 new values", "one at a time", 1e3 / one_at_a_time, 2.4, "ms"),
    ]


def _on_postgres(backup: Path, asked: Workloads, plain: Callable[[], float]) -> Figure:
    with Cluster() as cluster, restored(backup, cluster.new_database()) as index:
        return _at_least(
            "Postgres, against SQLite", *_in_turns(_warmed_up(index, asked), plain), 0.7
        )


def _against_redis(index: Index, data: DataSet, asked: Workloads, stores: Path) -> list[Figure]:
    recall = index.recall(data.queries, data.neighbours)
    ways = {"": (), ", with `NOTHREAD`": ("NOTHREAD",)}
    with vector_sets.redis_holding(data, stores) as redis:
        effort, reached = redis.least_effort(data, recall)
        searches = [vector_sets.searches(data.queries, effort, *way) for way in ways.values()]
        ours, *theirs = _in_turns(
            partial(_rate, index, "search", asked.plain(include_metadata=False)),
            *(partial(redis.per_second, commands, 1) for commands in searches),
        )
    note = f", at recall {recall:.3f} and {reached:.3f}"
    return [
        _at_least(f"Against Redis's vector sets{way}", ours, rate, 4, note)
        for way, rate in zip(ways, theirs, strict=True)
    ]


def _client(index: Index, data: DataSet) -> Figure:
    with Client(index.server.url) as client:
        search = client.index(index.name).search

        def rate() -> float:
            started = time.perf_counter()
            for query in data.queries:
                search(query)
            return len(data.queries) / (time.perf_counter() - started)

        [found] = _in_turns(rate)
    workload = "The Python client's searches"
    return Figure(workload, "one at a time", f"{found:,.0f}/s", "≥ 5,375/s", found >= 5375)


def _beside_writes(index: Index, asked: Workloads, plain: Callable[..., float]) -> Figure:
    """The writes last long enough for flushes to be part of their cost."""
    before = plain(2)
    with _writing(index, asked, 1 / 50):
        beside = plain(8)
    index.settle(600)
    return _at_least("Beside 50 one-row writes a second", beside, (before + plain(2)) / 2, 0.9)


def _write_rate(index: Index, asked: Workloads) -> float:
    write = partial(_rate, index, "vectors", asked.new_rows(), connections=32)
    write()
    return write(4)


def _figures(data: DataSet, backup: Path) -> Iterator[Figure]:
    asked = Workloads(data)
    with restored(backup) as index:
        plain = _warmed_up(index, asked)
        yield _on_postgres(backup, asked, plain)
        if data.metric == "cosine":  # the only one that Redis has
            yield from _against_redis(index, data, asked, backup.parent)
        yield _client(index, data)
        yield from _filters(index, asked, plain)
        index.settle(600)
        yield _beside_writes(index, asked, plain)
        searches, writes = plain(), _write_rate(index, asked)
    yield _at_least("One-row writes on 32 connections, against searches", writes, searches, 0.3)
    with restored(backup, workers=_MORE_WORKERS) as index:
        workload = f"The same writes with {_MORE_WORKERS} workers, against one"
        yield _at_least(workload, _write_rate(index, asked), writes, 1)


def measure(names: Sequence[str], stores: Path | None, report: Report) -> None:
    for data in map(load_set, filter(SETS.__contains__, names)):
        with backup_of(data, stores) as backup:
            _show(report, f"traffic-{data.name}", list(_figures(data, backup)))


def measure_trickle(stores: Path | None, report: Report) -> None:
    """What all of a server's processes spend, their upkeep and their idling included."""
    data = load_set("wordnet")
    with backup_of(data, stores) as backup, restored(backup) as index:
        # So that the worker has started, and has loaded what its jobs need.
        index.add(data.queries[:100], [f"first-{row}" for row in range(100)])
        index.settle(600)
        before = usage(index.server.process.pid)
        with _writing(index, Workloads(data), _TRICKLE_PAUSE) as statuses:
            time.sleep(_TRICKLE_SECONDS)
        after = usage(index.server.process.pid)
    seconds, written = ((a - b) / len(statuses) for a, b in zip(after, before, strict=True))
    workload, measured = f"One write every {_TRICKLE_PAUSE} s", f"{len(statuses)} writes"
    figures = [
        _at_most(f"{workload}: CPU time for each", measured, 1e3 * seconds, 13.5, "ms"),
        _at_most(f"{workload}: written to disk for each", measured, written / 1e3, 45.6, "kB"),
    ]
    _show(report, "trickle", figures)
