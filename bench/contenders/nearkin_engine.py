"""Nearkin's engine: an index that the service's own jobs built, searched as its routes do."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from bench.contenders.base import Contender, K, Searcher
from bench.sets import DataSet
from nearkin import _native
from nearkin.arrays import Array, Floats, stretches
from nearkin.indexes.lifecycle import create_index
from nearkin.indexes.store import Store
from nearkin.indexes.writing import changes
from nearkin.indexes.writing.writer import Decide, Writer
from nearkin.jobs.attempt import attempt
from nearkin.jobs.queue import active_jobs, read_job
from nearkin.jobs.scheduler import Scheduler
from nearkin.quantize.options import TrainingOptions
from nearkin.search.assembly import Chosen, assemble
from nearkin.search.plan import SearchOptions, plan_search
from nearkin.search.snapshot import Snapshot
from nearkin.settings import Settings
from nearkin.storage.loose_files import GRACE_SECONDS, sweep
from nearkin.storage.migrate import migrate


class Engine:
    """A store with one index, whose jobs run in this process when asked to."""

    def __init__(self, store: Store, data: DataSet) -> None:
        self.store, self.data = store, data
        self._writer, self.scheduler = Writer(store), Scheduler(store)
        create_index(store, "bench", data.dimension, data.metric)

    def snapshot(self) -> Snapshot:
        return self.store.snapshot("bench")

    def write(self, decide: Decide) -> None:
        self._writer.write(self.snapshot(), decide)

    def add(self, rows: slice) -> None:
        ids = [b"%d" % row for row in range(rows.start, rows.stop)]
        self.write(changes.upsert(ids, self.data.rows[rows], [b""] * len(ids)))

    def stored_bytes(self) -> int:
        """Segments and model, once replaced files have been swept."""
        time.sleep(GRACE_SECONDS)
        sweep(self.store.database, self.store.files)
        return sum(f.stat().st_size for f in (self.store.settings.data_dir / "files").iterdir())

    def settle(self) -> None:
        while True:
            self.scheduler.queue_upkeep(at_once=True)
            with self.store.database.read() as connection:
                waiting = active_jobs(connection)
            if not waiting:
                return
            job = self.scheduler.queue.claim(waiting[0])
            assert job
            attempt(self.store, job, lambda done: None)
            with self.store.database.read() as connection:
                ended = read_job(connection, job.id)
            assert ended.state == "succeeded", ended.error


@contextmanager
def open_engine(data: DataSet) -> Iterator[Engine]:
    with tempfile.TemporaryDirectory(prefix="nearkin-bench-") as folder:
        settings = Settings(data_dir=Path(folder), database_url=None, max_tail_bytes=2**40)
        with closing(Store(settings)) as store:
            migrate(store.database)
            yield Engine(store, data)


def load_at_once(engine: Engine, options: TrainingOptions | None = None) -> None:
    for part in stretches(len(engine.data.rows), 20_000):
        engine.add(part)
    if options:
        engine.scheduler.request_training("bench", options, None)
    engine.settle()


def load_as_users_do(engine: Engine) -> Array:
    """In batches of 200, with upkeep four times on the way. Deletes a tenth, and returns it."""
    count = len(engine.data.rows)
    batches = list(stretches(count, 200))
    for number, part in enumerate(batches, 1):
        engine.add(part)
        if number % (len(batches) * 2 // 9) == 0:
            engine.settle()
    deleted = np.random.default_rng(0).choice(count, count // 10, replace=False)
    engine.write(changes.delete_ids([b"%d" % row for row in deleted]))
    engine.settle()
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


def plan_at(snapshot: Snapshot, reach: float, doubt: float, rerank: int = -1) -> _native.Plan:
    assert snapshot.model
    index, chosen = snapshot.index, [Chosen(piece, piece.live) for piece in snapshot.pieces]
    effort = _native.Effort(reach, doubt, 1, rerank)
    return assemble(index.metric, index.dimension, K, chosen, {snapshot.model: effort})


def contender(engine: Engine) -> Contender:
    """The default model, with the two knobs that calibration would set."""
    snapshot = engine.snapshot()
    assert snapshot.model
    model = snapshot.model.model

    def at(reach: float, doubt: float) -> Searcher:
        plan = plan_at(snapshot, reach, doubt)
        return _searcher(lambda: plan)

    return Contender(
        "Nearkin",
        f"{model.lists} lists, {model.code_bytes} bytes" + ", 4-bit" * (model.quantizer.bits == 4),
        engine.stored_bytes() / snapshot.count,
        np.arange(-1, 2.5, 0.01).round(3).tolist(),
        (0.5, 1, 1.5, 2, 2.5, 3, 4, 6),
        at,
    )
