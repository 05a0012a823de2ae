"""Nearkin's engine: an index that the service's own jobs built, in this process."""

import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

import nearkin
from bench.contenders.base import Contender, K, Knobs, Searcher, built_once, fingerprint
from bench.sets import DataSet
from nearkin import _native
from nearkin.arrays import Array, Floats, chunks
from nearkin.catalogue.garbage import sweep
from nearkin.catalogue.jobs import active_jobs
from nearkin.catalogue.manifest import store_files
from nearkin.engine import Batch, Engine
from nearkin.engine.opening import open_store
from nearkin.engine.store_requests import NewIndex
from nearkin.jobs.attempt import attempt
from nearkin.quantize.options import TrainingOptions
from nearkin.search.effort import Effort
from nearkin.search.executor import Retrieval
from nearkin.search.plan import SearchOptions, plan_search
from nearkin.search.selection import Selection
from nearkin.search.snapshot import Snapshot
from nearkin.settings import Settings

INDEX = "bench"


class Built(NamedTuple):
    """An engine whose index is loaded, and has no upkeep left to do."""

    engine: Engine
    seconds: float  # of processor time

    @property
    def snapshot(self) -> Snapshot:
        return self.engine.index(INDEX).snapshot

    def bytes_per_row(self) -> Counter[str]:
        """Of the index's files, by their suffix."""
        with self.engine.store.database.read() as connection:
            files = [
                self.engine.settings.data_dir / "files" / key for key in store_files(connection)
            ]
        sizes = Counter[str]()
        for file in files:
            sizes[file.suffix] += file.stat().st_size / self.snapshot.count
        return sizes


def _open(folder: Path) -> closing[Engine]:
    """With no worker: `settle` runs the jobs."""
    settings = Settings(
        data_dir=folder, database_url=None, max_tail_bytes=2**40, audit_queries=False
    )
    return closing(Engine(open_store(settings)))


def add(engine: Engine, rows: Floats, first_id: int = 0) -> None:
    for part in chunks(len(rows), 20_000):
        ids = range(first_id + part.start, first_id + part.stop)
        engine.index(INDEX).write(Batch(ids, rows[part], [b""] * len(ids)))


def settle(engine: Engine) -> None:
    while True:
        sweep(engine.store.database, engine.store.files)
        engine.scheduler.queue_upkeep(at_once=True)
        with engine.store.database.read() as connection:
            waiting = active_jobs(connection)
        if not waiting:
            return
        job = engine.scheduler.queue.claim(waiting[0])
        assert job
        with threadpool_limits(1, "blas"):  # as in a worker
            attempt(engine.store, job, lambda done: None)
        ended = engine.jobs.get(job.id)
        assert ended.state == "succeeded", ended.error


def load_at_once(engine: Engine, data: DataSet, options: TrainingOptions | None = None) -> None:
    add(engine, data.rows)
    engine.jobs.train(INDEX, options or TrainingOptions())
    settle(engine)


@contextmanager
def build(
    data: DataSet,
    stores: Path | None = None,
    load: Callable[[Engine, DataSet], None] = load_at_once,
) -> Iterator[Built]:
    """The store is temporary, unless `stores` names a folder in which to keep it, or to find it."""

    def fill(folder: Path) -> float:
        started = time.process_time()
        with _open(folder / "data") as engine:
            new = NewIndex(name=INDEX, dimension=data.dimension, metric=data.metric)
            engine.indexes.create(new)
            load(engine, data)
        return time.process_time() - started

    with tempfile.TemporaryDirectory(prefix="nearkin-bench-") as scratch:
        # The default codes depend on the instruction set.
        folder = Path(stores or scratch) / f"{fingerprint(data)}-{_native.simd_level()}"
        seconds = built_once(folder, fill)
        with _open(folder / "data") as engine:
            yield Built(engine, seconds)


def _row_numbers(found: list[list[str]]) -> Array:
    width = max(map(len, found))
    return np.array([ids + ["-1"] * (width - len(ids)) for ids in found], int)


def _searcher(plan: _native.Plan) -> Searcher:
    def many(queries: Floats) -> list[list[str]]:
        return list(map(plan.search(queries).ids, range(len(queries))))

    return Searcher(lambda query: plan.search(query).ids(0), many, _row_numbers)


def planned(snapshot: Snapshot, options: SearchOptions) -> Searcher:
    return _searcher(plan_search(snapshot, options).searcher)


def plan_at(snapshot: Snapshot, effort: Effort, k: int = K) -> _native.Plan:
    assert snapshot.model
    index, efforts = snapshot.index, {snapshot.model: effort}
    selections = [Selection(segment.data, segment.live) for segment in snapshot.segments]
    return snapshot.executor.searcher(
        Retrieval(index.metric, index.dimension, k, selections, efforts)
    )


def contender(built: Built) -> Contender:
    """The default model, with its two tolerances swept as powers of a half."""
    snapshot = built.snapshot
    assert snapshot.model
    model = snapshot.model.model

    def at(scan_halvings: float, rerank_halvings: float, k: int) -> Searcher:
        effort = Effort(scan_tolerance=2**-scan_halvings, rerank_tolerance=2**-rerank_halvings)
        return _searcher(plan_at(snapshot, effort, k))

    name = f"{model.lists} lists, {model.code_bytes} bytes" + ", 4-bit" * (
        model.quantizer.bits == 4
    )
    knobs = Knobs(
        np.arange(-5, 20, 0.08).round(3).tolist(), (0, 0.7, 1.3, 2, 3, 4, 5, 7, 9, 12), at
    )
    return Contender("Nearkin", name, built.bytes_per_row().total(), built.seconds, knobs)


@contextmanager
def as_users_call_it(built: Built) -> Iterator[Callable[[float], Searcher]]:
    """Gives a searcher for each recall target, through `nearkin.open`.

    The audit is off, so that the test queries teach the index nothing.
    """
    quiet = {"NEARKIN_AUDIT_QUERIES": "false", "NEARKIN_BACKGROUND_WORKER": "false"}
    with mock.patch.dict(os.environ, quiet), nearkin.open(built.engine.settings.data_dir) as store:
        index = store.index(INDEX)
        yield lambda target: Searcher(
            lambda query: index.search(query[0], K, target_recall=target),
            partial(index.search_many, k=K, target_recall=target),
            lambda found: _row_numbers([[hit.id for hit in hits] for hits in found]),
        )
