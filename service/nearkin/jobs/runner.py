"""A runner: the child process, of low priority, that runs the jobs of one of a worker's lanes.

It can be killed at any moment, which is how a job is cancelled. Starting one costs far more than a
small flush or compaction does, so after one of those it stays for the next.
"""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import time
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from threadpoolctl import threadpool_limits

from nearkin.catalogue.jobs import JobRecord, Kind
from nearkin.errors import DiskFull, Unavailable
from nearkin.host import offer_to_oom_killer, peak_memory_bytes, run_as_batch_process
from nearkin.indexes.store import Store
from nearkin.jobs.attempt import attempt
from nearkin.logs import configure_logging
from nearkin.processes import exit_with_parent
from nearkin.settings import Settings

logger = logging.getLogger(__name__)

# A job is small if it is of these kinds, and leaves its runner with no more memory than this.
_SMALL_KINDS: tuple[Kind, ...] = ("flush", "compact")
_MOST_GROWTH_BYTES = 48 * 2**20

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__, "sqlalchemy.dialects.sqlite"])


class Runner:
    """The worker's side of a runner. `job` is None while it waits for one."""

    def __init__(self, settings: Settings) -> None:
        self.job: JobRecord | None = None
        self.heard_at = time.monotonic()  # when it last began or ended a job, or renewed its lease
        self._done = 0.0
        self.channel, far_end = _processes.Pipe()
        self._reports, sender = _processes.Pipe(duplex=False)
        with far_end, sender:
            self._process = _start_process(settings, far_end, sender)
        offer_to_oom_killer(self._process.pid)

    def start(self, job: JobRecord) -> None:
        self.progress()  # drops what is left of the last job's
        self.job, self.heard_at, self._done = job, time.monotonic(), 0.0
        with suppress(ConnectionError):  # `poll` will find that it has died
            self.channel.send(job)

    def poll(self) -> int | None:
        """Notes the end of its job. Returns its exit status if it has ended."""
        try:
            if self.channel.poll():
                self.channel.recv()
                self.job, self.heard_at = None, time.monotonic()
        except (EOFError, ConnectionError):
            self._process.join()
            return self._process.exitcode
        return None

    def progress(self) -> float:
        with suppress(EOFError):  # it has ended
            while self._reports.poll():
                self._done = self._reports.recv()
        return self._done

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self._process.close()
        self.channel.close()
        self._reports.close()


def _start_process(*arguments: object) -> BaseProcess:
    """The fork server needs a socket, whose path may be too long, or may have been cleaned away."""
    process: BaseProcess = _processes.Process(target=_serve, args=arguments)
    try:
        process.start()
    except (OSError, EOFError) as error:
        logger.warning("jobs start slowly, since the fork server cannot be used: %s", error)
        process = multiprocessing.get_context("spawn").Process(target=_serve, args=arguments)
        process.start()
    return process


def _give_way_to_requests(kind: Kind) -> None:
    os.nice(5 if kind == "flush" else 10)
    run_as_batch_process()


def _serve(settings: Settings, channel: Connection, reports: Connection) -> None:
    """Attempts each job that it is sent, and then either ends or asks for another."""
    exit_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the worker decides what happens to the job
    configure_logging()
    settings.apply_simd()
    threadpool_limits(1, "blas")
    gc.freeze()  # so that the collection after each job has only the job's objects to look at

    def report(done: float) -> None:
        with suppress(BrokenPipeError):  # the worker has died, which is no failure of the job
            reports.send(done)

    with suppress(EOFError, ConnectionError):  # the worker has died
        job: JobRecord = channel.recv()
        _give_way_to_requests(job.kind)
        try:
            with closing(Store(settings)) as store:
                most_bytes = peak_memory_bytes() + _MOST_GROWTH_BYTES
                while True:
                    has_succeeded = attempt(store, job, report)
                    is_small = job.kind in _SMALL_KINDS and peak_memory_bytes() <= most_bytes
                    if not (has_succeeded and is_small):
                        return
                    store.close_indexes()
                    channel.send(None)
                    job = channel.recv()
        except (DiskFull, Unavailable) as error:  # the worker counts the attempt as lost
            logger.warning("the end of job %s could not be recorded: %s", job.id, error)
            sys.exit(1)
