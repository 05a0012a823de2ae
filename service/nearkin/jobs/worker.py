"""The worker: queues upkeep, claims jobs, and runs each in a child process of low priority.

A child can be killed at any moment, which is how a job is cancelled, and its memory goes with it.
"""

import logging
import math
import multiprocessing
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import wait

from nearkin.catalogue.garbage import sweep
from nearkin.catalogue.jobs import JobRecord, Kind, active_jobs, forget_old
from nearkin.catalogue.queue import LeaseLost
from nearkin.errors import NearkinError
from nearkin.indexes.store import Store
from nearkin.jobs.attempt import attempt_as_child
from nearkin.jobs.scheduler import Scheduler
from nearkin.processes import offer_to_oom_killer
from nearkin.settings import Settings

logger = logging.getLogger(__name__)

# One child at a time in each, so that a long training delays neither flushes nor other indexes.
LANES: tuple[tuple[Kind, ...], ...] = (
    ("flush",),
    ("compact", "calibrate"),
    ("train", "compare"),
    ("import",),
)
_TICK_SECONDS = 0.15
_RENEW_SECONDS = 0.5
_SWEEP_SECONDS = 0.25
_TIDY_SECONDS = 300
_LEAST_ERASURE_SECONDS, _MOST_ERASURE_SECONDS = 5, 3600

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([attempt_as_child.__module__, "sqlalchemy.dialects.sqlite"])


class _Child:
    """The process that runs one attempt at a job."""

    def __init__(self, settings: Settings, job: JobRecord) -> None:
        self.job, self.renewed_at, self._done = job, time.monotonic(), 0.0
        self._reports, sender = _processes.Pipe(duplex=False)
        self.process = _processes.Process(target=attempt_as_child, args=(settings, job, sender))
        self.process.start()
        sender.close()
        offer_to_oom_killer(self.process.pid)

    def progress(self) -> float:
        try:
            while self._reports.poll():
                self._done = self._reports.recv()
        except EOFError:  # the child has ended
            pass
        return self._done

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.process.close()
        self._reports.close()


def _repeat(chore: Callable[[], None], stopping: threading.Event) -> None:
    while not stopping.is_set():
        try:
            chore()
        except (NearkinError, OSError) as error:
            logger.warning("the worker will try again: %s", error)
            stopping.wait(1)


class Worker:
    def __init__(self, store: Store) -> None:
        self._store, self._database = store, store.database
        self._scheduler = Scheduler(store)
        self._queue = self._scheduler.queue
        self._children: dict[tuple[Kind, ...], _Child] = {}
        self._tidied_at = self._erasure_due = -math.inf

    def run(self, stopping: threading.Event) -> None:
        """Tidies on a thread of its own: a full disk, which stops jobs, must not stop the sweep,
        and a sweep that waits for a bucket must not let leases lapse."""
        with ThreadPoolExecutor(1, "tidy") as pool:
            tidying = pool.submit(_repeat, self._tidy, stopping)
            tidying.add_done_callback(lambda _: stopping.set())
            try:
                _repeat(self._run_jobs, stopping)
            finally:
                stopping.set()
                self._hand_back()
        tidying.result()

    def _run_jobs(self) -> None:
        for lane, child in list(self._children.items()):
            if not self._goes_on(child):
                self._children.pop(lane).stop()
        self._scheduler.queue_upkeep()
        with self._database.read() as connection:
            active = active_jobs(connection)
            now = self._database.clock(connection) if active else 0
        for lane in LANES:
            seen = None if lane in self._children else self._queue.claimable(active, lane, now)
            if seen and (job := self._queue.claim(seen)):
                level = logging.INFO if job.kind == "train" else logging.DEBUG
                logger.log(level, "starting to %s %s (job %s)", job.kind, job.index_name, job.id)
                self._children[lane] = _Child(self._store.settings, job)
        wait([child.process.sentinel for child in self._children.values()], _TICK_SECONDS)

    def _tidy(self) -> None:
        time.sleep(_SWEEP_SECONDS)
        sweep(self._database, self._store.files)
        self._store.files.tidy()
        if time.monotonic() - self._tidied_at > _TIDY_SECONDS:
            self._tidied_at = time.monotonic()
            with self._database.write() as connection:
                forget_old(self._database, connection)
        if time.monotonic() >= self._erasure_due:
            self._erase()

    def _erase(self) -> None:
        """Erases what flushes have left of the log, deleted rows included, in the database."""
        deadline, now = self._store.settings.erasure_seconds, time.monotonic()
        period = max(_LEAST_ERASURE_SECONDS, min(deadline, _MOST_ERASURE_SECONDS))
        self._erasure_due = now + min(period, _TIDY_SECONDS)  # should it fail
        self._database.erase_deleted(seconds=1)
        self._erasure_due = now + period

    def _goes_on(self, child: _Child) -> bool:
        if (status := child.process.exitcode) is not None:
            if status:
                cause = "was killed, perhaps for lack of memory" if status == -9 else "crashed"
                with self._database.write() as connection:
                    self._queue.lose(
                        connection, child.job, f"its process {cause} (status {status})"
                    )
            return False
        if time.monotonic() - child.renewed_at >= _RENEW_SECONDS:
            try:
                with self._database.write() as connection:
                    self._queue.renew(connection, child.job, child.progress())
            except LeaseLost:
                return False
            child.renewed_at = time.monotonic()
        return True

    def _hand_back(self) -> None:
        for child in self._children.values():
            child.stop()
        for child in self._children.values():
            with self._database.write() as connection:
                self._queue.release(connection, child.job)
