"""Where a query's time goes, and how near the scan comes to the memory's bandwidth."""

import math
import time
from functools import partial
from pathlib import Path

import numpy as np

from bench.contenders import nearkin_engine
from bench.contenders.base import K
from bench.quick import sized
from bench.report import Report, table
from bench.sets import load_set
from bench.tuning import interleaved
from nearkin import _native
from nearkin.arrays import Floats
from nearkin.search.effort import Effort
from nearkin.search.plan import calibrated_effort

_BEYOND_CACHE = sized(2**30, quick=2**20)


def _microseconds(plan: _native.Plan, queries: Floats) -> float:
    rows, started = [query[None] for query in queries], time.perf_counter()
    for row in rows:
        plan.search(row)
    return 1e6 * (time.perf_counter() - started) / len(rows)


def _read_bandwidth(size: int) -> float:
    """GB/s on one thread, by numpy's vectorized maximum over `size` bytes."""
    block, passes = np.ones(size // 4, np.int32), max(1, _BEYOND_CACHE // size)

    def timed() -> float:
        started = time.perf_counter()
        for _ in range(passes):
            block.max()
        return passes * size / (time.perf_counter() - started) / 1e9

    return interleaved([timed])[0]


def dissect(names: list[str], stores: Path | None, report: Report) -> None:
    """Each stage is the difference between two searches, one of which stops short of it."""
    rows = []
    for data in map(load_set, names):
        with nearkin_engine.build(data, stores) as built:
            snapshot = built.snapshot
            model, plan_at = snapshot.model.model, partial(nearkin_engine.plan_at, snapshot)
            effort, _ = calibrated_effort(snapshot, snapshot.model, K, 0.95)
            one_list, all_lists = Effort(math.inf, 1, rerank=K), Effort(0, 1, rerank=K)
            plans = list(map(plan_at, (one_list, effort._replace(rerank=K), effort)))
            timings = [partial(_microseconds, plan, data.queries) for plan in plans]
            timings.append(partial(_microseconds, plan_at(all_lists), data.queries[:100]))
            least, probed, whole, everything = interleaved(timings)
            lists, scanned, reranked, *_ = plans[-1].search(data.queries).work().mean(0)
        size = len(data.rows) * model.entries_per_row * model.record_bytes
        rows.append(
            [
                data.name,
                f"{least:.0f} µs",
                f"{probed - least:.0f} µs ({lists:.0f} lists, {scanned:,.0f} entries)",
                f"{whole - probed:.0f} µs ({reranked - K:.0f} rows)",
                f"{size / 1e3 / (everything - least):.0f} GB/s over {size / 1e6:.0f} MB",
                f"{_read_bandwidth(size):.0f} GB/s",
            ]
        )
    header = ["Set", "Prepare, one list, rerank 10", "Further lists", "Further reranking"]
    header += ["Scan of all codes", "Plain read of as many bytes"]
    rate = _read_bandwidth(_BEYOND_CACHE)
    memory = f"A plain read of 1 GiB, from main memory, runs at {rate:.0f} GB/s."
    report.show("anatomy", f"{table(header, rows)}\n\n{memory}")
