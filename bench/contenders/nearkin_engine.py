"""Nearkin's engine: an index that the service's own jobs built, in this process."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from bench.contenders.base import Contender, K, Searcher
from bench.sets import DataSet
from nearkin import _native
from nearkin.arrays import Array, Floats, chunks
from nearkin.catalogue.garbage import GRACE_SECONDS, sweep
from nearkin.catalogue.jobs import active_jobs
from nearkin.engine import Batch, Engine
from nearkin.engine.opening import open_store
from nearkin.engine.requests import Delete, NewIndex
from nearkin.jobs.attempt import attempt
from nearkin.quantize.options import TrainingOptions
from nearkin.search.effort import Effort
from nearkin.search.executor import Retrieval
from nearkin.search.plan import SearchOptions, plan_search
from nearkin.search.selection import Selection
from nearkin.search.snapshot import Snapshot
from nearkin.settings import Settings

INDEX = "bench"


@contextmanager
def open_engine(data: DataSet) -> Iterator[Engine]:
    """A store with one empty index, and no worker: `settle` runs its jobs."""
    with tempfile.TemporaryDirectory(prefix="nearkin-bench-") as folder:
        settings = Settings(data_dir=Path(folder), database_url=None, max_tail_bytes=2**40)
        with closing(Engine(open_store(settings))) as engine:
            engine.indexes.create(
                NewIndex(name=INDEX, dimension=data.dimension, metric=data.metric)
            )
            yield engine


def snapshot_of(engine: Engine) -> Snapshot:
    return engine.index(INDEX).snapshot


def add(engine: Engine, data: DataSet, rows: slice) -> None:
    ids = range(rows.start, rows.stop)
    engine.index(INDEX).write(Batch(ids, data.rows[rows], [b""] * len(ids)))


def stored_bytes(engine: Engine) -> int:
    """Segments and model, once replaced files have been swept."""
    time.sleep(GRACE_SECONDS)
    sweep(engine.store.database, engine.store.files)
    return sum(f.stat().st_size for f in (engine.settings.data_dir / "files").iterdir())


def settle(engine: Engine) -> None:
    while True:
        engine.scheduler.queue_upkeep(at_once=True)
        with engine.store.database.read() as connection:
            waiting = active_jobs(connection)
        if not waiting:
            return
        job = engine.scheduler.queue.claim(waiting[0])
        assert job
        attempt(engine.store, job, lambda done: None)
        ended = engine.jobs.get(job.id)
        assert ended.state == "succeeded", ended.error


def load_at_once(engine: Engine, data: DataSet, options: TrainingOptions | None = None) -> None:
    for part in chunks(len(data.rows), 20_000):
        add(engine, data, part)
    if options:
        engine.jobs.train(INDEX, options)
    settle(engine)


def load_as_users_do(engine: Engine, data: DataSet) -> Array:
    """In batches of 200, with upkeep four times on the way. Deletes a tenth, and returns it."""
    count = len(data.rows)
    batches = list(chunks(count, 200))
    for number, part in enumerate(batches, 1):
        add(engine, data, part)
        if number % (len(batches) * 2 // 9) == 0:
            settle(engine)
    deleted = np.random.default_rng(0).choice(count, count // 10, replace=False)
    engine.index(INDEX).delete(Delete(ids=deleted.tolist()))
    settle(engine)
    return deleted


def _searcher(plan_of: Callable[[], _native.Plan]) -> Searcher:
    def many(queries: Floats) -> list[list[str]]:
        answers = plan_of().search(queries)
        return [answers.ids(query) for query in range(len(queries))]

    return Searcher(lambda q: plan_of().search(q).ids(0), many, lambda ids: np.array(ids, int))


def calibrated(snapshot: Snapshot, target: float) -> Searcher:
    options = SearchOptions(K, target_recall=target)
    return _searcher(lambda: plan_search(snapshot, options).searcher)


def from_codes(snapshot: Snapshot, lists: int) -> Searcher:
    options = SearchOptions(K, nprobe=lists, rerank=0)
    return _searcher(lambda: plan_search(snapshot, options).searcher)


def plan_at(snapshot: Snapshot, effort: Effort) -> _native.Plan:
    assert snapshot.model
    index, efforts = snapshot.index, {snapshot.model: effort}
    selections = [Selection(segment.data, segment.live) for segment in snapshot.segments]
    return snapshot.executor.searcher(
        Retrieval(index.metric, index.dimension, K, selections, efforts)
    )


def contender(engine: Engine) -> Contender:
    """The default model, with its two tolerances swept as powers of a half."""
    snapshot = snapshot_of(engine)
    assert snapshot.model
    model = snapshot.model.model

    def at(scan_halvings: float, rerank_halvings: float) -> Searcher:
        plan = plan_at(snapshot, Effort(2**-scan_halvings, 2**-rerank_halvings))
        return _searcher(lambda: plan)

    return Contender(
        "Nearkin",
        f"{model.lists} lists, {model.code_bytes} bytes" + ", 4-bit" * (model.quantizer.bits == 4),
        stored_bytes(engine) / snapshot.count,
        np.arange(-3, 20, 0.08).round(3).tolist(),
        (1, 2, 3, 4, 5, 7, 9, 12),
        at,
    )
