"""Keeps a worker running beside a server, or beside a program that has opened a store."""

import logging
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

logger = logging.getLogger(__name__)


@contextmanager
def supervised_worker(**popen_options: Any) -> Iterator[None]:
    """Restarts the worker whenever it ends. It stops by itself once its standard input closes.

    It is a program of its own, so nothing of the caller's `__main__` runs in it.
    """
    stopping = threading.Event()

    def supervise() -> None:
        command = [sys.executable, "-P", "-m", "nearkin", "worker", "--supervised"]
        while not stopping.is_set():
            with subprocess.Popen(command, stdin=subprocess.PIPE, **popen_options) as worker:
                while worker.poll() is None and not stopping.wait(0.5):
                    pass
                worker.terminate()  # it may still be starting, or a fork may hold its input open
            if not stopping.wait(0.5):
                logger.error("the worker ended with status %s; restarting it", worker.returncode)

    supervisor = threading.Thread(target=supervise, name="worker-supervisor", daemon=True)
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        supervisor.join()
