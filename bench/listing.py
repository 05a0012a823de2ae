"""Facets, ordered pages and update by filter on a million rows, over HTTP."""

import statistics
import time
from collections.abc import Iterator
from itertools import repeat
from pathlib import Path
from typing import Any

from bench.app_stores import backup_of, restored
from bench.quick import sized
from bench.report import Report, machine, table
from bench.sets import load_set
from tests.support.server import Index

_ROWS, _REPEATS = sized(1_000_000, quick=6000), sized(20, quick=2)
_TENTH = {"time": {"$gte": _ROWS // 2, "$lt": _ROWS // 2 + _ROWS // 10}}
_NEWEST = {"field": "at", "direction": "desc"}

Body = dict[str, Any]
CASES: dict[str, tuple[str, Body]] = {
    "Facets of 100 groups": ("facets", {"field": "group"}),
    "The same, in a tenth of the times": ("facets", {"field": "group", "filter": _TENTH}),
    "The same, of one owner in 1,000": ("facets", {"field": "group", "filter": {"owner": 7}}),
    "Facets of a field whose values all differ": ("facets", {"field": "time"}),
    "A page by id": ("list", {}),
    "A page by a number": ("list", {"order_by": {"field": "time"}}),
    "A page by a time as text, newest first": ("list", {"order_by": _NEWEST}),
    "The same, for one owner": ("list", {"order_by": _NEWEST, "filter": {"owner": 7}}),
    "A page by a field with 100 values": ("list", {"order_by": {"field": "group"}}),
    "Updating one owner's rows": ("update", {"filter": {"owner": 8}, "metadata": {"seen": True}}),
}


def _milliseconds(index: Index, route: str, body: Body) -> Iterator[float]:
    """Of one request after another. Each page follows the one before."""
    for asked in repeat(dict(body)):
        started = time.perf_counter()
        answer = index.call(f"vectors/{route}", **asked)
        yield 1000 * (time.perf_counter() - started)
        if route == "list":
            asked["cursor"] = answer["cursor"]


def measure(stores: Path | None, report: Report) -> None:
    with backup_of(load_set("sift"), stores) as backup, restored(backup) as index:
        described = index.settle(600)
        rows = []
        for name, (route, body) in CASES.items():
            times = _milliseconds(index, route, body)
            first, later = next(times), statistics.median(next(times) for _ in range(_REPEATS))
            rows.append([name, f"{first:,.1f}", f"**{later:,.1f}**"])
    shown = table(["Request", "The first, in ms", "Later ones, in ms"], rows)
    size = f"{described['count']:,} rows in {described['segments']} segments"
    report.show("listing", f"{shown}\n\n{size}, on {machine()}.")
