"""Keeps a worker running beside a server, or beside a program that has opened a store."""

import logging
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

logger = logging.getLogger(__name__)

_STEADY_SECONDS = 10


@contextmanager
def supervised_worker(
    note_failing: Callable[[bool], None] = lambda _: None, **popen_options: Any
) -> Iterator[None]:
    """Restarts the worker whenever it ends. It stops by itself once its standard input closes.

    It is a program of its own, so nothing of the caller's `__main__` runs in it.
    `note_failing` hears when it has failed twice in a row, and when one has lasted again.
    """
    stopping = threading.Event()

    def supervise() -> None:
        command = [sys.executable, "-P", "-m", "nearkin", "worker", "--supervised"]
        failures = 0
        while not stopping.is_set():
            steady_at = time.monotonic() + _STEADY_SECONDS
            with subprocess.Popen(command, stdin=subprocess.PIPE, **popen_options) as worker:
                while worker.poll() is None and not stopping.wait(0.5):
                    if failures and time.monotonic() > steady_at:
                        failures = 0
                        note_failing(False)
                worker.terminate()  # it may still be starting, or a fork may hold its input open
            if not stopping.wait(0.5):
                logger.error("the worker ended with status %s; restarting it", worker.returncode)
                failures += worker.returncode > 0  # a signal is another's doing
                if failures == 2:
                    note_failing(True)

    supervisor = threading.Thread(target=supervise, name="worker-supervisor", daemon=True)
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        supervisor.join()
