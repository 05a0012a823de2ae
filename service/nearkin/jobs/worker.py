"""The worker: queues upkeep, claims jobs, and hands each to the runner of its lane."""

import logging
import math
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import wait

from nearkin.catalogue.garbage import sweep
from nearkin.catalogue.jobs import JobRecord, Kind, active_jobs, forget_old
from nearkin.catalogue.queue import LeaseLost
from nearkin.catalogue.reviews import wake_all
from nearkin.errors import NearkinError
from nearkin.indexes.store import Store
from nearkin.jobs.runner import Runner
from nearkin.jobs.scheduler import Scheduler
from nearkin.jobs.upkeep import LOG_ERASURE_SECONDS

logger = logging.getLogger(__name__)

# One job at a time in each, so that a long training delays neither flushes nor other indexes.
LANES: tuple[tuple[Kind, ...], ...] = (
    ("flush",),
    ("compact", "calibrate"),
    ("train", "compare"),
    ("import",),
)
_IDLE_RUNNER_SECONDS = 15
_RENEW_SECONDS = 0.5
_SWEEP_SECONDS = 0.5
_TIDY_SECONDS = 300
_LEAST_ERASURE_SECONDS = 5


def _repeat(chore: Callable[[], None], stopping: threading.Event) -> None:
    while not stopping.is_set():
        try:
            chore()
        except (NearkinError, OSError) as error:
            logger.warning("the worker will try again: %s", error)
            stopping.wait(1)


class Worker:
    """Runs a store's jobs, one at a time in each lane, and renews their leases."""

    def __init__(self, store: Store) -> None:
        self._store, self._database = store, store.database
        self._scheduler = Scheduler(store)
        self._queue = self._scheduler.queue
        self._runners: dict[tuple[Kind, ...], Runner] = {}
        self._has_jobs = False  # as the scheduler's last pass found
        self._tidied_at = self._erasure_due = -math.inf

    def run(self, stopping: threading.Event) -> None:
        """Runs jobs, and sweeps garbage, until `stopping` is set.

        The sweep has a thread of its own: a full disk, which stops jobs, must not stop it, and
        leases must not lapse while it waits for a bucket.
        """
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
        if not self._scheduler.next_pass:
            with self._database.write() as connection:
                wake_all(connection)
        for lane, runner in list(self._runners.items()):
            if not self._goes_on(runner):
                self._runners.pop(lane).stop()
        if time.monotonic() >= self._scheduler.next_pass:
            self._has_jobs = self._scheduler.queue_upkeep()
        if self._has_jobs:
            self._start_jobs()
        pause = min(self._scheduler.next_pass - time.monotonic(), _RENEW_SECONDS)
        wait([runner.channel for runner in self._runners.values()], max(pause, 0))

    def _start_jobs(self) -> None:
        with self._database.read() as connection:
            now = self._database.clock(connection)
            active = self._scheduler.in_turn(active_jobs(connection), now)
        for lane in LANES:
            is_busy = lane in self._runners and self._runners[lane].job
            seen = None if is_busy else self._queue.claimable(active, lane, now)
            if seen and (job := self._queue.claim(seen)):
                level = logging.INFO if job.kind == "train" else logging.DEBUG
                logger.log(level, "starting to %s %s (job %s)", job.kind, job.index_name, job.id)
                active = [job if other.id == job.id else other for other in active]
                if lane not in self._runners:
                    self._runners[lane] = self._new_runner(job)
                self._runners[lane].start(job)

    def _new_runner(self, job: JobRecord) -> Runner:
        """A worker that can run no job at all ends, so that whatever supervises it can tell."""
        try:
            return Runner(self._store.settings)
        except OSError as error:
            with self._database.write() as connection:
                self._queue.release(connection, job)
            if self._runners:
                raise
            logger.error("the worker cannot start a process for its jobs: %s", error)
            sys.exit(1)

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
        period = max(_LEAST_ERASURE_SECONDS, min(deadline, LOG_ERASURE_SECONDS))
        self._erasure_due = now + min(period, _TIDY_SECONDS)  # should it fail
        self._database.erase_deleted(seconds=1)
        self._erasure_due = now + period

    def _goes_on(self, runner: Runner) -> bool:
        status, job = runner.poll(), runner.job
        if status is not None:
            if job and status:
                cause = "was killed, perhaps for lack of memory" if status == -9 else "crashed"
                with self._database.write() as connection:
                    self._queue.lose(connection, job, f"its process {cause} (status {status})")
            return False
        silence = time.monotonic() - runner.heard_at
        if job is None:
            return silence < _IDLE_RUNNER_SECONDS
        if silence >= _RENEW_SECONDS:
            try:
                with self._database.write() as connection:
                    self._queue.renew(connection, job, runner.progress())
            except LeaseLost:
                return False
            runner.heard_at = time.monotonic()
        return True

    def _hand_back(self) -> None:
        for runner in self._runners.values():
            runner.stop()
        for runner in self._runners.values():
            if runner.job:
                with self._database.write() as connection:
                    self._queue.release(connection, runner.job)
